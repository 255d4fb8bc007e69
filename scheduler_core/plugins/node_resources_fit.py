from collections.abc import Collection, Hashable
from itertools import filterfalse, takewhile

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event, classify
from scheduler_core.framework.filtering import nominees_ahead
from scheduler_core.framework.plugin import Args, Plugin, PluginError, Reads, Reason, Rejection
from scheduler_core.manifests.validation.basics import is_label_key
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX
from scheduler_core.objects.devices import DeviceClass
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.releases import Release
from scheduler_core.objects.requests import NATIVE, NON_ZERO_DEFAULTS, Amounts, is_extended, pod_requests
from scheduler_core.plugins.device_totals import device_totals
from scheduler_core.plugins.dynamic_resources.extended import backed_resources, from_devices
from scheduler_core.plugins.scoring_strategies import ScoringStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, lowest_of
from scheduler_core.state.pod_info import PODS, PodInfo, PodShape
from scheduler_core.state.view import NodeView

# A filter code has a bit for each resource that is short, after this one.
_BEYOND_CAPACITY = 1
_MAX_RESOURCES = 62
_NO_SIDECARS = Rejection.of(
    "SidecarsDisabled",
    "Pod has a restartable init container and the SidecarContainers feature is disabled",
    unresolvable=True,
)


class NodeResourcesFitArgs(Args):
    """NodeResourcesFit's arguments."""

    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")

    def __post_init__(self) -> None:
        if any("/" in group for group in self.ignored_resource_groups):
            raise ValueError("ignoredResourceGroups: resource group name can't contain '/'")
        lists = {
            "ignoredResources": self.ignored_resources,
            "ignoredResourceGroups": self.ignored_resource_groups,
        }
        for field, names in lists.items():
            if bad := [name for name in names if not is_label_key(name)]:
                raise ValueError(f"{field}: {bad[0]!r} is not a valid name")

    def note_for_release(self, release: Release) -> str:
        """It is no error, as a cluster that Stowage manages must go on scheduling after an upgrade."""
        strategy = self.scoring_strategy
        is_unused = strategy.requested_to_capacity_ratio and strategy.type != "RequestedToCapacityRatio"
        if is_unused and release.has("RatioOnlyWithItsStrategy"):
            return (
                f"scoringStrategy.requestedToCapacityRatio is ignored with the type {strategy.type}, "
                f"and kube-scheduler {release} refuses to start with it"
            )
        return ""


class NodeResourcesFit(Plugin):
    """Requires room on the node for the pod's requests, and scores it by how full it would be."""

    name = "NodeResourcesFit"
    args_type = NodeResourcesFitArgs
    args: NodeResourcesFitArgs
    reads = Reads.TOTALS
    treats_replicas_alike = True
    needs = {"preFilter": 'error reading "PreFilterNodeResourcesFit" from cycleState: not found'}
    idle_at = ("preScore", "placementScore")
    wakes_on = Event.NODE_PUT | Event.POD_LEFT | Event.POD_UPDATED | Event.OTHER_OBJECT
    awaits = "a pod leaves or shrinks, or a large enough node is added"

    def signature(self, pod: PodInfo) -> Hashable:
        shape = pod.shape
        return (shape.size, *shape.spec.resources.requests) if shape.spec.resources.requests else shape.size

    def is_settled(self, cycle: Cycle) -> bool:
        return self.name not in cycle.uncached

    def pre_filter(self, cycle: Cycle) -> Rejection | None:
        release, shape = self.framework_handle.release, cycle.info.shape
        if not release.has("SidecarContainers") and any(
            each.is_sidecar for each in shape.spec.init_containers
        ):
            return _NO_SIDECARS
        if release.has("DRAExtendedResource") and (unchecked := _left_to_devices(cycle, release)):
            cycle.notes[self.name] = unchecked
            cycle.uncached += (self.name,)
        return None

    def wanted(self, shape: PodShape) -> list[tuple[str, int]]:
        """What the filter checks, in the order of upstream's reasons."""
        requests = shape.requests
        others = requests.keys() - NATIVE
        names = (*NATIVE, *sorted(filterfalse(self._ignores, others))) if others else NATIVE
        return [(PODS, 1)] + [(name, amount) for name in names if (amount := requests.get(name))]

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        wanted = self.wanted(cycle.info.shape)
        if len(wanted) > _MAX_RESOURCES:
            raise PluginError(f"the pod requests more than {_MAX_RESOURCES} kinds of resource")
        kind = np.uint8 if len(wanted) < 8 else np.int64
        codes: Column = np.zeros(len(nodes), kind)
        for bit, (resource, amount) in enumerate(wanted, 1):
            allocatable = nodes.allocatable(resource)
            free = allocatable - nodes.requested(resource)
            if lowest_of(free) < amount:
                short = free < amount
                if resource in cycle.notes.get(self.name, ()):
                    short &= ~nodes.take(from_devices(nodes.table, resource, self.framework_handle.release))
                codes |= short * kind(1 << bit)
                if resource != PODS:
                    codes |= (short & (allocatable < amount)) * kind(_BEYOND_CAPACITY)
        return codes

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        reasons = tuple(
            Reason("TooManyPods", "Too many pods")
            if resource == PODS
            else Reason(f"Insufficient:{resource}", f"Insufficient {resource}")
            for resource, _ in self._short(cycle, code)
        )
        is_final = self.framework_handle.release.has("OversizedPodIsUnresolvable")
        return Rejection(reasons, is_final and bool(code & _BEYOND_CAPACITY))

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        node = cycle.table.infos[row]
        requested = cycle.state.requested_on(node.node.name)
        return [
            _shortfall(resource, amount, node.allocatable.get(resource, 0), requested.get(resource, 0))
            for resource, amount in self._short(cycle, code)
        ]

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        strategy = self.args.scoring_strategy
        devices = device_totals(cycle, strategy.resources) if self.name in cycle.uncached else None
        return strategy.score(self._scored_requests(cycle.info.shape), nodes, devices)

    def _scored_requests(self, shape: PodShape) -> Amounts:
        if shape.spec.resources.requests and not self.framework_handle.release.has("FitScoreOmitsPodLevel"):
            return pod_requests(shape.spec, missing=NON_ZERO_DEFAULTS)
        return shape.scored_requests

    def could_help_any(self, change: Change) -> bool:
        if not isinstance(change.subject, Node | Pod):
            return isinstance(change.new, DeviceClass)
        return _frees_room(change, self.framework_handle.release)

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old = change.old
        if not self.could_help_any(change):
            return False
        if isinstance(change.new, DeviceClass):
            return bool(backed_resources(state.catalog, PodInfo(pod), self.framework_handle.release))
        if pod.status.nominated_node_name:  # Its next attempt also says whether it keeps the nomination.
            return True
        held = (old.spec.node_name or old.status.nominated_node_name) if isinstance(old, Pod) else None
        return self._has_room(state, PodInfo(pod, self.framework_handle.release), held or change.subject.name)

    def _has_room(self, state: ClusterState, pod: PodInfo, node: str) -> bool:
        """Whether the node has room for the pod, at least once every pod that it may preempt is gone."""
        row = state.nodes.row_of.get(node)
        if row is None:
            return False
        allocatable, on_node = state.nodes.infos[row].allocatable, state.node_pods(node)
        release = self.framework_handle.release
        backed = backed_resources(state.catalog, pod, release)
        elsewhere = [name for name in backed if from_devices(state.nodes, name, release)[row]]
        wanted = [each for each in self.wanted(pod.shape) if each[0] not in elsewhere]
        if any(amount > allocatable.get(name, 0) for name, amount in wanted):
            return False
        evictable = on_node.by_importance if pod.pod.spec.preemption_policy != "Never" else []
        leaving = list(takewhile(lambda each: each.priority < pod.priority, reversed(evictable)))
        coming = [each for each in nominees_ahead(state, pod) if each.pod.status.nominated_node_name == node]
        return all(
            on_node.totals.get(name, 0) - _usage(leaving, name) + _usage(coming, name) + amount
            <= allocatable.get(name, 0)
            for name, amount in wanted
        )

    def _short(self, cycle: Cycle, code: int) -> list[tuple[str, int]]:
        return [each for bit, each in enumerate(self.wanted(cycle.info.shape), 1) if code >> bit & 1]

    def _ignores(self, name: str) -> bool:
        return is_extended(name) and (
            name in self.args.ignored_resources or name.partition("/")[0] in self.args.ignored_resource_groups
        )


def _left_to_devices(cycle: Cycle, release: Release) -> Collection[str]:
    """The resources that the filter does not check on a node that lacks them."""
    catalog = cycle.state.catalog
    backed = backed_resources(catalog, cycle.info, release)
    if release.has("FitChecksUnlistedResources"):
        return backed
    # Upstream's first version lets these pass too, though no plugin then checks them.
    scalars = [name for name, amount in cycle.info.shape.requests.items() if amount and name not in NATIVE]
    if not any(map(is_extended, scalars)):
        return scalars
    unnamed = (each.name for each in catalog.all(DeviceClass) if not each.spec.extended_resource_name)
    return {*backed, *(CLASS_RESOURCE_PREFIX + name for name in unnamed)}.intersection(scalars)


def _frees_room(change: Change, release: Release) -> bool:
    old, new = change
    if isinstance(old, Node) and isinstance(new, Node):
        return old.status.allocatable != new.status.allocatable
    if isinstance(old, Pod) and isinstance(new, Pod) and classify(change) is Event.POD_UPDATED:
        before, after = PodInfo(old, release).shape.usage, PodInfo(new, release).shape.usage
        shrank = any(after.get(name, 0) < amount for name, amount in before.items())
        return shrank or new.priority < old.priority
    return True


def _usage(pods: list[PodInfo], resource: str) -> int:
    return sum([each.shape.usage.get(resource, 0) for each in pods])


def _shortfall(resource: str, amount: int, allocatable: int, requested: int) -> str:
    if resource == PODS:
        return f"the node holds {requested} of at most {allocatable} pods"
    need = f"needs {readable(resource, amount)} {resource}"
    if not allocatable:
        return f"{need}, the node has none"
    free = f"{need}, {readable(resource, max(allocatable - requested, 0))} free"
    return f"{free} and only {readable(resource, allocatable)} in all" if amount > allocatable else free
