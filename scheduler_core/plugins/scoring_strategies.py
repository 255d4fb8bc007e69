"""NodeResourcesFit's three ways of scoring a node by how full it would be."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler_core.framework.config import Percentage
from scheduler_core.framework.plugin import MAX_SCORE, Args
from scheduler_core.objects.requests import NATIVE, Amounts, is_scalar
from scheduler_core.state.arrays import Ints, lowest_of
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import NON_ZERO
from scheduler_core.state.view import NodeView

# Below this, dividing in float64 and cutting gives the integer quotient exactly, several times faster.
_EXACT_IN_FLOAT = 2**46


class ResourceWeight(Args):
    """A resource, and its weight in a score."""

    name: str = ""
    weight: Annotated[int, Meta(ge=0, le=100)] = 1


CPU_AND_MEMORY = (ResourceWeight("cpu"), ResourceWeight("memory"))


class ShapePoint(Args):
    """One point of a RequestedToCapacityRatio curve."""

    utilization: Percentage = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class RatioShape(Args):
    """The curve that RequestedToCapacityRatio scores by."""

    shape: Annotated[tuple[ShapePoint, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if any(first.utilization >= second.utilization for first, second in pairwise(self.shape)):
            raise ValueError("shape: utilization values must be sorted in increasing order")


class AllocatableColumn:
    """One resource's allocatable column, ready for dividing by."""

    def __init__(self, allocatable: Ints) -> None:
        self.allocatable = allocatable
        self.present = allocatable != 0
        self.everywhere = bool(self.present.all())
        self.divisor = np.maximum(allocatable, 1)
        self.float_divisor = self.divisor.astype(np.float64)
        self.exact_in_float = allocatable.max(initial=0) < _EXACT_IN_FLOAT

    @staticmethod
    def of(table: NodeTable, resource: str) -> "AllocatableColumn":
        key = "capacity", resource
        known: AllocatableColumn | None = table.stable_memo.find(key)
        return known or table.stable_memo.get(key, lambda: AllocatableColumn(table.allocatable(resource)))

    def percent(self, amounts: Ints, nodes: NodeView) -> Ints:
        """Each amount, which is within its node's allocatable, in whole percent of it."""
        if not self.exact_in_float:
            return amounts * MAX_SCORE // nodes.take(self.divisor)
        percent = amounts.astype(np.float64)
        percent *= MAX_SCORE
        percent /= nodes.take(self.float_divisor)
        return percent.astype(np.int64)


class DeviceTotals(NamedTuple):
    """For all nodes, an extended resource's figures when devices count."""

    capacity: AllocatableColumn
    used: Ints


def scored_resources(resources: tuple[ResourceWeight, ...], requests: Amounts) -> Sequence[ResourceWeight]:
    """The resources to score by. A scalar resource counts only for a pod that requests it."""
    if not resources or resources is CPU_AND_MEMORY:
        return CPU_AND_MEMORY
    return [
        each
        for each in resources
        if each.name in NATIVE or (requests.get(each.name) and is_scalar(each.name))
    ]


class ScoringStrategy(Args):
    """NodeResourcesFit's `scoringStrategy`, and the scoring that it defines."""

    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: tuple[ResourceWeight, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: RatioShape | None = None

    def __post_init__(self) -> None:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("requestedToCapacityRatio: at least one shape point must be specified")

    def score(
        self, requests: Amounts, nodes: NodeView, devices: Mapping[str, DeviceTotals] | None = None
    ) -> Ints | int:
        shape = self.requested_to_capacity_ratio if self.type == "RequestedToCapacityRatio" else None
        weighted: Ints | int = 0
        weights: Ints | int = 0
        for each in scored_resources(self.resources, requests):
            if devices and each.name in devices:
                capacity, held = devices[each.name].capacity, nodes.take(devices[each.name].used)
            else:
                capacity = AllocatableColumn.of(nodes.table, each.name)
                held = nodes.requested(NON_ZERO.get(each.name, each.name))
            allocatable, weight = nodes.take(capacity.allocatable), each.weight or 1
            used = held + requests.get(each.name, 0)
            if self.type == "LeastAllocated":
                free = np.subtract(allocatable, used, out=used)
                scores = capacity.percent(free if lowest_of(free) >= 0 else np.maximum(free, 0), nodes)
            else:
                scores = capacity.percent(np.minimum(used, allocatable, out=used), nodes)
            if shape:
                scores = curve_of(shape)[scores] * nodes.take(capacity.present)
                weights = weights + (scores > 0) * weight
            else:
                weights = weights + (weight if capacity.everywhere else nodes.take(capacity.present) * weight)
            if weight != 1:
                scores *= weight
            weighted = scores if isinstance(weighted, int) else np.add(weighted, scores, out=scores)
        if isinstance(weights, int) and weights == 2 and not shape:
            return weighted >> 1
        divisor = max(weights, 1) if isinstance(weights, int) else np.maximum(weights, 1)
        return (2 * weighted + divisor) // (2 * divisor) if shape else weighted // divisor


@lru_cache(maxsize=64)
def curve_of(ratio: RatioShape) -> Ints:
    """The score at each whole percentage of use."""
    points = [(each.utilization, each.score * 10) for each in ratio.shape]
    curve = np.full(101, points[-1][1])
    curve[: points[0][0] + 1] = points[0][1]
    for (start, first), (end, last) in pairwise(points):
        # Cut toward zero, as Go does. Floor division would be wrong on a falling segment.
        curve[start : end + 1] = [
            first + int((last - first) * step / (end - start)) for step in range(end - start + 1)
        ]
    return curve
