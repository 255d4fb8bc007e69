"""One attempt to place one pod: what its stages share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from scheduler_core.framework.plugin import Plugin, Reads
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.requests import Amounts
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Rows
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

if TYPE_CHECKING:
    from scheduler_core.framework.profile import Profile

Evaluate = Callable[["Cycle", NodeView], Column | int | None]

# Reading an enum's member from its class is slow, and this is done for every plugin and pod.
_NODES, _TOTALS = Reads.NODES, Reads.TOTALS


class Cycle:
    """The state of one attempt to place one pod, shared by its stages. Upstream calls it CycleState."""

    __slots__ = (
        "bare_nodes",
        "filters",
        "info",
        "narrowed",
        "notes",
        "pod",
        "profile",
        "score_notes",
        "seed",
        "state",
        "table",
        "uncached",
    )

    def __init__(self, state: ClusterState, pod: Pod, profile: Profile, seed: int) -> None:
        self.state = state
        self.table = state.nodes
        self.pod = pod
        self.info = PodInfo(pod, profile.release)
        self.profile = profile
        self.seed = seed
        self.notes: dict[str, Any] = {}
        """By plugin name, what PreFilter leaves for the later stages."""
        self.score_notes: dict[str, Any] = {}
        """By plugin name, what PreScore leaves for Score and NormalizeScore."""
        self.filters: list[Plugin] = []
        """The profile's filters that PreFilter did not skip."""
        self.bare_nodes = False
        """An extender has sent back whole Nodes. Upstream scores those, which have no pods or images."""
        self.narrowed = False
        """Whether PreFilter has ruled out any nodes."""
        self.uncached: tuple[str, ...] = ()
        """The plugins that read more for this pod than their `reads` says. They add themselves."""

    def result_key(self, plugin: Plugin, stage: str) -> Hashable:
        return self.profile.fingerprints[plugin.name], stage, plugin.signature(self.info)

    def reuse(self, plugin: Plugin, stage: str, evaluate: Evaluate) -> Column | int:
        """A stage's result for all nodes, reusing what still holds from a pod of the same signature.

        It is an int if all nodes get the same value.
        """
        key, reads = (
            (self.profile.fingerprints[plugin.name], stage, plugin.signature(self.info)),
            plugin.reads,
        )
        if reads is _NODES:
            result = self.table.memo.find(key)
            if result is None:
                result = self.table.memo.get(key, partial(self._for_all_nodes, evaluate))
            return result
        compute = partial(self._for_rows, evaluate)
        if reads is _TOTALS:
            return self.state.columns.per_total(key, compute, self.info.shape.usage, compute)
        return self.state.columns.per_row(key, compute)

    def _for_all_nodes(self, evaluate: Evaluate) -> Column | int:
        return collapsed(evaluate(self, NodeView(self.state)))

    def _for_rows(self, evaluate: Evaluate, rows: Rows, replicas: Ints | None = None) -> Column:
        if replicas is None:
            return _as_column(evaluate, self, NodeView(self.state, rows))
        return _as_column(evaluate, self, ViewWithReplicas(self.state, rows, self.info.shape.usage, replicas))


class ViewWithReplicas(NodeView):
    """A view in which each node has a given number of further pods of one usage."""

    __slots__ = ("_replicas", "_usage")

    def __init__(self, state: ClusterState, rows: Rows, usage: Amounts, replicas: Ints) -> None:
        super().__init__(state, rows)
        self._usage = usage
        self._replicas = replicas

    def requested(self, resource: str) -> Ints:
        return super().requested(resource) + self._replicas * self._usage.get(resource, 0)


def _as_column(evaluate: Evaluate, cycle: Cycle, nodes: NodeView) -> Column:
    result = evaluate(cycle, nodes)
    if not isinstance(result, np.ndarray):
        return np.full(len(nodes), result or 0)
    # The cache writes to this array, so it must not be a view of one of the state's own.
    return result if result.base is None else result.copy()


def collapsed(result: Column | int | None) -> Column | int:
    """One int in place of a column whose values are all equal."""
    if not isinstance(result, np.ndarray):
        return result or 0
    return int(result[0]) if result.size and (result == result[0]).all() else result
