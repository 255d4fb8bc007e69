"""Builds the report of a preemption: its candidates, why one won, and what it breaks for the victims."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.report import (
    BrokenWorkloadRule,
    Candidate,
    Cause,
    PreemptionReport,
    UnhelpfulNodes,
    Victim,
)
from scheduler_core.framework.verdicts import Verdict, Verdicts
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.default_preemption.figures import with_figures
from scheduler_core.plugins.default_preemption.trials import (
    BudgetLookup,
    PreemptionTrials,
    TrialResult,
    allowance,
    lost_by,
    ranked,
)
from scheduler_core.plugins.pod_topology_spread import PodTopologySpread
from scheduler_core.plugins.spread_rules import HARD, SOFT, own_rules, rules_of, spreads
from scheduler_core.state.pod_info import PodInfo

_CANDIDATES_KEPT = 100
_NAMES_IN_BRIEF = 5
_PASSED_OVER = {
    TrialResult.VETOED: "an extender ruled out preempting here",
    TrialResult.FITS: "an extender rejected the node, and evicting pods does not change that",
    TrialResult.SPLITS_GANG: "a victim's gang would have to go too, and not all of it has a lower priority",
    TrialResult.SHIELDED: (
        "a victim is not preemptable, is in another queue, or its job has no lower priority"
    ),
    TrialResult.BREAKS_SPREAD: "the evictions would break a victim's DoNotSchedule spread constraint",
}


def diagnose(
    cycle: Cycle, verdicts: Verdicts, trials: PreemptionTrials, winner: int, full: bool
) -> PreemptionReport:
    """Unless `full`, the report lists only the winner and a few nodes for each reason."""
    catalog, names, victims = cycle.state.catalog, cycle.table.names, trials.victims(winner)
    violations = trials.records["violations"]
    candidates = [Candidate(names[winner], described(catalog, victims), "", violations.item(winner))]
    losers = (row for row in ranked(cycle, trials) if row != winner)
    # The rule's figures need the runner-up, even if it is not listed.
    for row in islice(losers, _CANDIDATES_KEPT - 1 if full else 1):
        rule, theirs = lost_by(trials, row, winner), described(catalog, trials.victims(row))
        candidates.append(Candidate(names[row], theirs, rule.code, violations.item(row)))
    unhelpful = [
        UnhelpfulNodes(
            cause,
            verdict.plugin if verdict else "",
            verdict.rejection.messages if verdict else [],
            f"{words}: {', '.join(verdict.rejection.messages)}" if verdict else words,
            len(rows),
            [names[row] for row in (rows if full else rows[:_NAMES_IN_BRIEF])],
        )
        for cause, words, verdict, rows in _unhelpful(verdicts, trials)
        if rows
    ]
    return PreemptionReport(
        preemptor=cycle.info.key,
        priority=cycle.info.priority,
        node=names[winner],
        victims=candidates[0].victims,
        rule=with_figures(trials.finalists[1], candidates[:2]),
        candidate_count=len(trials.candidates()),
        candidates=candidates if full else candidates[:1],
        unhelpful=sorted(unhelpful, key=lambda group: (-group.count, group.message)),
        breaks=[*broken_budgets(catalog, victims), *broken_spreads(cycle, winner, victims)],
    )


def _unhelpful(
    verdicts: Verdicts, trials: PreemptionTrials
) -> Iterator[tuple[Cause, str, Verdict | None, list[int]]]:
    first_verdicts, index = verdicts.grouped
    by_first_verdict: list[tuple[Cause, str, TrialResult]] = [
        ("unresolvable", "no eviction can change this", TrialResult.UNTRIED),
        ("no-victims", "no pod here has a lower priority", TrialResult.NO_VICTIMS),
    ]
    present = trials.results_present()
    for cause, words, result in by_first_verdict:
        if result not in present:
            continue
        rows = trials.rows(result)
        for number in np.unique(index[rows]).tolist():
            yield cause, words, first_verdicts[number], rows[index[rows] == number].tolist()
    for verdict, unfit in trials.still_unfit():
        yield "still-unfit", "even without its lower-priority pods", verdict, unfit
    for result, words in _PASSED_OVER.items():
        if result in present:
            yield "passed-over", words, None, trials.rows(result).tolist()


def described(catalog: Catalog, victims: Sequence[PodInfo]) -> list[Victim]:
    return [
        Victim(
            info.key,
            info.priority,
            str(workload_of(catalog, info.pod) or ""),
            info.pod.status.start_time.isoformat() if info.pod.status.start_time else None,
            violates,
        )
        for info, violates in zip(victims, BudgetLookup(catalog).violating(victims), strict=True)
    ]


def _subject(catalog: Catalog, pod: Pod) -> str:
    return str(workload_of(catalog, pod) or pod.ref)


def broken_budgets(catalog: Catalog, victims: Sequence[PodInfo]) -> Iterator[BrokenWorkloadRule]:
    budgets = BudgetLookup(catalog)
    covered = [(budget, info) for info in victims for budget in budgets.covering(info)]
    taken = Counter(budget.key for budget, _ in covered)
    broken = {
        (budget.key, _subject(catalog, info.pod)): allowance(budget)
        for budget, info in covered
        if taken[budget.key] > allowance(budget)
    }
    for (key, workload), allowed in broken.items():
        yield BrokenWorkloadRule(
            "budget", workload, f"evicts {taken[key]} of budget {key}'s pods, which allows {allowed}"
        )


def broken_spreads(
    cycle: Cycle, row: int, victims: Sequence[PodInfo], hard_only: bool = False
) -> Iterator[BrokenWorkloadRule]:
    """The victims' constraints whose skew the evictions would raise to above their maxSkew."""
    state, seen = cycle.state, set()
    plugin = cycle.profile.plugins.get(PodTopologySpread.name)
    defaults = plugin.args.defaults if plugin else ()
    for info in victims:
        hard = spreads(state, info, rules_of(state.catalog, info.pod, HARD, defaults))
        soft = [] if hard_only else spreads(state, info, own_rules(info.pod, SOFT))
        for spread in (*hard, *soft):
            constraint = spread.constraint
            identity = spread.query, constraint.topology_key, constraint.when_unsatisfiable
            if identity in seen or not spread.reach.nodes[row]:
                continue
            seen.add(identity)
            counts = spread.per_domain.copy()
            leaving = sum(spread.query.accepts(each.identity) for each in victims)
            counts[spread.domains.of_node[row]] += spread.query.accepts(cycle.info.identity) - leaving
            before, after = spread.skew(spread.per_domain), spread.skew(counts)
            if after > max(before, constraint.max_skew):
                message = (
                    f"raises the skew of {spread.selector} over {constraint.topology_key} "
                    f"from {before} to {after}; maxSkew is {constraint.max_skew} "
                    f"({constraint.when_unsatisfiable})"
                )
                yield BrokenWorkloadRule("spread", _subject(state.catalog, info.pod), message)
