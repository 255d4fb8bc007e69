"""VolumeBinding's score, which is behind a feature gate."""

from collections import Counter

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import SKIP, Skip
from scheduler_core.objects.quantity import whole
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.storage import (
    CSIDriver,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from scheduler_core.plugins.scoring_strategies import RatioShape, ShapePoint, curve_of
from scheduler_core.plugins.volume_binding import VolumeBinding, VolumePlan
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints
from scheduler_core.state.view import NodeView

_MOST_ROOM = (ShapePoint(0, 10), ShapePoint(100, 0))
_TIGHTEST_FIT = (ShapePoint(0, 0), ShapePoint(100, 10))
_UNREPORTED = -1


class ScoringVolumeBinding(VolumeBinding):
    """VolumeBinding that also scores a node by how full the pod's claims would make its storage."""

    idle_at = ()

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        return None if self.name in cycle.notes else SKIP

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        plan: VolumePlan | None = cycle.notes.get(self.name)
        if plan is None or not plan.delayed:
            return 0
        scores_new = self.framework_handle.release.has("StorageCapacityScoring")
        curve = curve_of(RatioShape(self.args.shape or (_MOST_ROOM if scores_new else _TIGHTEST_FIT)))
        room = {each.key: _capacity_for(cycle.state, each) for each in plan.delayed} if scores_new else {}
        scores = []
        for row in nodes.row_numbers.tolist():
            requested, capacity = _storage_on(cycle.state, plan, room, row)
            each = [int(curve[_percent(requested[name], capacity[name])]) for name in capacity]
            scores.append((2 * sum(each) + len(each)) // (2 * len(each)) if each else 0)
        return np.array(scores, np.int64)


def _percent(requested: int, capacity: int) -> int:
    return min(requested * 100 // capacity, 100) if capacity else 100


def _storage_on(
    state: ClusterState, plan: VolumePlan, room: dict[str, Ints], row: int
) -> tuple[Counter[str], Counter[str]]:
    """Requested bytes and capacity by class: of the node's existing volumes, or without any, of new ones."""
    requested, capacity = Counter[str](), Counter[str]()
    for claim in plan.delayed:
        if volume := state.get(PersistentVolume, plan.volume_for(claim, row) or ""):
            requested[volume.storage_class] += _size(claim)
            capacity[volume.storage_class] += whole(volume.spec.capacity.get("storage", "0"))
    for claim in plan.delayed if room and not capacity else ():
        if (size := int(room[claim.key][row])) != _UNREPORTED:
            requested[claim.storage_class] += _size(claim)
            capacity[claim.storage_class] = size
    return requested, capacity


def _size(claim: PersistentVolumeClaim) -> int:
    return whole(claim.spec.resources.requests.get("storage", "0"))


def _capacity_for(state: ClusterState, claim: PersistentVolumeClaim) -> Ints:
    """Per node, the capacity of the first CSIStorageCapacity that can make the claim's volume there."""
    found = np.full(state.nodes.size, _UNREPORTED)
    storage_class = state.get(StorageClass, claim.storage_class)
    driver = state.get(CSIDriver, storage_class.provisioner) if storage_class else None
    if not (driver and driver.spec.storage_capacity and "storage" in claim.spec.resources.requests):
        return found
    for each in state.catalog.all(CSIStorageCapacity):
        largest = each.maximum_volume_size or each.capacity
        if each.storage_class_name == claim.storage_class and largest and whole(largest) >= _size(claim):
            served = state.nodes.selected(Selector.of(each.node_topology))
            found[served & (found == _UNREPORTED)] = whole(each.capacity or "0")
    return found
