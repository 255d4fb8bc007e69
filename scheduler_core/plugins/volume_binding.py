from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import (
    SKIP,
    Args,
    Cluster,
    Plugin,
    Reason,
    Refused,
    Rejection,
    Reservation,
    Skip,
    Wait,
)
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    ClaimReference,
    PersistentVolume,
    PersistentVolumeClaim,
    Volume,
)
from scheduler_core.plugins.claims import (
    claim_not_found,
    claims_of,
    is_another_pods_claim,
    waits_for_consumer,
)
from scheduler_core.plugins.volume_matching import VolumeConflict, VolumePlan
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column
from scheduler_core.state.view import NodeView

_REASONS = {
    VolumeConflict.VOLUME_ELSEWHERE: Reason(
        "VolumeNodeAffinity", "node(s) didn't match PersistentVolume's node affinity"
    ),
    VolumeConflict.NO_VOLUME: Reason("NoVolume", "node(s) didn't find available persistent volumes to bind"),
    VolumeConflict.NO_SPACE: Reason("NoStorageCapacity", "node(s) did not have enough free storage"),
    VolumeConflict.VOLUME_MISSING: Reason(
        "VolumeNotFound", "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
    ),
}
_UNBOUND = Rejection.of("ClaimUnbound", "pod has unbound immediate PersistentVolumeClaims", unresolvable=True)


class VolumeBindingArgs(Args):
    """VolumeBinding's arguments."""

    bind_timeout_seconds: Annotated[int, Meta(ge=0, lt=2**31)] = 600
    shape: list[Any] | None = None

    def __post_init__(self) -> None:
        if self.shape is not None:
            raise ValueError("shape: needs the StorageCapacityScoring feature gate, which is off in 1.34")


class VolumeBinding(Plugin):
    """Sends a pod to where its volumes are, or can be found or made."""

    name = "VolumeBinding"
    args_type = VolumeBindingArgs
    args: VolumeBindingArgs
    needs = {"preFilter": "not found"}
    idle_at = ("preScore", "score")
    wakes_on = Event.NODE_PUT | Event.STORAGE
    awaits = (
        "its claim, a volume, a storage class or storage capacity changes, or a node is added or relabelled"
    )

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | None:
        if not cycle.pod.spec.volumes:
            return SKIP
        catalog, claims = cycle.state.catalog, []
        for volume, name, claim in claims_of(catalog, cycle.pod):
            if claim is None:
                return _not_found(volume, name)
            if problem := _unusable(cycle.pod, volume, claim):
                return problem
            claims.append(claim)
        bound = [claim for claim in claims if claim.bound]
        delayed = [
            claim for claim in claims if not claim.spec.volume_name and waits_for_consumer(catalog, claim)
        ]
        if len(bound) + len(delayed) < len(claims):
            return _UNBOUND
        if not claims:
            return SKIP
        cycle.notes[self.name] = VolumePlan(
            cycle.state, bound, list({each.key: each for each in delayed}.values())
        )
        return None

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        plan: VolumePlan = cycle.notes[self.name]
        return nodes.take(plan.obstacles)

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        return Rejection(tuple(reason for obstacle, reason in _REASONS.items() if code & obstacle), True)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        plan: VolumePlan = cycle.notes[self.name]
        return plan.causes(row)

    def reserve(self, cycle: Cycle, reservation: Reservation, cluster: Cluster) -> None:
        """Claims the volumes in the state itself, so that the next pod cannot be given them too."""
        plan: VolumePlan | None = cycle.notes.get(self.name)
        for claim in plan.delayed if plan else ():
            name = plan and plan.volume_for(claim, cycle.table.row_of[reservation.node])
            volume = cluster.get(PersistentVolume, name) if name else None
            reservation.notes.setdefault(self.name, {})[claim.key] = name
            if volume is None:
                cluster.put(with_annotation(claim, SELECTED_NODE, reservation.node))
            else:
                reference = ClaimReference(claim.namespace, claim.name, claim.metadata.uid)
                claimed = replace(volume, spec=replace(volume.spec, claim_ref=reference))
                cluster.put(
                    claimed if volume.spec.claim_ref else with_annotation(claimed, BOUND_BY_CONTROLLER, "yes")
                )

    def unreserve(self, reservation: Reservation, cluster: Cluster) -> None:
        """A claim that has been bound meanwhile stays bound, as it does upstream."""
        for key, name in reservation.notes.get(self.name, {}).items():
            claim = cluster.get(PersistentVolumeClaim, key)
            volume = cluster.get(PersistentVolume, name) if name else None
            if claim and claim.bound:
                continue
            if claim and claim.metadata.annotations.get(SELECTED_NODE) == reservation.node:
                cluster.put(with_annotation(claim, SELECTED_NODE, None))
            reference = (
                volume.spec.claim_ref
                if volume and BOUND_BY_CONTROLLER in volume.metadata.annotations
                else None
            )
            if volume and reference and f"{reference.namespace}/{reference.name}" == key:
                released = replace(volume, spec=replace(volume.spec, claim_ref=None))
                cluster.put(with_annotation(released, BOUND_BY_CONTROLLER, None))

    def pre_bind(self, reservation: Reservation, cluster: Cluster) -> Wait | None:
        for key in reservation.notes.get(self.name, {}):
            claim = cluster.get(PersistentVolumeClaim, key)
            if claim is None:
                raise Refused(f"binding volumes: claim {key} was deleted")
            if not claim.bound:
                return Wait(self.args.bind_timeout_seconds)
        return None

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        return not is_another_pods_claim(pod, change)


def _not_found(volume: Volume, name: str) -> Rejection:
    if volume.persistent_volume_claim:
        return claim_not_found(name)
    message = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return Rejection.of("ClaimNotFound", message, unresolvable=True)


def _unusable(pod: Pod, volume: Volume, claim: PersistentVolumeClaim) -> Rejection | None:
    owner, subject = claim.metadata.controller, f'persistentvolumeclaim "{claim.name}"'
    if claim.status.phase == "Lost":
        code, message = (
            "ClaimLost",
            f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"',
        )
    elif claim.metadata.deletion_timestamp:
        code, message = "ClaimTerminating", f"{subject} is being deleted"
    elif volume.ephemeral and (owner is None or owner.uid != pod.metadata.uid):
        code, message = (
            "ClaimNotOwned",
            f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)",
        )
    else:
        return None
    return Rejection.of(code, message, unresolvable=True)
