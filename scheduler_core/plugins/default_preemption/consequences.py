"""What a preemption does to its victims' own workloads."""

from collections import Counter
from collections.abc import Iterator, Sequence

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.report import BrokenWorkloadRule, Victim
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import EVERYTHING
from scheduler_core.plugins.default_preemption.budgets import Budgets, allowance
from scheduler_core.plugins.pod_topology_spread import PodTopologySpread
from scheduler_core.plugins.spread_rules import HARD, SOFT, Spread, own_rules, rules_of, spreads
from scheduler_core.state.pod_info import PodInfo


def described(catalog: Catalog, victims: Sequence[PodInfo]) -> list[Victim]:
    return [
        Victim(
            info.key,
            info.priority,
            str(workload_of(catalog, info.pod) or ""),
            info.pod.status.start_time.isoformat() if info.pod.status.start_time else None,
            violates,
        )
        for info, violates in zip(victims, Budgets.of(catalog).violating(victims), strict=True)
    ]


def _subject(catalog: Catalog, pod: Pod) -> str:
    return str(workload_of(catalog, pod) or pod.ref)


def broken_budgets(catalog: Catalog, victims: Sequence[PodInfo]) -> Iterator[BrokenWorkloadRule]:
    budgets = Budgets.of(catalog)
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
            identity = (
                spread.namespace,
                spread.selector,
                constraint.topology_key,
                constraint.when_unsatisfiable,
            )
            if identity in seen or not spread.reach.nodes[row]:
                continue
            seen.add(identity)
            counts = spread.per_domain.copy()
            counts[spread.domains.of_node[row]] += _counted(spread, [cycle.info]) - _counted(spread, victims)
            before, after = spread.skew(spread.per_domain), spread.skew(counts)
            if after > max(before, constraint.max_skew):
                message = (
                    f"raises the skew of {spread.selector} over {constraint.topology_key} "
                    f"from {before} to {after}; maxSkew is {constraint.max_skew} "
                    f"({constraint.when_unsatisfiable})"
                )
                yield BrokenWorkloadRule("spread", _subject(state.catalog, info.pod), message)


def _counted(spread: Spread, pods: Sequence[PodInfo]) -> int:
    return sum(
        (each.identity.namespace, each.identity.terminating) == (spread.namespace, False)
        and spread.selector != EVERYTHING
        and spread.selector.matches(each.identity.labels)
        for each in pods
    )
