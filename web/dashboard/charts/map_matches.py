"""The nodes and pods that the map picks out: by a search, a workload or a namespace."""

from collections.abc import Iterable

from scheduler_core.inspection.load import placed_pods
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState


class MapMatches:
    """What matches in the whole cluster, in name order. It is false if nothing is asked for."""

    def __init__(self, state: ClusterState, search: str, workload: str, namespace: str) -> None:
        """`search` is part of a name, or a whole label as key=value. A workload overrides the namespace."""
        self._is_asked = bool(search or workload or namespace)
        self._part = search.lower()
        key, equals, value = search.partition("=")
        self._label = (key.strip(), value.strip()) if equals else None
        nodes = (info.node for info in state.nodes.infos) if search and not workload else ()
        self.nodes = sorted(node.name for node in filter(self._matches, nodes))
        pods = filter(self._matches, _candidates(state, workload, namespace)) if self else ()
        self.placed: dict[str, str] = {}
        """The node of each pod that takes room."""
        self.pending: list[Pod] = []
        for pod in sorted(pods, key=lambda pod: pod.key):
            if pod.pending:
                self.pending.append(pod)
            elif pod.spec.node_name and not pod.finished:
                self.placed[pod.key] = pod.spec.node_name

    def __bool__(self) -> bool:
        return self._is_asked

    def _matches(self, obj: KubeObject) -> bool:
        return self._label in obj.metadata.labels.items() if self._label else self._part in obj.key


def _candidates(state: ClusterState, workload: str, namespace: str) -> Iterable[Pod]:
    if workload:
        return WorkloadIndex(state.catalog).pods_named(workload)
    if namespace:
        return state.catalog.all(Pod, namespace)
    return [*(info.pod for info in placed_pods(state)), *state.catalog.pending_pods()]
