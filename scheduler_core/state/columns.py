"""The columns that change with the pods: requested totals, counts, and results that depend on them.

All of them can be derived from the placed pods, so they are built on demand and dropped when nodes come or
go.
"""

from array import array
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from scheduler_core.objects.quantity import MAX_INT64
from scheduler_core.objects.requests import Amounts
from scheduler_core.state.arrays import Column, Ints, Rows, cache_capacity
from scheduler_core.state.index_entries import IndexEntry, IndexKeys, IndexQuery
from scheduler_core.state.node_pods import NO_PODS, NodePods, PodIndex
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo

ALL_ROWS = slice(None)
_JOURNAL_LENGTH = 65536
_BRIEFLY_KEPT = 24
_STEPS_TO_START = 4
"""The most that one pod adds to the journal as it is placed, annotated and started."""

Compute = Callable[[Rows], Column]
Predict = Callable[[Rows, Ints], Column]
"""Computes a column as if each of the rows had this many more replicas."""


@dataclass(slots=True)
class _CachedColumn:
    """A column that a plugin computed, with what is needed to update it row by row."""

    values: Column
    seen: int
    """How much of the journal the values reflect."""
    predicted: Column | None = None
    """Per node, the value once it has one more pod like the one that the result is for."""
    stale_predictions: set[int] = field(default_factory=set)
    """The rows in which that is out of date."""


class LiveColumns:
    """Per-node arrays that are updated as pods come and go, instead of being computed again."""

    def __init__(
        self,
        nodes: NodeTable,
        node_pods: Mapping[str, NodePods],
        pod_index: PodIndex,
        requested: Mapping[str, Ints] | None = None,
    ) -> None:
        self._nodes = nodes
        self._node_pods = node_pods
        self._pod_index = pod_index
        self._capacity = cache_capacity(nodes.size)
        self.totals = {name: column.copy() for name, column in (requested or {}).items()}
        self._counts: dict[IndexQuery, Ints] = {}
        self._watchers: dict[Hashable, list[IndexQuery]] = {}
        self._counting: dict[IndexEntry, list[Ints]] = {}
        """The counts that an entry adds to, so that its replicas need not be matched again."""
        self._results: dict[Hashable, _CachedColumn] = {}
        self._asked: set[Hashable] = set()
        self._asked_lately: deque[Hashable] = deque()
        self._journal = array("q")
        self._moves: list[tuple[int, Amounts | None]] = []
        """For each row in the journal, the usage that it gained or lost, if that is what changed."""

    def requested(self, resource: str) -> Ints:
        column = self.totals.get(resource)
        if column is None:
            on_nodes = map(self._node_pods.get, self._nodes.names, repeat(NO_PODS))
            totals = [each.totals.get(resource, 0) for each in on_nodes]
            try:
                column = np.array(totals, np.int64)
            except OverflowError:
                column = np.array([min(each, MAX_INT64) for each in totals], np.int64)
            self.totals[resource] = column
        return column

    def count(self, query: IndexQuery) -> Ints:
        """Per node, how many of its pods' index entries the query accepts. Kept up to date from then on."""
        column = self._counts.get(query)
        if column is None:
            keys = self._pod_index.narrowest(query.key_choices)
            self._keep_count(query, keys, column := self._count_afresh(query, keys))
        return column

    def copy_count(self, query: IndexQuery, source: "LiveColumns") -> None:
        """Takes a count from the columns that these were forked from."""
        self._keep_count(query, self._pod_index.narrowest(query.key_choices), source.count(query).copy())

    def _keep_count(self, query: IndexQuery, keys: IndexKeys, column: Ints) -> None:
        if len(self._counts) >= self._capacity:
            self._counts.clear()
            self._watchers.clear()
        self._counting.clear()
        self._counts[query] = column
        for index_key in keys:
            self._watchers.setdefault(index_key, []).append(query)

    def per_row(self, key: Hashable, compute: Compute, repeats: bool = False) -> Column:
        """A column in which each row depends only on that node and its pods.

        Only the rows touched since the last call with this key are computed again, in place.
        With `repeats`, `compute` may be given a row twice, which can cost less than weeding it out.
        """
        result = self._results.get(key)
        if result is None or self._is_far_behind(result):
            return self._keep(key, compute(ALL_ROWS))
        if touched := self._journal[result.seen :]:
            self._catch_up(result, compute, touched if repeats else array("q", set(touched)))
        return result.values

    def per_total(self, key: Hashable, compute: Compute, usage: Amounts, predict: Predict) -> Column:
        """Like `per_row`, for a pod's column that depends only on each node's requested totals.

        What one more pod of this `usage` would do to each node is worked out ahead. A run of replicas then
        costs a look-up each: an array operation takes as long for one node as for hundreds.
        """
        result = self._results.get(key)
        if result is None:
            self._keep_briefly(key)
            return self._keep(key, compute(ALL_ROWS))
        row = self._took_one_replica(result.seen, usage)
        if row is None:
            return self.per_row(key, compute, repeats=True)
        predicted = result.predicted
        if predicted is None or row in result.stale_predictions:
            predicted = self._predict(result, predict, row)
        result.values[row], result.seen = predicted[row], len(self._journal)
        result.stale_predictions.add(row)
        return result.values

    def _keep_briefly(self, key: Hashable) -> None:
        """A column stays once it is computed a second time. Sizes that never recur would crowd the cache."""
        if key not in self._asked:
            if len(self._asked) >= self._capacity:
                self._asked.clear()
            self._asked.add(key)
            self._asked_lately.append(key)
            if len(self._asked_lately) > _BRIEFLY_KEPT:
                self._results.pop(self._asked_lately.popleft(), None)

    def _predict(self, result: _CachedColumn, predict: Predict, row: int) -> Column:
        """Brings the predictions up to date. The replica that `row` has just taken is its one more."""
        if result.predicted is None:
            result.predicted = predict(ALL_ROWS, (self._nodes.all_rows != row).astype(np.int64))
        else:
            rows = np.fromiter(result.stale_predictions, np.int64)
            result.predicted = _updated(result.predicted, rows, predict(rows, (rows != row).astype(np.int64)))
        result.values = _wide_enough(result.values, result.predicted)
        result.stale_predictions.clear()
        return result.predicted

    def _is_far_behind(self, result: _CachedColumn) -> bool:
        return len(self._journal) - result.seen > self._nodes.size // 4 + 1

    def _keep(self, key: Hashable, values: Column) -> Column:
        if len(self._results) >= self._capacity:
            self._results.clear()
        self._results[key] = _CachedColumn(values, len(self._journal))
        return values

    def _catch_up(self, result: _CachedColumn, compute: Compute, touched: "array[int]") -> None:
        rows = slice(touched[0], touched[0] + 1) if len(touched) == 1 else np.frombuffer(touched, np.int64)
        result.values = _updated(result.values, rows, compute(rows))
        result.seen = len(self._journal)
        if result.predicted is not None:
            result.stale_predictions.update(touched)

    def _took_one_replica(self, since: int, usage: Amounts) -> int | None:
        """The row, if all that has happened since is that one node gained one pod of this usage."""
        journal, gained = self._journal, 0
        if (steps := len(journal) - since) == 1:
            return journal[since] if self._moves[since] == (1, usage) else None
        if steps > _STEPS_TO_START:
            return None
        for index in range(since, since + steps):
            sign, moved = self._moves[index]
            if journal[index] != journal[since] or moved != usage:
                return None
            gained += sign
        return journal[since] if gained == 1 else None

    def follow(self, node: str, info: PodInfo, sign: int) -> None:
        """Take note of a pod that has been added to (+1) or removed from (-1) its node."""
        row = self.touch(node, sign, info.shape.usage)
        if row is None:
            return
        totals, columns = self._node_pods.get(node, NO_PODS).totals, self.totals
        for name in info.shape.usage:
            if name in columns:
                total = totals.get(name, 0)
                columns[name][row] = total if total < MAX_INT64 else MAX_INT64
        for entry in info.index_entries if self._watchers else ():
            for counts in self._counts_of(entry):
                counts[row] += sign

    def _counts_of(self, entry: IndexEntry) -> list[Ints]:
        counts = self._counting.get(entry)
        if counts is None:
            if len(self._counting) >= self._capacity:
                self._counting.clear()
            queries = [each for key in (entry, *entry.index_keys) for each in self._watchers.get(key, ())]
            counts = self._counting[entry] = [self._counts[each] for each in queries if each.accepts(entry)]
        return counts

    def touch(self, node: str, sign: int = 0, usage: Amounts | None = None) -> int | None:
        row = self._nodes.row_of.get(node)
        if row is not None:
            if len(self._journal) >= _JOURNAL_LENGTH:
                del self._journal[:]
                self._moves.clear()
                self._results.clear()
            self._journal.append(row)
            self._moves.append((sign, usage))
        return row

    def _count_afresh(self, query: IndexQuery, keys: IndexKeys) -> Ints:
        column = np.zeros(self._nodes.size, np.int64)
        row_of = self._nodes.row_of
        for entry in self._pod_index.matching(query, keys):
            for node, count in self._pod_index.nodes_with(entry).items():
                if node in row_of:
                    column[row_of[node]] += count
        return column


def _updated(column: Column, rows: Rows, values: Column) -> Column:
    column = _wide_enough(column, values)
    column[rows] = values
    return column


def _wide_enough(column: Column, values: Column) -> Column:
    return column if column.dtype == values.dtype else column.astype(np.result_type(column, values))
