"""FairShare: Volcano's queues. The queue furthest below its share goes next, and in it the smallest job."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from typing import Literal

from scheduler_core.framework import causes
from scheduler_core.framework.decision import Placement
from scheduler_core.framework.groups import GroupCycle, GroupDecision
from scheduler_core.framework.plugin import Args
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.membership import JobId, is_protected, task_of, uses_volcano
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.batch.coscheduling import Coscheduling, GangScheduler, QueuePlugin
from scheduler_core.plugins.batch.domains import UnknownLevelError
from scheduler_core.plugins.batch.job import BatchJob, JobReader
from scheduler_core.plugins.batch.shares import QueueShares, dominant_share
from scheduler_core.plugins.batch.trial import GangTrial, QueueAllowance, equivalence_key
from scheduler_core.plugins.batch.victims import (
    EvictionUnit,
    add_victims,
    fewest,
    least_valued_first,
    outranks,
    pods_in,
    use_of,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import Demand, demand_of
from scheduler_core.state.pod_info import PODS


class FairShareArgs(Args):
    """FairShare's arguments."""

    mode: Literal["auto", "proportion", "capacity"] = "auto"
    """Which of Volcano's two plugins to follow. "auto" is capacity once any queue states `deserved`."""


class FairShare(QueuePlugin):
    """Schedules the jobs in Volcano's queues, each queue within its share of the cluster."""

    name = QueueAllowance.plugin
    args_type = FairShareArgs
    args: FairShareArgs
    awaits = "a job ends or is withdrawn, a node is added, or a queue is created or changed"

    def group_key(self, pod: Pod) -> bool | None:
        return uses_volcano(pod) or None

    def schedule_group(self, group: GroupCycle) -> Iterator[GroupDecision]:
        return FairShareRound(GangScheduler(group), self.args.mode).run()

    def limits_preemption(self, state: ClusterState, preemptor: Pod) -> bool:
        return uses_volcano(preemptor)

    def protects(self, state: ClusterState, preemptor: Pod, victim: Pod) -> bool:
        # Otherwise a victim's queue or job would win its room back, and lose it again, without end.
        return state.jobs.shields(state.catalog, preemptor, victim)


_WAKERS = frozenset([FairShare.name, Coscheduling.name])


def volcano_jobs(reader: JobReader) -> list[BatchJob]:
    return [reader.job(each) for each in reader.state.jobs if each.active and uses_volcano(each.active[0])]


class FairShareRound:
    """One pass over Volcano's queues, in which each ready job gets a turn."""

    def __init__(self, gangs: GangScheduler, mode: str) -> None:
        self._gangs = gangs
        self._mode = mode
        self._ready = gangs.ready
        jobs = self._read_jobs()
        self._in_vain: set[object] = set()
        """The kinds of job that have found no victims since anything last changed."""
        self._lines: dict[str, list[tuple[object, JobId, BatchJob]]] = {}
        """Each queue's waiting jobs, in a heap by rank."""
        for job in jobs:
            if job.pending:
                self._line_up(job)

    def run(self) -> Iterator[GroupDecision]:
        for queue in sorted(self._lines):
            if objection := self._shares.objection(queue):
                yield from self._dismiss(queue, objection, causes.QUEUE_UNUSABLE)
        while self._lines:
            queue = min(self._lines, key=lambda name: (self._shares.rank(name), name))
            _, _, job = heappop(self._lines[queue])
            yield from (self._take_turn(queue, job) if job.id in self._ready else self._hold_up(queue, job))
            if not self._lines.get(queue):
                self._lines.pop(queue, None)

    def _read_jobs(self) -> list[BatchJob]:
        """Reads Volcano's jobs from the state as it is now, and works out the queues' shares."""
        state, jobs = self._gangs.state, volcano_jobs(self._gangs)
        self._shares = QueueShares(state, jobs, self._mode)
        self._running = {job.id: job for job in jobs if job.members.placed}
        self._leaving = [pod for members in state.jobs for pod in members.pods if pod.terminating]
        """Earlier victims. Their room is about to be free, so nothing more is evicted for it."""
        return jobs

    def _line_up(self, job: BatchJob) -> None:
        heappush(self._lines.setdefault(job.terms.volcano_queue, []), (self._rank(job), job.id, job))

    def _rank(self, job: BatchJob) -> tuple[object, ...]:
        """Priority, then gangs that are not yet whole, then dominant resource fairness, then age."""
        fifo = self._is_fifo(job.terms.volcano_queue)
        share = 0.0 if fifo else dominant_share(job.members.held, self._shares.total)
        return -job.terms.priority, not job.short, share, job.seniority

    def _is_fifo(self, queue: str) -> bool:
        share = self._shares.by_name.get(queue)
        return share is not None and share.queue.spec.dequeue_strategy == "fifo"

    def _take_turn(self, queue: str, job: BatchJob) -> Iterator[GroupDecision]:
        # Another job's turn may have evicted some of its pods.
        job, waiting = self._gangs.after(job, job.pending, GroupDecision([]))
        if not waiting:
            return
        yield (decision := self._decide(queue, job))
        after, waiting = self._gangs.after(job, job.pending, decision)
        if decision.victims:
            self._read_jobs()
        else:
            self._shares.book(queue, job.members.held, -1)
            self._shares.book(queue, after.members.held, 1)
        if decision.placed:
            self._running[job.id] = after
        if decision.placed or after.members.held != job.members.held:
            self._in_vain.clear()
        if waiting:
            self._line_up(after)
        if not decision.placed:
            yield from self._hold_up(queue, job)

    def _hold_up(self, queue: str, head: BatchJob) -> Iterator[GroupDecision]:
        if head.short and self._is_fifo(queue):
            message = f"Queue {queue} is first in, first out, and {head.terms.name} is ahead"
            yield from self._dismiss(queue, message, causes.BEHIND_IN_LINE)

    def _dismiss(self, queue: str, message: str, cause: str) -> Iterator[GroupDecision]:
        for _, _, job in sorted(self._lines.pop(queue)):
            if job.id in self._ready:
                why = (job.terms.missing, causes.GANG_INCOMPLETE) if job.terms.missing else (message, cause)
                yield GroupDecision.refusal(job.pending, FairShare.name, *why)

    def _decide(self, queue: str, job: BatchJob) -> GroupDecision:
        gangs, waiting = self._gangs, job.pending
        request = gangs.request(job, waiting)
        own = demand_of(pod for pod in request.pods if pod.status.nominated_node_name)
        wanted = demand_of(request.pods[: request.count])
        entitled = self._shares.entitled(queue, wanted - own) or not wanted - own
        allowance = self._shares.allowance(queue, own, request.pods)
        decision = gangs.step(job, waiting, allowance, preempt=False)
        if decision.placed or job.obstacle() or gangs.awaits_victims(request.pods):
            return decision
        kind = _kind_of(gangs.state.catalog, job)
        try:
            evicting = None if kind in self._in_vain else self._evict_jobs(queue, job, own, wanted, entitled)
        except UnknownLevelError:
            return decision
        self._in_vain.add(kind)
        # Within its share, a job's priority counts against pods that are not Volcano's too.
        decision = evicting or (gangs.step(job, waiting, allowance) if entitled else decision)
        for placement in decision.placements:
            placement.rejected_by |= {FairShare.name}
        return decision

    def _evict_jobs(
        self, queue: str, job: BatchJob, own: Demand, wanted: Demand, entitled: bool
    ) -> GroupDecision | None:
        if any(pod.spec.preemption_policy == "Never" for pod in job.pending):
            return None
        others = sorted(
            (each for each in self._running.values() if each.id != job.id), key=least_valued_first
        )
        lesser = [
            each
            for each in others
            if each.terms.volcano_queue == queue and each.terms.priority < job.terms.priority
        ]
        borrowed = list(self._borrowed(queue, others, wanted, wanted - own)) if entitled else []
        if self._leaving and (trial := self._try_without(job, own, ())).succeeded:
            message = f"{job.terms.name} waits for terminating pods to leave its nodes"
            return GroupDecision(
                [
                    Placement(
                        each.pod,
                        message=message,
                        nomination=each.node,
                        rejected_by=_WAKERS,
                        cause=causes.AWAITS_VICTIMS,
                    )
                    for each in trial.placements
                ]
            )
        for units in (borrowed, [unit for each in lesser for unit in _units(each)]):
            if chosen := fewest(units, lambda some: self._try_without(job, own, some).succeeded):
                # The job would be reclaimed at once, and its victims would win their room back for it.
                if self._shares.provokes(queue, wanted - own - demand_of(pods_in(chosen))) and not entitled:
                    continue
                decision = self._gangs.decision(job, self._try_without(job, own, chosen))
                rule = (
                    self._reclaim_rule(queue, chosen[0].job.terms.volcano_queue, wanted)
                    if units is borrowed
                    else outranks(job, chosen, f"Queue {queue}")
                )
                return add_victims(self._gangs.state, decision, job, pods_in(chosen), rule)
        return None

    def _reclaim_rule(self, queue: str, borrower: str, wanted: Demand) -> TieBreakRule:
        """It compares the two queues in the resource of which the borrower has most beyond its share."""
        ours, theirs = self._shares.by_name[queue], self._shares.by_name[borrower]
        due = [each for each in wanted if each != PODS and ours.deserved[each]] or list(wanted)
        resource = max(due, key=lambda each: theirs.held[each] / max(theirs.deserved[each], 1))
        return TieBreakRule(
            "FairShareReclaim",
            f"Queue {queue} takes back its share from queues that are over theirs",
            f"{resource} held of deserved",
            [
                use_of(each.name, resource, each.held[resource], each.deserved[resource])
                for each in (ours, theirs)
            ],
        )

    def _try_without(self, job: BatchJob, own: Demand, units: Sequence[EvictionUnit]) -> GangTrial:
        by_queue = grouped((unit.job.terms.volcano_queue, unit) for unit in units)
        freed = {name: demand_of(pods_in(each)) for name, each in by_queue.items()}
        for name, demand in freed.items():
            self._shares.book(name, demand, -1)
        allowance = self._shares.allowance(job.terms.volcano_queue, own, [*job.pending, *pods_in(units)])
        for name, demand in freed.items():
            self._shares.book(name, demand, 1)
        request = self._gangs.request(job, [pod.nominated_to("") for pod in job.pending], allowance)
        return self._gangs.attempt(job, request, without=[*pods_in(units), *self._leaving])

    def _borrowed(
        self, queue: str, jobs: Sequence[BatchJob], wanted: Demand, more: Demand
    ) -> Iterator[EvictionUnit]:
        """What other queues hold beyond their share, the nearest relatives' first."""
        shares = self._shares
        family = list(shares.by_name[queue].lineage())
        given_up: defaultdict[str, Demand] = defaultdict(Counter)
        branches = {
            name: [each for each in share.lineage() if each not in family]
            for name, share in shares.by_name.items()
            if share.queue.spec.reclaimable
        }
        for job in sorted(jobs, key=lambda each: len(branches.get(each.terms.volcano_queue, ()))):
            branch, gone = branches.get(job.terms.volcano_queue, []), set[str]()
            for unit in _units(job) if branch else ():
                holds = demand_of(pod for pod in unit.pods if pod.key not in gone)
                useful = [name for name in wanted if holds[name]]
                reduced = (replace(each, held=each.held - given_up[each.name]) for each in branch)
                if not all(shares.owes(each, useful, queue, more) for each in reduced):
                    break
                gone.update(pod.key for pod in unit.pods)
                for each in branch:
                    given_up[each.name] += holds
                yield unit


def _kind_of(catalog: Catalog, job: BatchJob) -> object:
    """Equal for jobs that would find the same victims. One that has started is like no other."""
    terms = job.terms
    pods = tuple(
        (equivalence_key(catalog, pod), task_of(pod), pod.spec.preemption_policy) for pod in job.pending
    )
    needs = job.short, tuple(job.tasks_short.items()), terms.topology
    return terms.volcano_queue, terms.priority, needs, pods, job.id if job.members.done else job.id.namespace


def _units(job: BatchJob) -> Iterator[EvictionUnit]:
    """Its pods beyond the minimum one by one, the last first; then the gang as a whole."""
    placed = job.members.placed
    if any(is_protected(pod) for pod in placed):
        return
    if job.terms.minimum <= 1:
        spare = len(placed)
    else:
        spare = 0 if job.terms.task_minimums else job.members.done - job.terms.minimum
    yield from (EvictionUnit(job, [pod]) for pod in placed[::-1][: max(spare, 0)])
    if spare < len(placed):
        yield EvictionUnit(job, placed)
