"""Finding each node's victims, for all nodes at once.

Upstream takes one node, removes its lower-priority pods, and puts them back one at a time for as long as
the pod still fits. Here every node does that in step: round k offers each node its k-th pod back, and one
run of the ordinary filters judges them all.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cached_property, partial
from itertools import chain

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import nominated_overlay, run_filters
from scheduler_core.framework.plugin import Reads
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.framework.scoring import tie_breakers
from scheduler_core.framework.verdicts import FEASIBLE, Verdict, Verdicts
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.policy import BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.quantity import MAX_INT64
from scheduler_core.objects.selectors import EVERYTHING, Selector, SelectorIndex
from scheduler_core.plugins.default_preemption.lower_pods import LowerPodsRemoved, pods_below
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask, Rows, highest_of, lowest_of
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.index_entries import PodIdentity
from scheduler_core.state.node_pods import start_time
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView, PodOverlay

_UNSEEN = BudgetStatus()

# The rules for choosing among candidates. Each in turn keeps only the best ones.
RULES = {
    "violations": TieBreakRule(
        "FewestBudgetViolations", "it violates the fewest disruption budgets", "budget violations"
    ),
    "top_priority": TieBreakRule(
        "LowestTopPriority", "its most important victim has the lowest priority", "highest victim priority"
    ),
    "priority_sum": TieBreakRule(
        "LowestPrioritySum",
        "its victims have the lowest sum of priorities, in which each counts",
        "sum of priorities",
    ),
    "count": TieBreakRule("FewestVictims", "it has the fewest victims", "victims"),
    "earliness": TieBreakRule("LatestStart", "its most important victims started last", "start time"),
}
_ONLY_CANDIDATE = TieBreakRule("OnlyCandidate", "it is the only node where evicting pods makes room")
TIE = TieBreakRule(
    "Tie", "it ties with other nodes, of which kube-scheduler would take any", "start time, the last rule"
)


def allowance(budget: PodDisruptionBudget) -> int:
    return (budget.status or _UNSEEN).disruptions_allowed


class BudgetLookup:
    """Finds the disruption budgets that cover a pod, by preemption's rules."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._index = catalog.derived(
            BudgetLookup, (PodDisruptionBudget,), self._new_index, reads_status=False
        )
        self._covering: dict[PodIdentity, list[PodDisruptionBudget]] = {}

    def _new_index(self) -> SelectorIndex[str]:
        budgets = self._catalog.all(PodDisruptionBudget)
        entries = ((each.namespace, Selector.of(each.spec.selector), each.key) for each in budgets)
        # Preemption takes an empty selector to match nothing, though eviction takes it to match all.
        return SelectorIndex(each for each in entries if each[1] != EVERYTHING)

    def __bool__(self) -> bool:
        return bool(self._index)

    def covering(self, info: PodInfo) -> list[PodDisruptionBudget]:
        identity = info.identity
        if (budgets := self._covering.get(identity)) is None:
            keys = self._index.matching(identity.namespace, identity.labels) if identity.labels else []
            found = (self._catalog.get(PodDisruptionBudget, key) for key in keys)
            budgets = self._covering[identity] = list(filter(None, found))
        return [each for each in budgets if info.pod.name not in (each.status or _UNSEEN).disrupted_pods]

    def violating(self, pods: Iterable[PodInfo]) -> list[bool]:
        """For each pod in turn, whether a budget has run out by the time that it is evicted."""
        left: dict[str, int] = {}
        result = []
        for info in pods:
            violates = False
            for budget in self.covering(info):
                left[budget.key] = left.get(budget.key, allowance(budget)) - 1
                violates |= left[budget.key] < 0
            result.append(violates)
        return result


class TrialResult(IntEnum):
    """What trying preemption on one node came to."""

    UNTRIED = 0
    NO_VICTIMS = 1
    STILL_UNFIT = 2
    FITS = 3
    """Without evicting anything."""
    CANDIDATE = 4
    VETOED = 5
    BREAKS_SPREAD = 6
    SPLITS_GANG = 7
    SHIELDED = 8


_TRIAL = np.dtype(
    [
        ("result", np.int64),
        ("violations", np.int64),
        ("top_priority", np.int64),
        ("priority_sum", np.int64),
        ("count", np.int64),
        ("earliness", np.float64),
        # For a candidate its victims, and for a node that is still unfit its Verdict.
        ("detail", object),
    ]
)


class PreemptionTrials:
    """The result of trying preemption on each node. In each of a candidate's measures, lower is better."""

    def __init__(self, records: Column) -> None:
        self.records = records

    @cached_property
    def _results(self) -> Column:
        """A compact copy, as searching the records is slow. Search them only when they are final."""
        return self.records["result"].astype(np.uint8)

    def rows(self, result: TrialResult) -> Ints:
        return (self._results == int(result)).nonzero()[0]

    def results_present(self) -> set[int]:
        return set(np.bincount(self._results).nonzero()[0].tolist())

    def candidates(self) -> Ints:
        return self.rows(TrialResult.CANDIDATE)

    @cached_property
    def finalists(self) -> tuple[Ints, TieBreakRule]:
        """The best candidates, and the rule that set them apart. Read it only when the records are final."""
        rows, rule = self.candidates(), _ONLY_CANDIDATE
        for measure, applied in RULES.items():
            if len(rows) == 1:
                break
            values = self.records[measure][rows]
            if (lowest := lowest_of(values)) != highest_of(values):
                rows, rule = rows[values == lowest], applied
        return rows, rule if len(rows) == 1 else TIE

    def victims(self, row: int) -> Sequence[PodInfo]:
        """Most important first."""
        victims: Sequence[PodInfo] = self.records["detail"][row]
        return victims

    def still_unfit(self) -> list[tuple[Verdict, list[int]]]:
        rows = self.rows(TrialResult.STILL_UNFIT)
        details = self.records["detail"]
        # Many rows hold the very same verdict, and hashing one is slow.
        by_identity = grouped(zip(map(id, details[rows].tolist()), rows.tolist(), strict=True))
        equal = grouped((details[same[0]], same) for same in by_identity.values())
        return [(verdict, sorted(chain(*lists))) for verdict, lists in equal.items()]

    def set_still_unfit(self, rows: Ints, verdict: Verdict) -> None:
        record = np.zeros(1, _TRIAL)
        record["result"], record["detail"][0] = TrialResult.STILL_UNFIT, verdict
        self.records[rows] = record

    def with_result(self, rows: Ints, result: TrialResult) -> "PreemptionTrials":
        records = self.records.copy()
        records["result"][rows] = result
        return PreemptionTrials(records)

    def set_victims(self, row: int, victims: Sequence[PodInfo], violations: int) -> None:
        victims = sorted(victims, key=lambda info: (-info.priority, start_time(info)))
        # The offset makes every victim add to the sum, whatever the sign of its priority.
        total = sum(info.priority + 2**31 for info in victims)
        top = victims[0]
        self.records[row] = (
            TrialResult.CANDIDATE,
            violations,
            top.priority,
            total,
            len(victims),
            -start_time(top),
            victims,
        )


def run_trials(cycle: Cycle, verdicts: Verdicts) -> PreemptionTrials:
    compute = partial(_try_nodes, cycle, verdicts.resolvable(), nominated_overlay(cycle))
    key = _reuse_key(cycle)
    return PreemptionTrials(compute(ALL_ROWS) if key is None else cycle.state.columns.per_row(key, compute))


def _reuse_key(cycle: Cycle) -> Hashable | None:
    """The key under which an earlier pod's trials can be reused for unchanged nodes, or None."""
    if cycle.profile.extenders or cycle.pod.status.nominated_node_name or cycle.narrowed:
        return None
    if any(plugin.reads is Reads.CLUSTER for plugin in cycle.filters):
        return None
    filters = (cycle.result_key(plugin, "filter") for plugin in cycle.filters)
    return "preemption", cycle.info.priority, *cycle.state.catalog.version(PodDisruptionBudget), *filters


def _try_nodes(cycle: Cycle, resolvable: Mask, nominated: PodOverlay | None, rows: Rows) -> Column:
    table = cycle.table
    row_numbers = table.all_rows[rows]
    trials = PreemptionTrials(np.zeros(len(row_numbers), _TRIAL))
    trials.records["result"][resolvable[rows]] = TrialResult.NO_VICTIMS
    lowest = cycle.state.columns.per_row("lowest priority", partial(_lowest_priorities, cycle.state))
    tried = np.sort(row_numbers[resolvable[rows] & (lowest[rows] < cycle.info.priority)])
    if tried.size:
        position_of = np.zeros(table.size, np.int64)
        position_of[row_numbers] = np.arange(len(row_numbers))
        emptied = NodeView(cycle.state, tried, (LowerPodsRemoved(cycle.state, cycle.info.priority, tried),))
        verdicts, index = run_filters(cycle, emptied, nominated, Verdicts(len(tried))).grouped
        for number, verdict in enumerate(verdicts):
            trials.set_still_unfit(position_of[tried[index == number]], verdict)
        if (hopeful := tried[index == FEASIBLE]).size:
            _VictimSearch(cycle, nominated, hopeful).run(trials, position_of)
    return trials.records


def _lowest_priorities(state: ClusterState, rows: Rows) -> Ints:
    table = state.nodes
    node_pods = (state.node_pods(table.names[row]).by_importance for row in table.all_rows[rows].tolist())
    return np.array([pods[-1].priority if pods else MAX_INT64 for pods in node_pods], np.int64)


class _VictimSearch:
    """On nodes where the pod fits without the lower-priority pods, puts back each one that may stay."""

    def __init__(self, cycle: Cycle, nominated: PodOverlay | None, rows: Ints) -> None:
        state, priority = cycle.state, cycle.info.priority
        budgets = BudgetLookup(state.catalog)
        self._cycle, self._nominated = cycle, nominated
        self._pods: list[PodInfo] = []
        self._violating: list[bool] = []
        counts = []
        for row in rows.tolist():
            lower = pods_below(state, priority, row)
            violating = budgets.violating(lower) if budgets else [False] * len(lower)
            if any(violating):
                # Pods whose eviction would violate a budget get the first chance to stay.
                violators_first = sorted(zip(violating, lower, strict=True), key=lambda pair: not pair[0])
                lower = [info for _, info in violators_first]
                violating.sort(reverse=True)
            self._pods += lower
            self._violating += violating
            counts.append(len(lower))
        self.rows, self._counts = rows, np.array(counts, np.int64)
        self._firsts = np.cumsum(self._counts) - self._counts
        self._removal = PodOverlay(state.nodes.size, self._pods, np.repeat(self.rows, self._counts), -1)

    def run(self, trials: PreemptionTrials, position_of: Ints) -> None:
        """Records each node's victims in `trials`."""
        for turn in range(int(self._counts.max())):
            taking_part = self._counts > turn
            returning = self._firsts[taking_part] + turn
            self._removal.revise(returning, 1)
            self._removal.revise(returning[~self._filter(self.rows[taking_part]).passed()], -1)
        evicted = self._removal.signs.tolist()
        columns = (position_of[self.rows], self._firsts, self._counts)
        for position, first, count in zip(*(each.tolist() for each in columns), strict=True):
            if victims := [each for each in range(first, first + count) if evicted[each]]:
                violations = sum(self._violating[each] for each in victims)
                trials.set_victims(position, [self._pods[each] for each in victims], violations)
            else:
                trials.records["result"][position] = TrialResult.FITS

    def _filter(self, rows: Ints) -> Verdicts:
        nodes = NodeView(self._cycle.state, rows, (self._removal,))
        return run_filters(self._cycle, nodes, self._nominated, Verdicts(len(rows)))


def ranked(cycle: Cycle, trials: PreemptionTrials) -> Iterator[int]:
    """All candidates, best first."""
    rows = trials.candidates()
    keys = [~tie_breakers(cycle, rows), *(trials.records[measure][rows] for measure in reversed(RULES))]
    return iter(rows[np.lexsort(keys)].tolist())


def lost_by(trials: PreemptionTrials, row: int, winner: int) -> TieBreakRule:
    records = trials.records
    return next(
        (rule for measure, rule in RULES.items() if records[measure][row] != records[measure][winner]), TIE
    )
