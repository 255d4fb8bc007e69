"""What a plugin sees: some nodes, either as they are or with an overlay that adds or removes pods.

Preemption and nominated pods both ask "would the pod fit on this node if its pods were different?".
A view answers that for many nodes at once. Each node is evaluated with only its own pods added or removed.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler_core.objects.node import Node
from scheduler_core.state.arrays import Ints, Rows
from scheduler_core.state.cluster import ClusterState
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.index_entries import IndexEntry, IndexQuery
from scheduler_core.state.pod_info import PodInfo

Scalar = TypeVar("Scalar", bound=np.generic)
Measure = str | IndexQuery
"""A resource name, or a query over index entries."""


class Overlay(Protocol):
    """Pods that a view treats as added to their nodes, or as removed from them."""

    adds: bool

    def shift(self, measure: Measure) -> Ints:
        """Per node of the cluster, by how much the measure differs from the truth."""

    def total(self, measure: Measure) -> Ints:
        """Per node of the cluster, the measure of all these pods, put back or not."""

    def applied(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        """A node's pods as the view has them."""

    def changed_pods(self, rows: Ints) -> Iterator[tuple[int, PodInfo, int]]:
        """(row, pod, sign) for each pod that it adds (+1) to one of these nodes, or removes (-1)."""


class PodOverlay:
    """An overlay of listed pods, added to (+1) or removed from (-1) their nodes. `rows` is ascending."""

    def __init__(self, node_count: int, pods: Sequence[PodInfo], rows: Ints, sign: int) -> None:
        self.pods = pods
        self.rows = rows
        self.signs = np.full(len(pods), sign)
        self.adds = sign > 0
        self._node_count = node_count
        self._measured: dict[Measure, tuple[Ints, Ints]] = {}

    def shift(self, measure: Measure) -> Ints:
        if measure not in self._measured:
            values = np.array(self._measure(measure), np.int64)
            shift = np.zeros(self._node_count, np.int64)
            np.add.at(shift, self.rows, values * self.signs)
            self._measured[measure] = values, shift
        return self._measured[measure][1]

    def total(self, measure: Measure) -> Ints:
        self.shift(measure)
        total = np.zeros(self._node_count, np.int64)
        np.add.at(total, self.rows, self._measured[measure][0])
        return total

    def revise(self, indexes: Ints, step: int) -> None:
        """Put pods back (+1) or take them away again (-1). At most one of them may be on any node."""
        self.signs[indexes] += step
        for values, shift in self._measured.values():
            shift[self.rows[indexes]] += step * values[indexes]

    def applied(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        first, end = np.searchsorted(self.rows, (row, row + 1))
        changed = [self.pods[index] for index in range(first, end) if self.signs[index]]
        return pods + changed if self.adds else [each for each in pods if each not in changed]

    def changed_pods(self, rows: Ints) -> Iterator[tuple[int, PodInfo, int]]:
        for index in np.flatnonzero(self.signs * np.isin(self.rows, rows)).tolist():
            yield self.rows.item(index), self.pods[index], 1 if self.adds else -1

    def _measure(self, measure: Measure) -> list[int]:
        if isinstance(measure, str):
            return [info.shape.usage.get(measure, 0) for info in self.pods]
        distinct = {info.index_entries for info in self.pods}
        counts = {entries: sum(map(measure.accepts, entries)) for entries in distinct}
        return [counts[info.index_entries] for info in self.pods]


class NodeView:
    """Some nodes as a plugin sees them. Each method gives one value per node. Do not write to the arrays."""

    __slots__ = ("_overlays", "rows", "state", "table")

    def __init__(
        self, state: ClusterState, rows: Rows = ALL_ROWS, overlays: tuple[Overlay, ...] = ()
    ) -> None:
        self.state = state
        self.table = state.nodes
        self.rows = rows
        self._overlays = overlays

    def __len__(self) -> int:
        if self.rows is ALL_ROWS:
            return self.table.size
        return len(self.row_numbers if isinstance(self.rows, slice) else self.rows)

    @property
    def row_numbers(self) -> Ints:
        return self.table.all_rows[self.rows]

    @property
    def has_overlay(self) -> bool:
        return bool(self._overlays)

    def only(self, positions: Ints) -> "NodeView":
        return NodeView(self.state, self.row_numbers[positions], self._overlays)

    def with_overlay(self, overlay: Overlay) -> "NodeView":
        return NodeView(self.state, self.rows, (*self._overlays, overlay))

    def take(self, column: NDArray[Scalar]) -> NDArray[Scalar]:
        """This view's part of a column over the whole cluster."""
        return column[self.rows]

    def allocatable(self, resource: str) -> Ints:
        """In millicores for cpu and whole units otherwise; 0 where the node has none."""
        return self.table.allocatable(resource)[self.rows]

    def requested(self, resource: str) -> Ints:
        """The sum over each node's pods. The resource "pods" is their number."""
        actual = self.state.columns.requested(resource)[self.rows]
        return actual + self.shift(resource) if self._overlays else actual

    def label(self, key: str) -> NDArray[np.object_]:
        """Each node's value of a label, or None."""
        domains = self.table.domains(key)
        return np.array(domains.values, object)[domains.of_node[self.rows]]

    def count(self, query: IndexQuery) -> Ints:
        actual = self.state.columns.count(query)[self.rows]
        return actual + self.shift(query) if self._overlays else actual

    def shift(self, measure: Measure) -> Ints | int:
        """By how much the overlays change a measure on each node."""
        return sum((each.shift(measure)[self.rows] for each in self._overlays), start=0)

    def evictable(self, query: IndexQuery) -> Ints | int:
        """The count over the pods that preemption is considering on each node."""
        return sum((each.total(query)[self.rows] for each in self._overlays if not each.adds), start=0)

    def overlay_pods(self) -> Iterator[tuple[int, PodInfo, int]]:
        """(row in the whole cluster, pod, sign) for each pod that the overlays add (+1) or remove (-1)."""
        return (pod for each in self._overlays for pod in each.changed_pods(self.row_numbers))

    def added_entries(self) -> set[IndexEntry]:
        added = (
            info
            for each in self._overlays
            if each.adds
            for _, info, _ in each.changed_pods(self.table.all_rows)
        )
        return {entry for info in added for entry in info.index_entries}

    def nodes(self) -> list[Node]:
        return [self.table.node(row) for row in self.row_numbers.tolist()]

    def pods_on(self, row: int) -> list[PodInfo]:
        """The pods of one node, given by its row in the whole cluster."""
        pods = list(self.state.node_pods(self.table.names[row]).pods)
        for overlay in self._overlays:
            pods = overlay.applied(row, pods)
        return pods
