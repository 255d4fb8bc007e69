"""Choosing among the candidate nodes: each rung keeps only the best."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.framework.scoring import break_tie, tie_breakers
from scheduler_core.plugins.default_preemption.trials import Trials
from scheduler_core.state.arrays import Ints

RUNGS = {
    "violations": TieBreakRule("FewestBudgetViolations", "it violates the fewest disruption budgets"),
    "top_priority": TieBreakRule("LowestTopPriority", "its most important victim has the lowest priority"),
    "priority_sum": TieBreakRule(
        "LowestPrioritySum", "its victims have the lowest sum of priorities, in which each counts"
    ),
    "count": TieBreakRule("FewestVictims", "it has the fewest victims"),
    "earliness": TieBreakRule("LatestStart", "its most important victims started last"),
}
_ONLY_CANDIDATE = TieBreakRule("OnlyCandidate", "it is the only node where evicting pods makes room")
_TIE = TieBreakRule("Tie", "it ties with other nodes, of which kube-scheduler would take any")


def _climb(trials: Trials) -> tuple[Ints, TieBreakRule]:
    rows, rule = trials.candidates(), _ONLY_CANDIDATE
    for measure, rung in RUNGS.items():
        if len(rows) == 1:
            break
        values = trials.records[measure][rows]
        rows, rule = rows[values == values.min()], rung
    return rows, rule if len(rows) == 1 else _TIE


def best(cycle: Cycle, trials: Trials) -> int:
    return break_tie(cycle, _climb(trials)[0])


def deciding_rule(trials: Trials) -> TieBreakRule:
    return _climb(trials)[1]


def ranked(cycle: Cycle, trials: Trials) -> Iterator[int]:
    """All candidates, best first."""
    rows = trials.candidates()
    keys = [~tie_breakers(cycle, rows), *(trials.records[measure][rows] for measure in reversed(RUNGS))]
    return iter(rows[np.lexsort(keys)].tolist())


def lost_by(trials: Trials, row: int, winner: int) -> TieBreakRule:
    records = trials.records
    return next(
        (rule for measure, rule in RUNGS.items() if records[measure][row] != records[measure][winner]), _TIE
    )
