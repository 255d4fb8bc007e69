"""The result of one scheduling attempt: the decision, and what came of carrying it out."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from scheduler_core.framework import causes
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Reservation
from scheduler_core.framework.report import PreemptionReport
from scheduler_core.framework.scoring import PluginScores, total
from scheduler_core.framework.verdicts import FEASIBLE, NOT_EXAMINED, Verdicts
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.state.arrays import Column

Outcome = Literal["scheduled", "preempts", "unschedulable", "error"]

_TOP_NODES = 3


class Nomination(NamedTuple):
    """A PostFilter's success: the pod will fit on the node once the victims are gone."""

    node: str
    victims: Sequence[Pod] = ()
    report: Callable[[bool], PreemptionReport] | None = None
    """Builds the diagnosis, in full or in brief."""


class Declined(NamedTuple):
    """A PostFilter's failure."""

    message: str
    clears_nomination: bool = False
    blocked_by: frozenset[str] | None = None
    """The plugins that stood in its way, whose events bring the pod back. By default, the plugin itself."""
    changes: Sequence[Change] = ()
    """What must change for the next attempt to do better, such as a claim that gives up its devices."""


class Explanation:
    """Each node's verdict or scores in one decision. It takes a few bytes a node until it is rendered."""

    def __init__(self, names: list[str], verdicts: Verdicts, scores: list[PluginScores]) -> None:
        self._names = names
        self._verdicts, index = verdicts.grouped
        self._index = _compact(index)
        self._scores = [(each.plugin, each.weight, _compact(np.asarray(each.scores))) for each in scores]

    def nodes(self) -> dict[str, dict[str, Any]]:
        """By node name, its scores or its reasons. Nodes with the same entry share one dict."""
        entries = [
            {
                "feasible": False,
                "plugin": plugin,
                "reasons": rejection.messages,
                "codes": [reason.code for reason in rejection.reasons],
            }
            for plugin, rejection in self._verdicts
        ]
        choice = self._index.astype(np.int64)
        feasible = np.flatnonzero(choice == FEASIBLE)
        plugins = [plugin for plugin, _, _ in self._scores]
        columns = [
            np.broadcast_to(scores.astype(np.int64) * weight, feasible.shape).tolist()
            for _, weight, scores in self._scores
        ]
        numbers: dict[tuple[int, ...], int] = {}
        rows = zip(*columns, strict=True) if columns else [()] * len(feasible)
        choice[feasible] = [numbers.setdefault(row, len(entries) + len(numbers)) for row in rows]
        entries += (
            {"feasible": True, "total": sum(row), "scores": dict(zip(plugins, row, strict=True))}
            for row in numbers
        )
        return dict(zip(self._names, map(entries.__getitem__, choice.tolist()), strict=True))


def _compact(values: Column) -> Column:
    fits_a_byte = not values.size or (values.min() >= -128 and values.max() <= 127)
    return values.astype(np.int8 if fits_a_byte else np.int64)


class Decision(Struct, dict=True):
    """Where a pod would go, or why it fits nowhere. Making it changes nothing.

    It reads arrays that later attempts change, so take what you need from it before the next.
    """

    pod: Pod
    profile: str
    outcome: Outcome
    node: str = ""
    message: str = ""
    victims: list[Pod] = []
    nomination: str | None = None
    """What status.nominatedNodeName must become; None leaves it."""
    displaced: list[Pod] = []
    """Lower-priority pods that lose their nomination to the node."""
    cycle: Cycle | None = None
    verdicts: Verdicts | None = None
    scores: list[PluginScores] = []
    report: Callable[[bool], PreemptionReport] | None = None
    blocked_by: frozenset[str] = frozenset()
    """The plugins that kept PostFilter from making room."""
    obstacle: str = ""
    """The code of what kept it from looking at any node."""
    changes: Sequence[Change] = ()
    """What PostFilter wants changed before the next attempt."""

    @property
    def cause(self) -> str:
        """Why the pod has no node yet, as a code. Empty if it has one."""
        if self.outcome == "scheduled":
            return ""
        if self.cycle is None or self.verdicts is None:
            return self.obstacle or causes.ERROR
        if self.nomination or (self.nomination is None and self.pod.status.nominated_node_name):
            return causes.AWAITS_VICTIMS
        if blanket := self.verdicts.blanket:
            return blanket.rejection.reasons[0].code
        counts = self.verdicts.reason_counts().items()
        reasons = ((plugin, reason.code, nodes) for (plugin, reason), nodes in counts)
        code = causes.main_code(reasons, [each.name for each in self.cycle.profile.filter])
        return causes.behind_selector(code, self.cycle.table, self.cycle.info)

    @property
    def rejected_by(self) -> frozenset[str]:
        verdicts = self.verdicts.grouped[0] if self.verdicts else []
        return frozenset(verdict.plugin for verdict in verdicts if verdict.plugin)

    @cached_property
    def preemption(self) -> PreemptionReport | None:
        return self.report(True) if self.report else None

    def explanation(self) -> Explanation | None:
        if self.cycle is None or self.verdicts is None:
            return None
        return Explanation(self.cycle.table.names, self.verdicts, self.scores)

    def summary(self) -> dict[str, Any]:
        """What is stored of a decision: reason counts and the top few nodes."""
        if self.cycle is None or self.verdicts is None:
            return empty_summary()
        counts = self.verdicts.reason_counts() if self.verdicts.stages else {}
        unexamined = counts.pop(("", NOT_EXAMINED.reasons[0]), 0)
        feasible = np.flatnonzero(self.verdicts.passed())
        reasons = [
            {"plugin": plugin, "code": reason.code, "message": reason.message, "nodes": nodes}
            for (plugin, reason), nodes in sorted(counts.items(), key=lambda item: -item[1])
        ]
        return {
            "evaluated": self.verdicts.size - unexamined,
            "feasible": len(feasible),
            "reasons": reasons,
            "top": self._top(self.cycle, feasible) if len(feasible) else [],
        }

    def _top(self, cycle: Cycle, feasible: np.ndarray[Any, Any]) -> list[dict[str, Any]]:
        table = cycle.table
        totals = total(self.scores, len(feasible)).copy()
        position = (
            int(np.searchsorted(feasible, table.row_of[self.node])) if self.node else int(totals.argmax())
        )
        top, lowest = [], np.iinfo(totals.dtype).min
        for _ in range(min(_TOP_NODES, len(feasible))):
            scores = {each.plugin: each.weighted(position) for each in self.scores}
            top.append(
                {"node": table.names[feasible[position]], "total": sum(scores.values()), "scores": scores}
            )
            totals[position] = lowest
            position = int(totals.argmax())
        return top


def empty_summary() -> dict[str, Any]:
    """The summary of an attempt that looked at no node."""
    return {"evaluated": 0, "feasible": 0, "reasons": [], "top": []}


class Placement(Struct):
    """What became of one attempt to place a pod. Unlike a Decision, it stays true as the cluster changes."""

    pod: Pod
    outcome: Outcome = "unschedulable"
    node: str = ""
    """Where it is reserved or, if it preempts, nominated."""
    message: str = ""
    profile: str = ""
    rejected_by: frozenset[str] = frozenset()
    """The plugins whose events bring it back to the queue."""
    backs_off: bool = False
    """Whether it must sit out its backoff whatever happens, as after a fault."""
    victims: Sequence[Pod] = ()
    reservation: Reservation | None = None
    waits: bool = False
    """Whether a Permit plugin asked it to wait."""
    writes: Sequence[KubeObject] = ()
    """From a group's trial: the pod on its node, and whatever else Reserve and Permit changed."""
    nomination: str | None = ""
    """For a pod that is not reserved: where to hold room for it. None leaves its nomination as it is."""
    summary: dict[str, Any] | None = None
    explanation: Explanation | None = None
    preemption: PreemptionReport | None = None
    """These three are filled in only for a driver that asks for them."""
    blocked_by: frozenset[str] = frozenset()
    """The plugins that kept PostFilter from making room. Their events bring it back too."""
    cause: str = ""
    """Its message as a code. Like `summary`, a filter's code is filled in only for a driver that asks."""
