import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import SKIP, Plugin, Reads, Rejection, Skip
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gated_fields import required_features
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class NodeDeclaredFeatures(Plugin):
    """Keeps a pod off nodes whose kubelet does not declare a feature that the pod uses."""

    name = "NodeDeclaredFeatures"
    reads = Reads.NODES
    treats_replicas_alike = True
    wakes_on = Event.NODE_PUT
    awaits = "a node declares the features that it uses"

    def signature(self, pod: PodInfo) -> tuple[str, ...]:
        return self._required(pod.shape.spec)

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if self._required(cycle.pod.spec) else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask:
        required = set(self._required(cycle.pod.spec))
        return np.array([not required.issubset(node.status.declared_features) for node in nodes.nodes()])

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        message = "node(s) didn't match Pod's required features"
        if not self.framework_handle.release.has("DeclaredFeaturesMessage"):
            # A pod of that release can require only one feature, so it is the one that the node lacks.
            missing = ", ".join(self._required(cycle.pod.spec))
            message = f"node declared features check failed - unsatisfied requirements: {missing}"
        return Rejection.of("FeatureNotDeclared", message, unresolvable=True)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        missing = self._missing(cycle.pod, cycle.table.node(row))
        return [f"needs the feature {name}, which the node does not declare" for name in missing]

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        had_them, has_them = (isinstance(node, Node) and not self._missing(pod, node) for node in change)
        return has_them and not had_them

    def _missing(self, pod: Pod, node: Node) -> list[str]:
        return [name for name in self._required(pod.spec) if name not in node.status.declared_features]

    def _required(self, spec: PodSpec) -> tuple[str, ...]:
        return required_features(spec, self.framework_handle.release)
