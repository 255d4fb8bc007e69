"""A cluster's snapshot, indexed for walking in any direction. Each index is built when first needed."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from api.graphql.survey.places import Places
from api.graphql.survey.progress import Progress
from api.graphql.survey.spreads import Stated, stated_constraints
from api.inspection import ExplainedGang, Inspection
from scheduler_core.inspection.gpus import NodeGpus
from scheduler_core.network import BrokenRule, HeldBandwidth
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state.pod_info import PodInfo


class Survey(Inspection):
    """Lists of pods are in key order."""

    @cached_property
    def places(self) -> Places:
        return Places(self.state, self.network)

    @cached_property
    def progress(self) -> Progress:
        return Progress(self.cluster, self.state, self.revision)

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
        found = defaultdict(list)
        for pod in self.pods:
            found[pod.spec.priority_class_name].append(pod)
        return found

    @cached_property
    def constraints(self) -> list[Stated]:
        """Every distinct spread constraint."""
        return self.state.catalog.derived("stated constraints", (Pod, Node), self._constraints)

    def _constraints(self) -> list[Stated]:
        placed = (info for node in self.state.nodes.names for info in self.state.node_pods(node).pods)
        pending = (PodInfo(pod) for pod in self.pods if pod.spec.topology_spread_constraints and pod.pending)
        return stated_constraints([*placed, *pending])

    @cached_property
    def holds_by_pod(self) -> dict[str, list[HeldBandwidth]]:
        found = defaultdict(list)
        for hold in self.network.holds():
            found[hold.source].append(hold)
            found[hold.target].append(hold)
        return found

    @cached_property
    def broken_rules(self) -> list[BrokenRule]:
        return sorted(self.network.broken_rules(), key=lambda each: (each.pod, each.peer, each.rule))

    @cached_property
    def gang_by_pod(self) -> dict[str, ExplainedGang]:
        return {pod: gang for gang in self.gangs for pod in gang.pods}

    @cached_property
    def gpus_by_node(self) -> dict[str, NodeGpus]:
        return {each.node: each for each in self.gpus.nodes}
