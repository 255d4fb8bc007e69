"""Evicting whole jobs, to give a queue back its share or its quota."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scheduler_core.batch.job import Job
from scheduler_core.batch.ruling import Ruling
from scheduler_core.framework.report import Candidate, PreemptionReport, TieBreakRule
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.default_preemption.diagnosis import broken_budgets, described
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo


@dataclass
class Unit:
    """Pods that go together or not at all."""

    job: Job
    pods: list[Pod]


def pods_in(units: Sequence[Unit]) -> list[Pod]:
    """A gang that goes takes its pods beyond the minimum with it, so units can overlap."""
    return list({pod.key: pod for unit in units for pod in unit.pods}.values())


def least_valued_first(job: Job) -> tuple[int, float, int]:
    """Lowest priority, then most recently started."""
    starts = [pod.status.start_time.timestamp() for pod in job.members.placed if pod.status.start_time]
    return job.terms.priority, -max(starts, default=float("inf")), -job.position


def fewest(units: Sequence[Unit], suffices: Callable[[Sequence[Unit]], bool]) -> list[Unit] | None:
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


def add_victims(
    state: ClusterState, ruling: Ruling, job: Job, victims: list[Pod], rule: TieBreakRule
) -> Ruling:
    """Records the victims on the ruling's first seat, with the diagnosis that every preemption has."""
    first, infos = ruling.seated[0], [PodInfo(pod) for pod in victims]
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
    for seat in ruling.seated:
        seat.message = f"{job.terms.name} waits for evictions: {rule.message}."
    return ruling
