"""The strategies, by the names that a policy gives them."""

from scheduler_core.planning.rebalance.strategies.base import Strategy
from scheduler_core.planning.rebalance.strategies.network import NetworkAffinity
from scheduler_core.planning.rebalance.strategies.node_rules import NodeAffinity, NodeTaints
from scheduler_core.planning.rebalance.strategies.pod_rules import InterPodAffinity, InterPodAntiAffinity
from scheduler_core.planning.rebalance.strategies.spreading import Duplicates, TopologySpread
from scheduler_core.planning.rebalance.strategies.utilization import HighUtilization, LowUtilization

STRATEGIES: dict[str, type[Strategy]] = {
    each.name: each
    for each in (
        NodeTaints,
        NodeAffinity,
        InterPodAntiAffinity,
        InterPodAffinity,
        NetworkAffinity,
        TopologySpread,
        Duplicates,
        LowUtilization,
        HighUtilization,
    )
}
