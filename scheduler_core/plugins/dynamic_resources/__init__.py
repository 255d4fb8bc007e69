from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from scheduler_core.framework.config import seconds
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Declined
from scheduler_core.framework.events import Event, changed_labels
from scheduler_core.framework.plugin import (
    SKIP,
    Args,
    Cluster,
    Plugin,
    PluginError,
    Refused,
    Rejection,
    Reservation,
    Skip,
    Wait,
)
from scheduler_core.framework.scoring import scale_to_max
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.device_claims import (
    as_consumer,
    entries_of,
    extended_claim,
    is_owner,
)
from scheduler_core.objects.devices import (
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimStatus,
    ResourceSlice,
)
from scheduler_core.objects.limits import MAX_CLAIM_CONSUMERS
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.dynamic_resources.allocation import allocation_of
from scheduler_core.plugins.dynamic_resources.diagnosis import NAME, in_words, shortfalls
from scheduler_core.plugins.dynamic_resources.extended import claimed_resources
from scheduler_core.plugins.dynamic_resources.plan import DevicePlan, DeviceVerdict, preference
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, lowest_of
from scheduler_core.state.view import NodeView

_DEFAULT_BINDING_SECONDS = 600


class DynamicResourcesArgs(Args):
    """DynamicResources' arguments. A fixed number of steps stands in for `filterTimeout`."""

    filter_timeout: str | None = None
    binding_timeout: str | None = None

    def __post_init__(self) -> None:
        seconds(self.filter_timeout or "0")
        if self.binding_timeout is not None and seconds(self.binding_timeout) < 1:
            raise ValueError("bindingTimeout must be at least 1 second")

    def check_release(self, release: Release) -> None:
        if not release.knows("DRASchedulerFilterTimeout"):
            return  # The plugin had no arguments yet, and kube-scheduler did not read them.
        enabled = release.has("DynamicResourceAllocation")
        if enabled and self.filter_timeout is not None and not release.has("DRASchedulerFilterTimeout"):
            raise ValueError(f"filterTimeout {release.lacks('DRASchedulerFilterTimeout')}")
        if self.binding_timeout is not None and not release.has("DRABindingTimeout"):
            raise ValueError(f"bindingTimeout is not a field in Kubernetes {release}")
        if enabled and self.binding_timeout is not None and not release.has("DRADeviceBindingConditions"):
            raise ValueError(f"bindingTimeout {release.lacks('DRADeviceBindingConditions')}")


def _rejection(code: str, message: str) -> Rejection:
    """Upstream never preempts for devices: evicting a pod does not release its claim at once."""
    return Rejection.of(code, message, unresolvable=True)


class DynamicResources(Plugin):
    """Allocates devices to a pod's ResourceClaims, and reserves the claims for it."""

    name = NAME
    args_type = DynamicResourcesArgs
    args: DynamicResourcesArgs
    needs = {"preFilter": "not found"}
    idle_at = ("preEnqueue",)
    point_needs = {"score": "DynamicResourcesScore"}
    settles_score = True
    may_evict = False
    costly = True  # An error counts only on a node that the earlier filters let through.
    rejections = (
        _rejection("NoDevices", "cannot allocate all claims"),
        _rejection("DevicesElsewhere", "resourceclaim not available on the node"),
        _rejection("DeviceSearchTimedOut", "timed out trying to allocate devices"),
        _rejection("InvalidDevicePool", "invalid resource pools were encountered"),
        _rejection("StaleDeviceClaim", "cannot schedule extended resource claim"),
        _rejection(
            "DeviceSelectorUnsupported", "node(s) had devices for which Stowage cannot evaluate a selector"
        ),
        _rejection("ExtendedResourceMissing", "cannot fit resource"),
    )
    wakes_on = Event.NODE_PUT | Event.OTHER_OBJECT
    awaits = "a claim releases its devices, or its own claims, a class, a slice or a node's labels change"

    def __init__(self, args: DynamicResourcesArgs) -> None:
        super().__init__(args)
        self._release = self.framework_handle.release
        self._enabled = self._release.has("DynamicResourceAllocation")

    def is_settled(self, cycle: Cycle) -> bool:
        return cycle.notes.get(self.name) is None and not cycle.pod.spec.resource_claims

    def could_help_any(self, change: Change) -> bool:
        old, new = change
        if isinstance(new, Node):
            return (
                not isinstance(old, Node)
                or bool(changed_labels(old, new))
                or old.status.allocatable != new.status.allocatable
            )
        if isinstance(change.subject, ResourceClaim):
            return old != new
        return isinstance(change.subject, ResourceSlice | DeviceClass | DeviceTaintRule)

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old, new = change
        if not isinstance(claim := change.subject, ResourceClaim):
            return self.could_help_any(change)
        if isinstance(old, ResourceClaim) and old.devices and not (new and claim.devices == old.devices):
            return True
        named = (
            each.resource_claim_name
            for each in (*pod.spec.resource_claims, *pod.status.resource_claim_statuses)
        )
        return claim.namespace == pod.namespace and (claim.name in named or is_owner(pod, claim))

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | None:
        cycle.notes[self.name] = None
        catalog, pod = cycle.state.catalog, cycle.pod
        backed = claimed_resources(catalog, cycle.info, self._release)
        if not (self._enabled and (pod.spec.resource_claims or backed)):
            return SKIP
        claims: dict[str, ResourceClaim] = {}
        for found in _claims(catalog, pod):
            if isinstance(found, Rejection):
                return found
            claims[found.name] = found
        for claim in claims.values():
            if claim.status.allocation is None and (rejection := self._unusable(catalog, claim)):
                return rejection
        if not (claims or backed):
            return SKIP
        cycle.notes[self.name] = plan = DevicePlan(cycle, list(claims.values()), backed, self._release)
        if backed and (stale := extended_claim(catalog, pod)) and stale.status.allocation:
            plan.stale_claim = stale
        return None

    def _unusable(self, catalog: Catalog, claim: ResourceClaim) -> Rejection | None:
        for request in claim.spec.devices.requests:
            subject = f"resource claim {claim.key}, request {request.name}"
            if not request.alternatives:
                return _rejection("DeviceRequestUnsupported", f"{subject}: unknown request type")
            if request.first_available and not self._release.has("DRAPrioritizedList"):
                problem = "has subrequests, but the DRAPrioritizedList feature is disabled"
                return _rejection("DeviceRequestUnsupported", f"{subject}: {problem}")
            for name, spec in request.alternatives:
                if catalog.get(DeviceClass, spec.device_class_name) is None:
                    message = f"request {name}: device class {spec.device_class_name} does not exist"
                    return _rejection("DeviceClassNotFound", message)
        return None

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column | None:
        plan: DevicePlan = cycle.notes[self.name]
        if plan.stale_claim:
            return np.full(len(nodes), DeviceVerdict.STALE_CLAIM.value, np.int8)
        results = nodes.take(plan.results())
        if lowest_of(results) == -DeviceVerdict.ERROR:
            plan.search(nodes.row_numbers.item(results.argmin()))  # Raises the error, in this pod's words.
        codes = np.maximum(-results, 0).astype(np.int8)
        served = codes == 0
        for claim in plan.claims:
            if (outside := plan.out_of_reach(claim)) is not None and (
                blocked := nodes.take(outside) & served
            ).any():
                codes[blocked] = DeviceVerdict.OUT_OF_REACH
                plan.in_the_way.append(claim)
        return codes

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        plan: DevicePlan = cycle.notes[self.name]
        found: list[str] = []
        if code == DeviceVerdict.OUT_OF_REACH:
            distant = [
                each
                for each in plan.claims
                if (outside := plan.out_of_reach(each)) is not None and outside[row]
            ]
            found = [each.binding_failure() or _allocated_elsewhere(each) for each in distant]
        elif code in (DeviceVerdict.NO_DEVICES, DeviceVerdict.INVALID_POOLS):
            found = [in_words(cycle, each) for each in shortfalls(cycle, row)]
        return found or super().details(cycle, row, code)

    def post_filter(self, cycle: Cycle, verdicts: Verdicts) -> Declined:
        """Takes the devices from a claim that nobody else uses, so that the next attempt can choose."""
        if not self._enabled:
            return Declined("plugin disabled", blocked_by=frozenset())
        if self.name not in cycle.notes:
            # Upstream fails like this after an earlier PreFilter's rejection, so preemption never runs.
            raise PluginError("not found")
        plan: DevicePlan | None = cycle.notes[self.name]
        if plan is None:
            return Declined("no new claims to deallocate", blocked_by=frozenset())
        for claim in plan.in_the_way:
            if all(each.uid == cycle.pod.metadata.uid for each in claim.status.reserved_for):
                released = Change(claim, claim.deallocated())
                return Declined("deallocation of ResourceClaim completed", changes=(released,))
        if plan.stale_claim:
            return Declined("deletion of ResourceClaim completed", changes=(Change(plan.stale_claim, None),))
        return Declined("still not schedulable", blocked_by=frozenset())

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        plan: DevicePlan | None = cycle.notes.get(self.name)
        if plan is None or self not in cycle.filters or not self._release.has("DRAPrioritizedList"):
            return 0
        allocated = [each for each in plan.claims if each.status.allocation]
        new = len(plan.wanted_at(nodes.row_numbers.item(0)).claims)
        if not new:
            return 0
        if allocated and not self._release.has("DRAScoresAllocatedClaims"):
            raise PluginError(f"number of allocations {new} is smaller than number of claims")
        return nodes.take(plan.results()) + sum(
            preference(each, {one.request for one in each.devices}) for each in allocated
        )

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return scale_to_max(scores)

    def reserve(self, cycle: Cycle, reservation: Reservation, cluster: Cluster) -> None:
        """Allocates in the state itself, so that the next pod cannot be given the same devices.

        The note for each claim is True if this pod allocated it, False if it joined other pods, and None if
        it found the claim allocated and unused.
        """
        plan: DevicePlan | None = cycle.notes.get(self.name)
        if plan is None:
            return
        row, consumer = cycle.table.row_of[reservation.node], as_consumer(cycle.pod)
        wanted, choices = plan.wanted_at(row), plan.search(row)
        if choices is None:
            raise Refused("claim allocation not found for node", retriable=True)
        notes = reservation.notes[self.name] = {}
        for number, claim in enumerate(wanted.claims):
            own = [each for each in choices if each.alternative.claim == number]
            allocation = allocation_of(claim, own, plan.devices.nodes[row], reservation.node)
            notes[claim.key] = True
            cluster.put(replace(claim, status=ResourceClaimStatus(allocation, (consumer,))))
        for claim in (each for each in plan.claims if each.status.allocation):
            others = tuple(each for each in claim.status.reserved_for if each.uid != consumer.uid)
            if len(others) >= MAX_CLAIM_CONSUMERS:
                raise Refused(f"resourceclaim {claim.key} already has {MAX_CLAIM_CONSUMERS} pods, the limit")
            notes[claim.key] = False if claim.status.reserved_for else None
            cluster.put(claim.with_consumers((*others, consumer)))

    def unreserve(self, reservation: Reservation, cluster: Cluster) -> None:
        pod = cluster.get(Pod, reservation.pod)
        if pod and pod.metadata.uid == reservation.uid and pod.spec.node_name not in ("", reservation.node):
            return  # It has been placed again since, and the claims are that placement's.
        for key, note in reservation.notes.get(self.name, {}).items():
            claim = cluster.get(ResourceClaim, key)
            users = claim.status.reserved_for if claim else ()
            others = tuple(each for each in users if each.uid != reservation.uid)
            if claim and others != users:
                cluster.put(
                    claim.with_consumers(others) if note is None else claim.released_by_all_but(others)
                )

    def pre_bind(self, reservation: Reservation, cluster: Cluster) -> Wait | None:
        """Waits until drivers report the devices that have binding conditions as ready."""
        for key in reservation.notes.get(self.name, {}):
            claim = cluster.get(ResourceClaim, key)
            if claim is None or claim.metadata.deletion_timestamp:
                raise Refused(f"claim {key} got deleted in the meantime")
            if all(each.uid != reservation.uid for each in claim.status.reserved_for):
                raise Refused(f"claim {key} got deallocated in the meantime")
            if failure := claim.binding_failure():
                raise Refused(failure)
            if claim.awaits_binding():
                timeout = self.args.binding_timeout
                return Wait(_DEFAULT_BINDING_SECONDS if timeout is None else seconds(timeout))
        return None


def _claims(catalog: Catalog, pod: Pod) -> Iterator[ResourceClaim | Rejection]:
    """Each claim that the pod names, or why it cannot be used. Upstream holds such a pod at PreEnqueue."""
    for entry, _, claim, name in entries_of(catalog, pod):
        if name is None:
            yield _rejection("DeviceClaimNotCreated", f'pod "{pod.key}": ResourceClaim not created yet')
        elif claim is None:
            yield _rejection("DeviceClaimNotFound", f'could not find ResourceClaim "{pod.namespace}/{name}"')
        elif claim.metadata.deletion_timestamp:
            yield _rejection("DeviceClaimTerminating", f'resourceclaim "{name}" is being deleted')
        elif not (entry.resource_claim_name or is_owner(pod, claim)):
            message = f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
            yield _rejection("DeviceClaimNotOwned", message)
        else:
            yield claim


def _allocated_elsewhere(claim: ResourceClaim) -> str:
    pools = ", ".join(dict.fromkeys(each.pool for each in claim.devices))
    return f"claim {claim.key} already has devices in pool {pools}, which this node does not reach"
