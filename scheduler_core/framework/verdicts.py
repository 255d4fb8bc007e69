"""Why each node was ruled out: the filters' arrays, kept, and read only when someone asks."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from scheduler_core.framework.plugin import Reason, Rejection
from scheduler_core.state.arrays import Column, Ints, Mask, highest_of, lowest_of

FEASIBLE = -1

NOT_EXAMINED = Rejection.of("NotExamined", "node(s) were not examined", unresolvable=True)


class FilterResult(Struct):
    """What one filter said of every node."""

    plugin: str
    codes: Column
    """Per node; 0 where this stage has no objection."""
    meaning: Callable[[int], Rejection]


class Verdict(NamedTuple):
    """The plugin that rejected a node, and why."""

    plugin: str
    rejection: Rejection


class Verdicts:
    """The verdicts on all nodes in one attempt. The first filter that rejects a node gives its verdict."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.stages: list[FilterResult] = []
        self.rejected: Mask | None = None
        """None for as long as nothing is rejected."""
        self.blanket: Verdict | None = None
        """A PreFilter's rejection of every node."""

    def add(self, stage: FilterResult) -> None:
        objections = stage.codes.astype(np.bool_)
        if highest_of(objections):
            self.stages.append(stage)
            self.rejected = objections if self.rejected is None else self.rejected | objections
            vars(self).pop("grouped", None)

    def reject(self, plugin: str, nodes: Mask, rejection: Rejection) -> None:
        self.add(FilterResult(plugin, nodes, lambda _: rejection))

    def reject_all(self, plugin: str, rejection: Rejection) -> None:
        self.blanket = Verdict(plugin, rejection)
        self.reject(plugin, np.ones(self.size, np.bool_), rejection)

    def passed(self) -> Mask:
        return np.ones(self.size, np.bool_) if self.rejected is None else ~self.rejected

    @cached_property
    def grouped(self) -> tuple[list[Verdict], Ints]:
        """The distinct verdicts, and per node the index of its own or FEASIBLE."""
        verdicts: list[Verdict] = []
        index = np.full(self.size, FEASIBLE)
        for stage in self.stages:
            if not verdicts and lowest_of(stage.codes) > 0:  # As in a full cluster, one stage rejects all.
                codes, index = _distinct(stage.codes)
                return [Verdict(stage.plugin, stage.meaning(code)) for code in codes], index
            rows = np.flatnonzero((index == FEASIBLE) & (stage.codes != 0))
            codes, inverse = _distinct(stage.codes[rows])
            index[rows] = len(verdicts) + inverse
            verdicts += (Verdict(stage.plugin, stage.meaning(code)) for code in codes)
        return verdicts, index

    def of_node(self, row: int) -> Verdict | None:
        verdicts, index = self.grouped
        return None if index[row] == FEASIBLE else verdicts[index[row]]

    def counted(self) -> list[tuple[Verdict, int]]:
        verdicts, index = self.grouped
        return list(
            zip(verdicts, np.bincount(index + 1, minlength=len(verdicts) + 1)[1:].tolist(), strict=True)
        )

    def reason_counts(self) -> Counter[tuple[str, Reason]]:
        """By plugin and reason, the number of nodes. One node can give several reasons."""
        counts: Counter[tuple[str, Reason]] = Counter()
        for verdict, nodes in self.counted():
            for reason in verdict.rejection.reasons:
                counts[verdict.plugin, reason] += nodes
        return counts

    def resolvable(self) -> Mask:
        """The rejected nodes on which evicting pods might help."""
        verdicts, index = self.grouped
        return np.array([not each.rejection.unresolvable for each in verdicts] + [False])[index]

    def message(self) -> str:
        if self.blanket:
            return f"0/{self.size} nodes are available: {', '.join(self.blanket.rejection.messages)}."
        return failure_message(self.size, ((reason, n) for (_, reason), n in self.reason_counts().items()))


def failure_message(node_count: int, reasons: Iterable[tuple[Reason, int]]) -> str:
    totals: Counter[str] = Counter()
    for reason, nodes in reasons:
        totals[reason.message] += nodes
    # Upstream sorts the finished strings, so "10 ..." comes before "2 ...".
    parts = sorted(f"{nodes} {message}" for message, nodes in totals.items() if nodes)
    return f"0/{node_count} nodes are available:" + (f" {', '.join(parts)}." if parts else "")


@lru_cache(maxsize=256)
def without_counts(message: str) -> str:
    """Equal for failure messages that give the same reasons, on however many nodes."""
    reasons = re.split(r"(?:^|[:,.] )\d+(?:/\d+)? ", message)
    return "|".join(sorted(each.rstrip(".") for each in reasons))


def _distinct(codes: Column) -> tuple[list[int], Ints]:
    """`np.unique` with its inverse, without sorting when the codes are bytes."""
    if codes.itemsize > 1:
        values, inverse = np.unique(codes, return_inverse=True)
        return values.tolist(), inverse
    used = np.bincount(codes.view(np.uint8)) > 0
    return np.flatnonzero(used).tolist(), (np.cumsum(used) - 1).take(codes.view(np.uint8))
