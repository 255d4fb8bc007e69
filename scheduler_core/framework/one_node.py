"""Plugins written as a plain function of one pod and one node."""

from collections.abc import Callable, Hashable
from typing import ClassVar, NamedTuple

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Plugin, Rejection
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state.arrays import Ints
from scheduler_core.state.view import NodeView


class OneNode(NamedTuple):
    """One node and its pods, as a `node_filter` or `node_score` function sees it."""

    node: Node
    view: NodeView
    row: int

    @property
    def pods(self) -> list[Pod]:
        """The node's pods. During preemption, those that would be evicted are left out."""
        return [info.pod for info in self.view.pods_on(self.row)]


def _each(nodes: NodeView) -> list[OneNode]:
    return [OneNode(nodes.table.node(row), nodes, row) for row in nodes.row_numbers.tolist()]


def node_filter(
    name: str, *, unresolvable: bool = False
) -> Callable[[Callable[[Pod, OneNode], str | None]], type[Plugin]]:
    """Make a filter plugin of a function that returns why the pod cannot go on the node, or None."""
    plugin_name = name

    def decorate(objection: Callable[[Pod, OneNode], str | None]) -> type[Plugin]:
        class Filter(Plugin):
            name: ClassVar[str] = plugin_name
            costly = True

            def filter(self, cycle: Cycle, nodes: NodeView) -> Ints:
                codes: dict[Hashable, int] = cycle.notes.setdefault(self.name, {None: 0})
                reasons = (objection(cycle.pod, each) or None for each in _each(nodes))
                return np.array([codes.setdefault(reason, len(codes)) for reason in reasons], np.int64)

            def rejection(self, cycle: Cycle, code: int) -> Rejection:
                return Rejection.of(
                    self.name, str(list(cycle.notes[self.name])[code]), unresolvable=unresolvable
                )

        return Filter

    return decorate


def node_score(name: str) -> Callable[[Callable[[Pod, OneNode], int]], type[Plugin]]:
    """Make a score plugin of a function that rates the node from 0 to 100."""
    plugin_name = name

    def decorate(rate: Callable[[Pod, OneNode], int]) -> type[Plugin]:
        class Score(Plugin):
            name: ClassVar[str] = plugin_name

            def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
                return np.array([rate(cycle.pod, each) for each in _each(nodes)])

        return Score

    return decorate
