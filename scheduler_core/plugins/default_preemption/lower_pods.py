"""Nodes as they would be without all their pods below a priority."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scheduler_core.objects.quantity import MAX_INT64
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Rows
from scheduler_core.state.index_entries import IndexQuery
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import Measure


def pods_below(state: ClusterState, priority: int, row: int) -> list[PodInfo]:
    """The node's pods of lower priority, most important first."""
    pods = state.node_pods(state.nodes.names[row]).by_importance
    return [info for info in pods if info.priority < priority]


class LowerPodsRemoved:
    """An overlay that removes every pod of lower priority from some nodes.

    It works from the state's columns, and lists the pods only for a filter that must see them one by one.
    """

    adds = False

    def __init__(self, state: ClusterState, priority: int, rows: Ints) -> None:
        self._state = state
        self._priority = priority
        self._rows = rows

    def shift(self, measure: Measure) -> Ints:
        return -self.total(measure)

    def total(self, measure: Measure) -> Ints:
        if isinstance(measure, str):
            key = (LowerPodsRemoved, self._priority, measure)
            return self._state.columns.per_row(key, partial(self._usage, measure))
        return self._count(measure)

    def applied(self, row: int, pods: list[PodInfo]) -> list[PodInfo]:
        return [info for info in pods if info.priority >= self._priority]

    def changed_pods(self, rows: Ints) -> Iterator[tuple[int, PodInfo, int]]:
        return ((row, info, -1) for row in np.sort(rows).tolist() for info in self._below(row))

    def _below(self, row: int) -> list[PodInfo]:
        return pods_below(self._state, self._priority, row)

    def _usage(self, resource: str, rows: Rows) -> Ints:
        state, below, totals = self._state, self._priority, []
        for row in state.nodes.all_rows[rows].tolist():
            total = 0
            for priority, usage in state.node_pods(state.nodes.names[row]).totals_by_priority.items():
                total += usage.get(resource, 0) if priority < below else 0
            totals.append(min(total, MAX_INT64))
        return np.array(totals, np.int64)

    def _count(self, query: IndexQuery) -> Ints:
        counts, rows = np.zeros(self._state.nodes.size, np.int64), self._rows
        for row in rows[self._state.columns.count(query)[rows] > 0].tolist():
            entries = (entry for info in self._below(row) for entry in info.index_entries)
            counts[row] = sum(map(query.accepts, entries))
        return counts
