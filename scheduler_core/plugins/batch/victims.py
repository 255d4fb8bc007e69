"""Evicting whole jobs, to give a queue back its share or its quota."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scheduler_core.framework.groups import GroupDecision
from scheduler_core.framework.report import Candidate, ComparedFigure, PreemptionReport, TieBreakRule
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.plugins.batch.job import BatchJob
from scheduler_core.plugins.default_preemption.diagnosis import broken_budgets, described
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo


@dataclass
class EvictionUnit:
    """Pods that go together or not at all."""

    job: BatchJob
    pods: list[Pod]


def pods_in(units: Sequence[EvictionUnit]) -> list[Pod]:
    """A gang that goes takes its pods beyond the minimum with it, so units can overlap."""
    return list({pod.key: pod for unit in units for pod in unit.pods}.values())


def least_valued_first(job: BatchJob) -> tuple[int, float, int]:
    """Lowest priority, then most recently started."""
    starts = [pod.status.start_time.timestamp() for pod in job.members.placed if pod.status.start_time]
    return job.terms.priority, -max(starts, default=float("inf")), -job.position


def fewest(
    units: Sequence[EvictionUnit], suffices: Callable[[Sequence[EvictionUnit]], bool]
) -> list[EvictionUnit] | None:
    """Takes units in order until they suffice, then spares each that it can. None if all are too few."""
    if not units or not suffices(units):
        return None
    too_few, enough = 0, 1
    while enough < len(units) and not suffices(units[:enough]):
        too_few, enough = enough, min(2 * enough, len(units))
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(units[:middle]) else (middle, enough)
    chosen = list(units[:enough])
    for unit in reversed(chosen[:-1]):
        if suffices(rest := [each for each in chosen if each is not unit]):
            chosen = rest
    return chosen


def outranks(job: BatchJob, units: Sequence[EvictionUnit], queue: str) -> TieBreakRule:
    """The rule for victims in the job's own queue. It names the one with the highest priority."""
    rival = max((unit.job for unit in units), key=lambda each: each.terms.priority)
    figures = [ComparedFigure(each.terms.name, f"{each.terms.priority:,}") for each in (job, rival)]
    return TieBreakRule("QueuePriority", f"it outranks other jobs in {queue}", "priority", figures)


def use_of(queue: str, resource: str, used: int, own: int) -> ComparedFigure:
    return ComparedFigure(queue, f"{readable(resource, used)} of {readable(resource, own)}")


def add_victims(
    state: ClusterState, decision: GroupDecision, job: BatchJob, victims: list[Pod], rule: TieBreakRule
) -> GroupDecision:
    """Records the victims on the decision's first placement, with the diagnosis that every preemption has."""
    first, infos = decision.placed[0], [PodInfo(pod) for pod in victims]
    listed = described(state.catalog, infos)
    first.victims = victims
    first.preemption = PreemptionReport(
        preemptor=first.pod.key,
        priority=job.terms.priority,
        node=first.node,
        victims=listed,
        rule=rule,
        candidate_count=1,
        candidates=[Candidate(first.node, listed)],
        unhelpful=[],
        breaks=list(broken_budgets(state.catalog, infos)),
    )
    for placement in decision.placed:
        placement.message = f"{job.terms.name} waits for evictions: {rule.message}."
    return decision
