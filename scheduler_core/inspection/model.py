"""The one place where front doors ask about a cluster as it stands."""

from collections.abc import Callable, Mapping, Sequence

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.inspection.batch import BatchStatus, batch_status
from scheduler_core.inspection.claims import ClaimSummary, all_claims
from scheduler_core.inspection.device_totals import ClassTotals, class_totals
from scheduler_core.inspection.devices import DeviceIndex, device_index
from scheduler_core.inspection.gpus import GpuUsage, NodeGpus, gpu_usage
from scheduler_core.inspection.load import placed_pods
from scheduler_core.inspection.places import Places
from scheduler_core.inspection.spread import StatedConstraint, distinct_constraints
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.network import BrokenRule, HeldBandwidth, Network
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo


class ClusterReadModel:
    """One state of a cluster, indexed for reading. Each index is built when it is first needed.

    The state must not change meanwhile. Lists of pods are in key order.
    """

    def __init__(self, state: ClusterState, make_scheduler: Callable[[], Scheduler]) -> None:
        self.state, self._make_scheduler = state, make_scheduler
        self.workloads = WorkloadIndex(state.catalog)

    @cached_property
    def pods(self) -> list[Pod]:
        catalog = self.state.catalog
        return catalog.derived("all pods", (Pod,), lambda: catalog.all(Pod))

    def pods_on(self, nodes: Sequence[str]) -> list[Pod]:
        """Those that take room there."""
        if len(nodes) > self.state.nodes.size // 8 + 1:
            names = set(nodes)
            return [pod for pod in self.pods if pod.spec.node_name in names and not pod.finished]
        infos = (info for node in nodes for info in self.state.node_pods(node).pods)
        return [info.pod for info in sorted(infos, key=lambda info: info.key)]

    @cached_property
    def pods_by_class(self) -> dict[str, list[Pod]]:
        return grouped((pod.spec.priority_class_name, pod) for pod in self.pods)

    @cached_property
    def constraints(self) -> list[StatedConstraint]:
        """Every distinct spread constraint of the placed and the pending pods."""
        return self.state.catalog.derived("stated constraints", (Pod, Node), self._constraints)

    def _constraints(self) -> list[StatedConstraint]:
        pending = map(PodInfo, self.state.catalog.pending_pods())
        return distinct_constraints([*placed_pods(self.state), *pending])

    @cached_property
    def network(self) -> Network:
        with self._make_scheduler() as scheduler:
            return network_of(self.state, scheduler)

    @cached_property
    def places(self) -> Places:
        return Places(self.state, self.network)

    @cached_property
    def holds_by_pod(self) -> dict[str, list[HeldBandwidth]]:
        return grouped((pod, hold) for hold in self.network.holds() for pod in (hold.source, hold.target))

    @cached_property
    def broken_rules(self) -> list[BrokenRule]:
        return sorted(self.network.broken_rules(), key=lambda each: (each.pod, each.peer, each.rule))

    @cached_property
    def batch(self) -> BatchStatus:
        with self._make_scheduler() as scheduler:
            return batch_status(self.state.fork(), scheduler)

    @cached_property
    def gpus(self) -> GpuUsage:
        return gpu_usage(self.state)

    @cached_property
    def gpus_by_node(self) -> dict[str, NodeGpus]:
        return {each.node: each for each in self.gpus.nodes}

    @cached_property
    def devices(self) -> DeviceIndex:
        return device_index(self.state)

    @cached_property
    def device_classes(self) -> list[ClassTotals]:
        return class_totals(self.state)

    @cached_property
    def claims(self) -> Mapping[str, ClaimSummary]:
        return all_claims(self.state.catalog)
