"""One attempt to place one pod: what its stages share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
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
    )

    def __init__(self, state: ClusterState, pod: Pod, profile: Profile, seed: int) -> None:
        self.state = state
        self.table = state.nodes
        self.pod = pod
        self.info = PodInfo(pod)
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

    def result_key(self, plugin: Plugin, stage: str) -> Hashable:
        return self.profile.fingerprints[plugin.name], stage, plugin.signature(self.info)

    def reuse(self, plugin: Plugin, stage: str, evaluate: Evaluate) -> Column | int:
        """A stage's result for all nodes, reusing what still holds from a pod of the same signature.

        It is an int if all nodes get the same value.
        """
        key = self.profile.fingerprints[plugin.name], stage, plugin.signature(self.info)
        if plugin.reads is not Reads.NODES:
            return self._follow_pods(plugin, key, evaluate)
        return self.table.memo.get(key, lambda: collapsed(evaluate(self, NodeView(self.state))))

    def _follow_pods(self, plugin: Plugin, key: Hashable, evaluate: Evaluate) -> Column:
        state = self.state

        def compute(rows: Rows) -> Column:
            return _as_column(evaluate, self, NodeView(state, rows))

        if plugin.reads is Reads.OWN_NODE:
            return state.columns.per_row(key, compute)
        usage = self.info.shape.usage
        return state.columns.per_total(
            key,
            compute,
            usage,
            lambda rows: _as_column(evaluate, self, _ViewWithOneMorePod(state, rows, usage)),
        )


class _ViewWithOneMorePod(NodeView):
    """A view in which every node has one more pod of a given usage."""

    __slots__ = ("_usage",)

    def __init__(self, state: ClusterState, rows: Rows, usage: Amounts) -> None:
        super().__init__(state, rows)
        self._usage = usage

    def requested(self, resource: str) -> Ints:
        return super().requested(resource) + self._usage.get(resource, 0)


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
