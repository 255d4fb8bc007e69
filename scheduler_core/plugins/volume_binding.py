from collections.abc import Iterator
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import (
    SKIP,
    Args,
    Cluster,
    Reason,
    Refused,
    Rejection,
    Reservation,
    Skip,
    Wait,
)
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.csi_migration import migrated_affinity, migrated_volume
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import whole
from scheduler_core.objects.releases import Release
from scheduler_core.objects.selectors import LabelSelector, NodeSelector, Requirement, Selector
from scheduler_core.objects.storage import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    ClaimReference,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    Volume,
)
from scheduler_core.plugins.claims import VolumePlugin, claim_not_found, claims_of, waits_for_consumer
from scheduler_core.plugins.scoring_strategies import RatioShape, ShapePoint
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.view import NodeView

_UNMATCHED = -1

# The bits of a filter code.
_ELSEWHERE, _NO_VOLUME, _NO_SPACE, _MISSING = 1, 2, 4, 8
_REASONS = {
    _ELSEWHERE: Reason("VolumeNodeAffinity", "node(s) didn't match PersistentVolume's node affinity"),
    _NO_VOLUME: Reason("NoVolume", "node(s) didn't find available persistent volumes to bind"),
    _NO_SPACE: Reason("NoStorageCapacity", "node(s) did not have enough free storage"),
    _MISSING: Reason(
        "VolumeNotFound", "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
    ),
}
_FORMER_REASONS = _REASONS | {
    _ELSEWHERE: Reason("VolumeNodeAffinity", "node(s) had volume node affinity conflict")
}
_UNBOUND = Rejection.of("ClaimUnbound", "pod has unbound immediate PersistentVolumeClaims", unresolvable=True)


class VolumeBindingArgs(Args):
    """VolumeBinding's arguments."""

    bind_timeout_seconds: Annotated[int, Meta(ge=0, lt=2**31)] = 600
    shape: tuple[ShapePoint, ...] | None = None

    def __post_init__(self) -> None:
        if self.shape:
            RatioShape(self.shape)

    def check_release(self, release: Release) -> None:
        gate = (
            "VolumeCapacityPriority" if release.knows("VolumeCapacityPriority") else "StorageCapacityScoring"
        )
        if self.shape is not None and not release.has(gate):
            raise ValueError(f"shape: {release.lacks(gate)}")


class VolumeBinding(VolumePlugin):
    """Sends a pod to where its volumes are, or can be found or made."""

    name = "VolumeBinding"
    args_type = VolumeBindingArgs
    args: VolumeBindingArgs
    needs = {"preFilter": "not found"}
    idle_at: ClassVar[tuple[str, ...]] = ("preScore", "score")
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
        reasons = _REASONS if self.framework_handle.release.has("VolumeAffinityMessage") else _FORMER_REASONS
        return Rejection(tuple(reason for obstacle, reason in reasons.items() if code & obstacle), True)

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
            chosen_here = volume and BOUND_BY_CONTROLLER in volume.metadata.annotations
            reference = volume.spec.claim_ref if volume and chosen_here else None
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


def _not_found(volume: Volume, name: str) -> Rejection:
    if volume.persistent_volume_claim:
        return claim_not_found(name)
    message = f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
    return Rejection.of("ClaimNotFound", message, unresolvable=True)


def _unusable(pod: Pod, volume: Volume, claim: PersistentVolumeClaim) -> Rejection | None:
    owner, subject = claim.metadata.controller, f'persistentvolumeclaim "{claim.name}"'
    if claim.status.phase == "Lost":
        code = "ClaimLost"
        message = f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
    elif claim.metadata.deletion_timestamp:
        code, message = "ClaimTerminating", f"{subject} is being deleted"
    elif volume.ephemeral and (owner is None or owner.uid != pod.metadata.uid):
        code = "ClaimNotOwned"
        message = f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"
    else:
        return None
    return Rejection.of(code, message, unresolvable=True)


class VolumePlan:
    """For one pod and every node: whether its claims can be served there, and by which volumes."""

    def __init__(
        self, state: ClusterState, bound: list[PersistentVolumeClaim], delayed: list[PersistentVolumeClaim]
    ) -> None:
        self._catalog, self._table = state.catalog, state.nodes
        self.obstacles = np.zeros(self._table.size, np.uint8)
        self._causes: list[tuple[Mask, str]] = []
        self._volumes: dict[str, int] = {}
        self._matches: dict[str, Ints] = {}
        """By claim, per node: the number in `_volumes` of the volume that would serve it."""
        self.delayed = delayed
        # A node gets at most one obstacle from the bound claims, and one from the delayed: the first.
        self._open = self._everywhere()
        for claim in bound:
            self._check_bound(claim)
        self._open = self._everywhere()
        self._check_delayed(delayed)

    def volume_for(self, claim: PersistentVolumeClaim, row: int) -> str | None:
        """The existing volume that a delayed claim gets on a node. None means a new one."""
        matches = self._matches.get(claim.key)
        return None if matches is None or matches[row] == _UNMATCHED else list(self._volumes)[matches[row]]

    def causes(self, row: int) -> list[str]:
        return [cause for nodes, cause in self._causes if nodes[row]]

    def _block(self, nodes: Mask, obstacle: int, cause: str) -> None:
        blocked = nodes & self._open
        self._open &= ~blocked
        self.obstacles[blocked] |= np.uint8(obstacle)
        self._causes.append((blocked, cause))

    def _everywhere(self) -> Mask:
        return np.ones(self._table.size, np.bool_)

    def _check_bound(self, claim: PersistentVolumeClaim) -> None:
        binding = f"claim {claim.name} is bound to volume {claim.spec.volume_name}"
        if volume := self._catalog.get(PersistentVolume, claim.spec.volume_name):
            self._block(~self._reaching_bound(volume), _ELSEWHERE, f"{binding}, which this node cannot reach")
        else:
            self._block(self._everywhere(), _MISSING, f"{binding}, which does not exist")

    def _reaching_bound(self, volume: PersistentVolume) -> Mask:
        """The nodes that reach a bound volume. On migrated nodes, the CSI driver's zone label counts."""
        table, reaching = self._table, np.zeros(self._table.size, np.bool_)
        reaching[_rows_reaching(table, volume.spec.node_affinity.required)] = True
        if (found := migrated_volume(volume)) and (migration := found[0]).zone_key:
            done = table.memo.get(
                ("migrated", migration.plugin, *self._catalog.version(CSINode)),
                lambda: table.named(
                    [each.name for each in self._catalog.all(CSINode) if migration.is_done_on(each)]
                ),
            )
            rows = _rows_reaching(table, migrated_affinity(volume, migration.zone_key))
            reaching &= ~done
            reaching[rows[done[rows]]] = True
        return reaching

    def _check_delayed(self, claims: list[PersistentVolumeClaim]) -> None:
        promised = [claim for claim in claims if SELECTED_NODE in claim.metadata.annotations]
        for claim in promised:
            node = claim.metadata.annotations[SELECTED_NODE]
            cause = f"claim {claim.name} is being provisioned for node {node}"
            self._block(~self._table.named([node]), _NO_VOLUME, cause)
        for claim in promised:
            self._check_provisioning(claim, self._everywhere())
        free = (each for each in claims if each not in promised)
        for claim in sorted(free, key=lambda each: each.requested_millibytes):
            self._matches[claim.key] = self._match(claim)
            self._check_provisioning(claim, self._matches[claim.key] == _UNMATCHED)

    def _match(self, claim: PersistentVolumeClaim) -> Ints:
        matches = np.full(self._table.size, _UNMATCHED)
        undecided = self._everywhere()
        for volume in _candidates(self._catalog, claim):
            number = self._volumes.setdefault(volume.name, len(self._volumes))
            rows = _rows_reaching(self._table, volume.spec.node_affinity.required)
            rows = rows[undecided[rows]]
            for earlier in self._matches.values():
                rows = rows[earlier[rows] != number]
            matches[rows] = number
            undecided[rows] = False
            # A volume set aside for this claim ends the search, even on nodes that cannot reach it.
            if volume.spec.claim_ref or not undecided.any():
                break
        return matches

    def _check_provisioning(self, claim: PersistentVolumeClaim, needing: Mask) -> None:
        storage_class = self._catalog.get(StorageClass, claim.storage_class)
        size = claim.spec.resources.requests.get("storage", "")
        cause = f"claim {claim.name} finds no free {size} volume here, and class {claim.storage_class}"
        if storage_class is None or not storage_class.provisions:
            self._block(needing, _NO_VOLUME, f"{cause} provisions none")
            return
        outside = ~_allowed_topologies(self._table, storage_class)
        self._block(needing & outside, _NO_VOLUME, f"{cause} does not serve this node")
        full = ~self._with_space(claim, storage_class)
        self._block(needing & full, _NO_SPACE, f"{cause} has no space for one")

    def _with_space(self, claim: PersistentVolumeClaim, storage_class: StorageClass) -> Mask:
        driver = self._catalog.get(CSIDriver, storage_class.provisioner)
        request = claim.spec.resources.requests.get("storage")
        if request is None or driver is None or not driver.spec.storage_capacity:
            return self._everywhere()
        key = ("largest volume", storage_class.name, *self._catalog.version(CSIStorageCapacity))
        return self._table.memo.get(key, partial(self._largest_volumes, storage_class.name)) >= whole(request)

    def _largest_volumes(self, storage_class: str) -> Ints:
        largest = np.full(self._table.size, -1)
        for each in self._catalog.all(CSIStorageCapacity):
            size = each.maximum_volume_size or each.capacity
            if each.storage_class_name == storage_class and size is not None:
                served = self._table.selected(Selector.of(each.node_topology))
                np.maximum(largest, whole(size), out=largest, where=served)
        return largest


def _candidates(catalog: Catalog, claim: PersistentVolumeClaim) -> Iterator[PersistentVolume]:
    """The volume set aside for the claim, if there is one; then the free ones that suit, smallest first."""

    def build_index() -> tuple[dict[tuple[str, str], list[PersistentVolume]], list[PersistentVolume]]:
        volumes = sorted(catalog.all(PersistentVolume), key=lambda each: each.millibytes)
        claimed = (((ref.namespace, ref.name), each) for each in volumes if (ref := each.spec.claim_ref))
        free = [each for each in volumes if not each.spec.claim_ref and each.status.phase == "Available"]
        return grouped(claimed), free

    claimed, free = catalog.derived("volumes by claim", (PersistentVolume,), build_index)
    for volume in claimed.get((claim.namespace, claim.name), ()):
        if volume.spec.claim_ref and volume.spec.claim_ref.names(claim) and volume.suits(claim):
            yield volume
    selector, modes = Selector.of(claim.spec.selector or LabelSelector()), set(claim.spec.access_modes)
    for volume in free:
        selected = selector.matches(volume.metadata.labels)
        if selected and volume.suits(claim) and modes.issubset(volume.spec.access_modes):
            yield volume


def _rows_reaching(table: NodeTable, required: NodeSelector | None) -> Ints:
    if required is None:
        return table.all_rows
    # Upstream checks a node stripped down to its labels, on which matchFields always passes.
    return table.memo.get(
        ("reaching", required), lambda: np.flatnonzero(table.matching(required, with_fields=False))
    )


def _allowed_topologies(table: NodeTable, storage_class: StorageClass) -> Mask:
    allowed = np.full(table.size, not storage_class.allowed_topologies)
    for term in storage_class.allowed_topologies:
        if requirements := tuple(
            Requirement(each.key, "In", each.values) for each in term.match_label_expressions
        ):
            allowed |= table.selected(Selector(requirements))
    return allowed
