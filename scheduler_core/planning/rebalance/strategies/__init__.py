"""The strategies, by the names that a policy gives them."""

from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.planning.rebalance.strategies.network import NetworkAffinityStrategy
from scheduler_core.planning.rebalance.strategies.node_rules import NodeAffinityStrategy, NodeTaintsStrategy
from scheduler_core.planning.rebalance.strategies.pod_rules import (
    PodAffinityStrategy,
    PodAntiAffinityStrategy,
)
from scheduler_core.planning.rebalance.strategies.spreading import DuplicatesStrategy, TopologySpreadStrategy
from scheduler_core.planning.rebalance.strategies.utilization import (
    HighUtilizationStrategy,
    LowUtilizationStrategy,
)

STRATEGIES: dict[str, type[RebalanceStrategy]] = {
    each.name: each
    for each in (
        NodeTaintsStrategy,
        NodeAffinityStrategy,
        PodAntiAffinityStrategy,
        PodAffinityStrategy,
        NetworkAffinityStrategy,
        TopologySpreadStrategy,
        DuplicatesStrategy,
        LowUtilizationStrategy,
        HighUtilizationStrategy,
    )
}
