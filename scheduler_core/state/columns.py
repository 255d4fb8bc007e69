"""The columns that change with the pods: requested totals, counts, and results that depend on them.

All of them can be derived from the placed pods, so they are built on demand and dropped when nodes come or
go.
"""

from array import array
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from scheduler_core.objects.quantity import MAX_INT64
from scheduler_core.objects.requests import Amounts
from scheduler_core.state.arrays import Column, Ints, Rows, cache_capacity
from scheduler_core.state.index_entries import IndexQuery
from scheduler_core.state.node_pods import NO_PODS, NodePods, PodIndex
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo

ALL_ROWS = slice(None)
_JOURNAL_LENGTH = 65536


# Working out what one more replica would do is worth it only for several nodes at once.
_PREDICTION_BATCH = 8

Compute = Callable[[Rows], Column]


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
        self._results: dict[Hashable, _CachedColumn] = {}
        self._asked_once: set[Hashable] = set()
        self._journal = array("q")
        self._moves: list[tuple[int, Amounts | None]] = []
        """For each row in the journal, the usage that it gained or lost, if that is what changed."""

    def requested(self, resource: str) -> Ints:
        column = self.totals.get(resource)
        if column is None:
            on_nodes = map(self._node_pods.get, self._nodes.names, repeat(NO_PODS))
            totals = [each.totals.get(resource, 0) for each in on_nodes]
            if max(totals, default=0) > MAX_INT64:
                totals = [min(each, MAX_INT64) for each in totals]
            column = self.totals[resource] = np.array(totals, np.int64)
        return column

    def count(self, query: IndexQuery) -> Ints:
        """Per node, how many of its pods' index entries the query accepts. Kept up to date from then on."""
        column = self._counts.get(query)
        if column is None:
            if len(self._counts) >= self._capacity:
                self._counts.clear()
                self._watchers.clear()
            column = self._counts[query] = self._count_afresh(query)
            for index_key in self._pod_index.narrowest(query.key_choices):
                self._watchers.setdefault(index_key, []).append(query)
        return column

    def per_row(self, key: Hashable, compute: Compute) -> Column:
        """A column in which each row depends only on that node and its pods.

        Only the rows touched since the last call with this key are computed again, in place.
        """
        result = self._results.get(key)
        if result is None or self._is_far_behind(result):
            return self._keep(key, compute(ALL_ROWS))
        if touched := self._journal[result.seen :]:
            self._catch_up(result, compute, array("q", set(touched)))
        return result.values

    def per_total(self, key: Hashable, compute: Compute, usage: Amounts, predict: Compute) -> Column:
        """Like `per_row`, for a pod's column that depends only on each node's requested totals.

        `predict` computes it as if each node had one more pod of this `usage`. A run of replicas then costs
        a look-up each: an array operation takes as long for one node as for hundreds.
        """
        result = self._results.get(key)
        if result is None and key not in self._asked_once:
            # Pods of a size that never comes again would only push the useful columns out.
            if len(self._asked_once) >= self._capacity:
                self._asked_once.clear()
            self._asked_once.add(key)
            return compute(ALL_ROWS)
        row = self._took_one_replica(result.seen, usage) if result else None
        if result is None or (row is None and self._is_far_behind(result)):
            return self._keep(key, compute(ALL_ROWS))
        if row is not None and result.predicted is not None and row not in result.stale_predictions:
            result.values[row], result.seen = result.predicted[row], len(self._journal)
            result.stale_predictions.add(row)
            return result.values
        # A row that repeats costs less to compute twice than to weed out.
        if touched := self._journal[result.seen :]:
            self._catch_up(result, compute, touched)
        if row is None:
            return result.values
        if result.predicted is None:
            result.predicted = predict(ALL_ROWS).astype(result.values.dtype)
        elif len(result.stale_predictions) >= _PREDICTION_BATCH:
            rows = np.fromiter(result.stale_predictions, np.int64)
            result.predicted[rows] = predict(rows)
            result.stale_predictions.clear()
        return result.values

    def _is_far_behind(self, result: _CachedColumn) -> bool:
        return len(self._journal) - result.seen > self._nodes.size // 4 + 1

    def _keep(self, key: Hashable, values: Column) -> Column:
        if len(self._results) >= self._capacity:
            self._results.clear()
        self._results[key] = _CachedColumn(values, len(self._journal))
        return values

    def _catch_up(self, result: _CachedColumn, compute: Compute, touched: "array[int]") -> None:
        rows = slice(touched[0], touched[0] + 1) if len(touched) == 1 else np.frombuffer(touched, np.int64)
        fresh = compute(rows)
        if fresh.dtype != result.values.dtype:
            result.values = result.values.astype(np.result_type(fresh, result.values))
        result.values[rows] = fresh
        result.seen = len(self._journal)
        if result.predicted is not None:
            result.stale_predictions.update(touched)

    def _took_one_replica(self, since: int, usage: Amounts) -> int | None:
        """The row, if all that has happened since is that one node gained one pod of this usage."""
        journal, gained = self._journal, 0
        if (steps := len(journal) - since) == 1:
            return journal[since] if self._moves[since] == (1, usage) else None
        # Placing and then starting a pod adds, removes and adds it.
        if steps != 3:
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
        totals = self._node_pods.get(node, NO_PODS).totals
        for name in info.shape.usage:
            if (column := self.totals.get(name)) is not None:
                column[row] = min(totals.get(name, 0), MAX_INT64)
        for entry in info.index_entries if self._watchers else ():
            for index_key in (entry, *entry.index_keys):
                for query in self._watchers.get(index_key, ()):
                    if query.accepts(entry):
                        self._counts[query][row] += sign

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

    def _count_afresh(self, query: IndexQuery) -> Ints:
        column = np.zeros(self._nodes.size, np.int64)
        row_of = self._nodes.row_of
        holders = map(self._pod_index.nodes_with, self._pod_index.matching(query))
        found = [(row_of[node], count) for each in holders for node, count in each.items() if node in row_of]
        if found:
            rows, counts = np.array(found).T
            np.add.at(column, rows, counts)
        return column
