"""The figures that each of preemption's rules compares, in words."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler_core.framework.report import Candidate, ComparedFigure, TieBreakRule
from scheduler_core.plugins.default_preemption.trials import RULES, TIE

_BY_CODE = {rule.code: rule for rule in (*RULES.values(), TIE)}


def _priority_sum(candidate: Candidate) -> str:
    """Each victim also adds 2**31, so the number of victims weighs most."""
    count, total = len(candidate.victims), sum(each.priority for each in candidate.victims)
    return f"{total:,} over {count:,} victim{'s' * (count != 1)}"


def _start(candidate: Candidate) -> str:
    """Victims are listed by priority, and then the oldest first."""
    if (started := candidate.victims[0].started) is None:
        return "not started"
    time = datetime.fromisoformat(started).astimezone(UTC)
    return f"{time:%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + " UTC"


_FIGURES: dict[str, Callable[[Candidate], str]] = {
    RULES["violations"].code: lambda candidate: f"{candidate.budget_violations:,}",
    RULES["top_priority"].code: lambda candidate: f"{candidate.top_priority:,}",
    RULES["priority_sum"].code: _priority_sum,
    RULES["count"].code: lambda candidate: f"{len(candidate.victims):,}",
    RULES["earliness"].code: _start,
    TIE.code: _start,
}


def with_figures(rule: TieBreakRule, candidates: Sequence[Candidate]) -> TieBreakRule:
    """`candidates` are the winner and one that lost by this rule. Any other rule comes back as it is."""
    if rule.code not in _FIGURES or len(candidates) < 2:
        return rule
    figures = [ComparedFigure(each.node, _FIGURES[rule.code](each)) for each in candidates]
    return replace(rule, measure=_BY_CODE[rule.code].measure, figures=figures)


def rule_against(winner: Candidate, loser: Candidate) -> TieBreakRule:
    return with_figures(_BY_CODE.get(loser.lost_by, TIE), [winner, loser])
