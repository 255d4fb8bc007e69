"""The in-memory state of one cluster, and the indexes that higher layers keep over its pods on demand."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from typing import Any, Protocol, Self, TypeVar, cast

from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.cluster_version import KubernetesVersion, release_of
from scheduler_core.objects.devices import ResourceClaim, ResourceSlice
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import NAMESPACE_NAME, Namespace, PodDisruptionBudget
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import Amounts
from scheduler_core.state.arrays import Memo
from scheduler_core.state.columns import LiveColumns
from scheduler_core.state.devices import AllocatedDevices, DeviceTable, inventory
from scheduler_core.state.index_entries import ATTACHABLE, Exactly
from scheduler_core.state.jobs import JobIndex
from scheduler_core.state.node_pods import NO_PODS, NodePods, PodIndex
from scheduler_core.state.nodes import NodeInfo, NodeTable
from scheduler_core.state.pod_info import NON_ZERO, PODS, PodInfo

K = TypeVar("K", bound=Hashable)
Classify = Callable[[Pod], K | None]
"""A pod's class, or None to leave it out. It is also the count's name, so define it once."""
T = TypeVar("T", bound=KubeObject)

_EPOCH_CAPACITY = 8192
_ALWAYS_READ = (PODS, "cpu", "memory", *NON_ZERO.values())


class DerivedIndex(Protocol):
    """An index over the placed pods, which the state tells about every pod that comes or goes."""

    setting: Any

    def __init__(self, setting: Any) -> None: ...

    def follow(self, pod: PodInfo) -> None:
        """The pod has come to its node, or left it. An update is both."""

    def fork(self, state: "ClusterState") -> Self:
        """A copy of this index of `state`, for a fork of that state."""


F = TypeVar("F", bound=DerivedIndex)


class ClusterState:
    """A cluster's objects, with the columns and indexes that scheduling reads.

    For one thread at a time. Give each other thread a fork.
    """

    def __init__(self, catalog: Catalog | None = None) -> None:
        self.catalog = catalog.fork() if catalog else Catalog()
        """Change it only through this state."""
        self.epoch = Memo(_EPOCH_CAPACITY)
        """For values that hold however pods come and go. A new one takes its place when the set of the placed
        pods' rules changes, or any object but a pod, a budget or a ResourceClaim."""
        pods = self.catalog.all(Pod)
        self._release = release = release_of(self.catalog)
        """The release by which the pods' requests and ports are counted."""
        placed = [PodInfo(pod, release) for pod in pods if _takes_room(pod)]
        by_node = grouped((info.pod.spec.node_name, info) for info in placed)
        self._node_pods = {name: NodePods(tuple(infos)) for name, infos in by_node.items()}
        self.pod_index = PodIndex(placed)
        self.nominees: Mapping[str, PodInfo] = {
            pod.key: PodInfo(pod, release) for pod in pods if _is_nominated(pod)
        }
        """Pending pods that hold room on a node, by key. Replaced on each change, never edited."""
        self._table = NodeTable(map(NodeInfo, self.catalog.all(Node)))
        self._node_edits: dict[str, Node | None] = {}
        self._columns: LiveColumns | None = None
        self.jobs = JobIndex(pods)
        self.allocated = AllocatedDevices(self.catalog.all(ResourceClaim))
        self._devices: DeviceTable | None = None
        self._pod_counts: dict[Classify[Any], Counter[Any]] = {}
        self._indexes: dict[type[DerivedIndex], DerivedIndex] = {}
        self._index_settings: dict[type[DerivedIndex], Any] = {}
        """Shared with all forks. An index that one question needed is then built once, for all later ones."""

    def fork(self) -> Self:
        """A copy that can be changed on its own. It shares all objects and indexes, so it is cheap."""
        for resource in _ALWAYS_READ:
            self.columns.requested(resource)
        table = self.nodes
        fork = copy(self)
        fork.catalog = self.catalog.fork()
        fork.pod_index = self.pod_index.fork()
        fork.jobs = copy(self.jobs)
        if self._devices is None and self.catalog.has(ResourceSlice):
            self.devices(release_of(self.catalog))  # Built once here, rather than in every fork.
        fork._devices = self._devices and self._devices.fork()
        fork._pod_counts = dict(self._pod_counts)
        fork._indexes = {}
        for kind, setting in list(self._index_settings.items()):
            fork._indexes[kind] = self.derived_index(kind, setting).fork(self)
        fork._node_pods = dict(self._node_pods)
        fork._node_edits = {}
        fork._columns = LiveColumns(table, fork._node_pods, fork.pod_index, self.columns.totals)
        if ATTACHABLE in self.pod_index:  # It is on most nodes, so it is slow to count again.
            fork._columns.copy_count(Exactly(ATTACHABLE), self.columns)
        return fork

    @property
    def nodes(self) -> NodeTable:
        if self._node_edits:
            edits, self._node_edits = self._node_edits, {}
            self._table = self._table.edited(edits)
            self._follow_release()
        return self._table

    @property
    def columns(self) -> LiveColumns:
        if self._columns is None:
            self._columns = LiveColumns(self.nodes, self._node_pods, self.pod_index)
        return self._columns

    def devices(self, release: Release) -> DeviceTable:
        offered = inventory(self.catalog, release)
        if self._devices is None or not self._devices.describes(offered, self.nodes):
            self._devices = DeviceTable(offered, self.nodes, self.allocated)
        return self._devices

    def node_pods(self, node: str) -> NodePods:
        return self._node_pods.get(node, NO_PODS)

    def nodes_with_other_pods(self, other: "ClusterState") -> list[str]:
        """The nodes, known or not, whose pods have changed in this state or in a fork of it."""
        names = self._node_pods.keys() | other._node_pods.keys()
        return [name for name in names if self.node_pods(name) is not other.node_pods(name)]

    def requested_on(self, node: str) -> Amounts:
        """What the node's pods request, in millicores and whole units, with their number under "pods"."""
        totals = self.node_pods(node).totals
        return {name: amount for name, amount in totals.items() if amount and name not in NON_ZERO.values()}

    def pod_counts(self, classify: Classify[K]) -> Mapping[K, int]:
        """All pods by class. The same object until a count changes."""
        if classify not in self._pod_counts:
            self._pod_counts[classify] = self.catalog.derived(classify, (Pod,), lambda: self._count(classify))
        return self._pod_counts[classify]

    def derived_index(self, kind: type[F], setting: object) -> F:
        """This state's index of a kind. It is built again when `setting` changes."""
        index = self._indexes.get(kind)
        if index is None or index.setting != setting:
            index = self._indexes[kind] = kind(setting)
            self._index_settings[kind] = setting
        return cast(F, index)

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self.catalog.get(Namespace, name)
        return {NAMESPACE_NAME: name, **(namespace.metadata.labels if namespace else {})}

    def get(self, kind: type[T], key: str) -> T | None:
        return self.catalog.get(kind, key)

    def put(self, obj: KubeObject) -> Change:
        change = self.catalog.put(obj)
        self._follow(change)
        return change

    def delete(self, ref: Ref) -> Change | None:
        change = self.catalog.delete(ref)
        if change:
            self._follow(change)
        return change

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.new is None:
                self.delete(change.subject.ref)
            else:
                self.put(change.new)

    def _follow(self, change: Change) -> None:
        old, new = change
        if isinstance(old, Pod) or isinstance(new, Pod):
            if self._pod_counts:
                self._recount(change)
            self._follow_pod(old, new)  # type: ignore[arg-type]
            return
        if isinstance(old, ResourceClaim) or isinstance(new, ResourceClaim):
            self._follow_claim(change)
        elif not isinstance(change.subject, PodDisruptionBudget):
            self.epoch = Memo(_EPOCH_CAPACITY)
        if isinstance(change.subject, KubernetesVersion):
            self._follow_release()
        if isinstance(change.subject, Node) and old != new:
            self._node_edits[change.subject.name] = new if isinstance(new, Node) else None
            if old is None or new is None:
                self._columns = None
            elif self._columns:
                self._columns.touch(change.subject.name)

    def _follow_claim(self, change: Change) -> None:
        old, new = (each.devices if isinstance(each, ResourceClaim) else () for each in change)
        if old != new:
            self.allocated, pools = self.allocated.changed(change.subject.key, old, new)
            for node in self._devices.follow(pools, self.allocated) if self._devices else ():
                if self._columns:
                    self._columns.touch(node)

    def _follow_release(self) -> None:
        """Counts again the pods that a new release sees differently."""
        if (release := release_of(self.catalog)) == self._release:
            return
        self._release = release
        for info in [*self.nominees.values(), *(each for on in self._node_pods.values() for each in on.pods)]:
            if PodInfo(info.pod, release).shape is not info.shape:
                self._follow_pod(info.pod, info.pod)

    def _count(self, classify: Classify[K]) -> Counter[K]:
        return Counter(each for each in map(classify, self.catalog.all(Pod)) if each is not None)

    def _recount(self, change: Change) -> None:
        for classify, counts in self._pod_counts.items():
            before, after = (classify(pod) if isinstance(pod, Pod) else None for pod in change)
            if before != after:
                self._pod_counts[classify] = counts = counts.copy()
                counts.subtract([before])
                counts.update([after])
                del counts[None]
                if not counts[before]:
                    del counts[before]

    def _follow_pod(self, old: Pod | None, new: Pod | None) -> None:
        """Either may be None, for a pod that is created or deleted."""
        before = self._node_pods[old.spec.node_name].find(old.key) if old and _takes_room(old) else None
        after = PodInfo(new, self._release) if new and _takes_room(new) else None
        if before and after and _counts_alike(before, after):
            self._update(before, after)
        else:
            if before:
                self._move(before, -1)
            elif old and _is_nominated(old):
                self._set_nominees({key: info for key, info in self.nominees.items() if key != old.key}, old)
            if after:
                self._move(after, 1)
            elif new and _is_nominated(new):
                self._set_nominees({**self.nominees, new.key: PodInfo(new, self._release)}, new)
        if old and self.jobs:
            self.jobs.follow(old, -1)
        if new:
            self.jobs.follow(new, 1)

    def _update(self, before: PodInfo, after: PodInfo) -> None:
        """A change that no total or count notices, such as a pod's start."""
        node = after.pod.spec.node_name
        self._node_pods[node] = self._node_pods[node].replaced(before, after)
        for index in self._indexes.values():
            index.follow(before)
            index.follow(after)
        if self._columns:
            self._columns.touch(node, 0, after.shape.usage)

    def _move(self, info: PodInfo, sign: int) -> None:
        node = info.pod.spec.node_name
        node_pods = self._node_pods[node] = self._node_pods.get(node, NO_PODS).changed(info, sign)
        if not node_pods.pods:
            del self._node_pods[node]
        pod_index, rule_count = self.pod_index, self.pod_index.rule_count
        for entry in info.index_entries:
            (pod_index.add if sign > 0 else pod_index.remove)(entry, node)
        if pod_index.rule_count != rule_count:
            self.epoch = Memo(_EPOCH_CAPACITY)
        for index in self._indexes.values():
            index.follow(info)
        if self._columns:
            self._columns.follow(node, info, sign)

    def _set_nominees(self, nominees: Mapping[str, PodInfo], changed: Pod) -> None:
        self.nominees = nominees
        if self._columns:
            self._columns.touch(changed.status.nominated_node_name)


def _counts_alike(one: PodInfo, other: PodInfo) -> bool:
    same_node = one.pod.spec.node_name == other.pod.spec.node_name
    return same_node and one.shape is other.shape and one.index_entries == other.index_entries


def _takes_room(pod: Pod) -> bool:
    return pod.spec.node_name != "" and not pod.finished


def _is_nominated(pod: Pod) -> bool:
    return pod.status.nominated_node_name != "" and not pod.spec.node_name and not pod.finished
