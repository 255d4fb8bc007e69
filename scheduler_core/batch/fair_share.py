"""A round of Volcano's jobs. The queue furthest below its share goes next, and in it the smallest job."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from typing import NamedTuple

from scheduler_core.batch.job import Job, task_of
from scheduler_core.batch.placing import Placer
from scheduler_core.batch.ruling import Ruling, Seat, refusal
from scheduler_core.batch.shares import Shares, dominant_share
from scheduler_core.batch.tiers import UnknownLevelError
from scheduler_core.batch.trial import Allowance, Trial, likeness
from scheduler_core.batch.victims import Unit, add_victims, fewest, least_valued_first, pods_in
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.objects.membership import JobId, is_protected, is_volcanos
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.batch import Coscheduling, FairShare
from scheduler_core.state.jobs import Demand, demand_of

_WAKERS = frozenset([FairShare.name, Coscheduling.name])


def volcano_jobs(placer: Placer) -> list[Job]:
    return [placer.job(each) for each in placer.state.jobs if each.active and is_volcanos(each.active[0])]


class _Turn(NamedTuple):
    rank: tuple[object, ...]
    id: JobId
    job: Job


class FairShareRound:
    def __init__(self, placer: Placer, ready: set[JobId], mode: str) -> None:
        self._placer = placer
        self._mode = mode
        self._ready = ready
        jobs = volcano_jobs(placer)
        self._shares = Shares(placer.state, jobs, mode)
        self._running = {job.id: job for job in jobs if job.members.placed}
        self._leaving = _terminating(placer)
        self._in_vain: set[object] = set()
        """The kinds of job that have found no victims since anything last changed."""
        self._lines: dict[str, list[_Turn]] = {}
        for job in jobs:
            if job.pending:
                self._line_up(job)

    def run(self) -> Iterator[Ruling]:
        for queue in sorted(self._lines):
            if objection := self._shares.objection(queue):
                yield from self._dismiss(queue, objection)
        while self._lines:
            queue = min(self._lines, key=lambda name: (self._shares.rank(name), name))
            job = heappop(self._lines[queue]).job
            yield from self._take_turn(queue, job) if job.id in self._ready else self._hold_up(queue, job)
            if not self._lines.get(queue):
                self._lines.pop(queue, None)

    def _line_up(self, job: Job) -> None:
        heappush(self._lines.setdefault(job.terms.volcano_queue, []), _Turn(self._rank(job), job.id, job))

    def _rank(self, job: Job) -> tuple[object, ...]:
        """Priority, then gangs that are not yet whole, then dominant resource fairness, then age."""
        share = (
            0.0
            if self._is_fifo(job.terms.volcano_queue)
            else dominant_share(job.members.held, self._shares.total)
        )
        return -job.terms.priority, not job.short, share, job.seniority

    def _is_fifo(self, queue: str) -> bool:
        share = self._shares.by_name.get(queue)
        return share is not None and share.queue.spec.dequeue_strategy == "fifo"

    def _take_turn(self, queue: str, job: Job) -> Iterator[Ruling]:
        # Another job's turn may have evicted some of its pods.
        job, waiting = self._placer.after(job, job.pending, Ruling([]))
        if not waiting:
            return
        yield (ruling := self._decide(queue, job))
        after, waiting = self._placer.after(job, job.pending, ruling)
        if ruling.victims:
            jobs = volcano_jobs(self._placer)
            self._shares = Shares(self._placer.state, jobs, self._mode)
            self._running = {each.id: each for each in jobs if each.members.placed}
            self._leaving = _terminating(self._placer)
        else:
            self._shares.book(queue, job.members.held, -1)
            self._shares.book(queue, after.members.held, 1)
        if ruling.seated:
            self._running[job.id] = after
        if ruling.seated or after.members.held != job.members.held:
            self._in_vain.clear()
        if waiting:
            self._line_up(after)
        if not ruling.seated:
            yield from self._hold_up(queue, job)

    def _hold_up(self, queue: str, head: Job) -> Iterator[Ruling]:
        if head.short and self._is_fifo(queue):
            yield from self._dismiss(
                queue, f"Queue {queue} is first in, first out, and {head.terms.name} is ahead"
            )

    def _dismiss(self, queue: str, message: str) -> Iterator[Ruling]:
        for _, _, job in sorted(self._lines.pop(queue)):
            if job.id in self._ready:
                yield refusal(job.pending, FairShare.name, job.terms.missing or message)

    def _decide(self, queue: str, job: Job) -> Ruling:
        placer, waiting = self._placer, job.pending
        ask = placer.ask(job, waiting)
        own = demand_of(pod for pod in ask.pods if pod.status.nominated_node_name)
        wanted = demand_of(ask.pods[: ask.count])
        entitled = self._shares.entitled(queue, wanted - own) or not wanted - own
        allowance = self._shares.allowance(queue, own)
        ruling = placer.step(job, waiting, allowance, preempt=False)
        if ruling.seated or job.obstacle() or placer.awaits_victims(ask.pods):
            return ruling
        kind = _kind_of(job)
        try:
            evicting = None if kind in self._in_vain else self._evict_jobs(queue, job, own, wanted, entitled)
        except UnknownLevelError:
            return ruling
        self._in_vain.add(kind)
        # Within its share, a job's priority counts against pods that are not Volcano's too.
        ruling = evicting or (placer.step(job, waiting, allowance) if entitled else ruling)
        for seat in ruling.seats:
            seat.rejected_by |= {FairShare.name}
        return ruling

    def _evict_jobs(self, queue: str, job: Job, own: Demand, wanted: Demand, entitled: bool) -> Ruling | None:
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
        options = [
            (
                list(self._borrowed(queue, others, wanted, wanted - own)) if entitled else [],
                TieBreakRule(
                    "FairShareReclaim", f"Queue {queue} takes back its share from queues that are over theirs"
                ),
            ),
            (
                [unit for each in lesser for unit in _units(each)],
                TieBreakRule("QueuePriority", f"it outranks other jobs in Queue {queue}"),
            ),
        ]
        if self._leaving and (trial := self._try_without(queue, job, own, ())).succeeded:
            message = f"{job.terms.name} waits for terminating pods to leave its nodes"
            return Ruling(
                [
                    Seat(each.pod, message=message, nomination=each.node, rejected_by=_WAKERS)
                    for each in trial.seats
                ]
            )
        for units, rule in options:
            if chosen := fewest(units, lambda some: self._try_without(queue, job, own, some).succeeded):
                # The job would be reclaimed at once, and its victims would win their room back for it.
                if self._shares.provokes(queue, wanted - own - demand_of(pods_in(chosen))) and not entitled:
                    continue
                ruling = self._placer.ruling(job, self._try_without(queue, job, own, chosen))
                return add_victims(self._placer.state, ruling, job, pods_in(chosen), rule)
        return None

    def _try_without(self, queue: str, job: Job, own: Demand, units: Sequence[Unit]) -> Trial:
        pods = [pod.nominated_to("") for pod in job.pending]
        ask = replace(self._placer.ask(job, pods), allowance=self._allowance_without(queue, own, units))
        return self._placer.attempt(job, ask, without=[*pods_in(units), *self._leaving])

    def _allowance_without(self, queue: str, own: Demand, units: Sequence[Unit]) -> Allowance:
        freed: dict[str, Demand] = {}
        for name in {unit.job.terms.volcano_queue for unit in units}:
            freed[name] = demand_of(pods_in([unit for unit in units if unit.job.terms.volcano_queue == name]))
            self._shares.book(name, freed[name], -1)
        allowance = self._shares.allowance(queue, own)
        for name, demand in freed.items():
            self._shares.book(name, demand, 1)
        return allowance

    def _borrowed(self, queue: str, jobs: Sequence[Job], wanted: Demand, more: Demand) -> Iterator[Unit]:
        """What other queues hold beyond their share, the nearest relatives' first."""
        shares = self._shares
        family = list(shares.by_name[queue].lineage())
        given_up: dict[str, Demand] = {}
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
                if not all(
                    shares.owes(
                        replace(each, held=each.held - given_up.get(each.name, Counter())),
                        useful,
                        queue,
                        more,
                    )
                    for each in branch
                ):
                    break
                gone.update(pod.key for pod in unit.pods)
                for each in branch:
                    given_up[each.name] = given_up.get(each.name, Counter()) + holds
                yield unit


def _terminating(placer: Placer) -> list[Pod]:
    """Earlier victims. Their room is as good as free, and must not be won a second time."""
    return [pod for members in placer.state.jobs for pod in members.pods if pod.terminating]


def _kind_of(job: Job) -> object:
    """Equal for jobs that would find the same victims. One that has started is like no other."""
    terms = job.terms
    pods = tuple((likeness(pod), task_of(pod), pod.spec.preemption_policy) for pod in job.pending)
    needs = job.short, tuple(job.tasks_short.items()), terms.topology
    return terms.volcano_queue, terms.priority, needs, pods, job.id if job.members.done else job.id.namespace


def _units(job: Job) -> Iterator[Unit]:
    """Its pods beyond the minimum one by one, the last first; then the gang as a whole."""
    placed = job.members.placed
    if any(is_protected(pod) for pod in placed):
        return
    spare = (
        len(placed)
        if job.terms.minimum <= 1
        else 0
        if job.terms.task_minimums
        else job.members.done - job.terms.minimum
    )
    yield from (Unit(job, [pod]) for pod in placed[::-1][: max(spare, 0)])
    if spare < len(placed):
        yield Unit(job, placed)
