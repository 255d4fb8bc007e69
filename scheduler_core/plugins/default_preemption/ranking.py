"""Choosing among the candidate nodes. Each rule in turn keeps only the best ones."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.framework.scoring import break_tie, tie_breakers
from scheduler_core.plugins.default_preemption.trials import PreemptionTrials
from scheduler_core.state.arrays import Ints

RULES = {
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


def _narrow(trials: PreemptionTrials) -> tuple[Ints, TieBreakRule]:
    rows, rule = trials.candidates(), _ONLY_CANDIDATE
    for measure, applied in RULES.items():
        if len(rows) == 1:
            break
        values = trials.records[measure][rows]
        rows, rule = rows[values == values.min()], applied
    return rows, rule if len(rows) == 1 else _TIE


def best(cycle: Cycle, trials: PreemptionTrials) -> int:
    return break_tie(cycle, _narrow(trials)[0])


def deciding_rule(trials: PreemptionTrials) -> TieBreakRule:
    return _narrow(trials)[1]


def ranked(cycle: Cycle, trials: PreemptionTrials) -> Iterator[int]:
    """All candidates, best first."""
    rows = trials.candidates()
    keys = [~tie_breakers(cycle, rows), *(trials.records[measure][rows] for measure in reversed(RULES))]
    return iter(rows[np.lexsort(keys)].tolist())


def lost_by(trials: PreemptionTrials, row: int, winner: int) -> TieBreakRule:
    records = trials.records
    return next(
        (rule for measure, rule in RULES.items() if records[measure][row] != records[measure][winner]), _TIE
    )
