"""Which admitted jobs make way for one that does not fit its ClusterQueue, by that queue's policy."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial

from scheduler_core.objects.kueue import QueuePreemption
from scheduler_core.objects.membership import JobId
from scheduler_core.plugins.batch.job import BatchJob
from scheduler_core.plugins.batch.ledger import QuotaLedger, QuotaNode, Usage
from scheduler_core.plugins.batch.victims import EvictionUnit, fewest
from scheduler_core.state.jobs import QuotaCharge, charges_of


class QuotaPreemption:
    """Finds the admitted jobs to evict, so that one job fits its quota."""

    def __init__(
        self, ledger: QuotaLedger, queue: QuotaNode, policy: QueuePreemption, job: BatchJob, wanted: Usage
    ) -> None:
        self._ledger = ledger
        self._queue = queue
        self._policy = policy
        self._job = job
        self._wanted = wanted
        self._scarce = {line for line, amount in wanted.items() if amount > ledger.available(queue, line)}
        self._charges: dict[JobId, Counter[QuotaCharge]] = {}

    def victims(self, admitted: Iterable[tuple[str, BatchJob]]) -> list[EvictionUnit] | None:
        """`admitted` has every other job that holds quota, with its ClusterQueue, the least valued first."""
        root = list(self._queue.lineage())[-1]
        own, borrowers = [], []
        for name, job in admitted:
            holder = self._ledger.queues[name]
            if holder is self._queue and self._outranks_within_queue(job) and (unit := self._unit(job)):
                own.append(unit)
            elif holder is not self._queue and root in holder.lineage() and self._may_reclaim(job):
                borrowers += [(holder, unit)] if (unit := self._unit(job)) else []
        attempts = [(own, True)]
        if self._policy.borrow_within_cohort.policy != "Never":
            cheap = [each for each in borrowers if self._may_borrow_from(each[1].job)]
            attempts.insert(0, (self._while_borrowing(cheap) + own, True))
        attempts.insert(0, (self._while_borrowing(borrowers) + own, False))
        for units, may_borrow in attempts:
            if chosen := fewest(units, partial(self._suffices, may_borrow=may_borrow)):
                return chosen
        return None

    def _unit(self, job: BatchJob) -> EvictionUnit | None:
        """The job's admitted pods, if they use any of the quota that is short."""
        charged = [(pod, charges) for pod in job.members.active if (charges := charges_of(pod))]
        unit, total = (
            EvictionUnit(job, [pod for pod, _ in charged]),
            sum((each for _, each in charged), Counter[QuotaCharge]()),
        )
        self._charges[job.id] = total
        lines = {found[1] for charge in total if (found := self._ledger.line_of(charge))}
        return None if lines.isdisjoint(self._scarce) else unit

    def _outranks_within_queue(self, other: BatchJob) -> bool:
        mine, theirs, policy = (
            self._job.terms.priority,
            other.terms.priority,
            self._policy.within_cluster_queue,
        )
        newer = (
            policy == "LowerOrNewerEqualPriority"
            and theirs == mine
            and other.seniority[0] > self._job.seniority[0]
        )
        return newer or (policy != "Never" and theirs < mine)

    def _may_reclaim(self, other: BatchJob) -> bool:
        policy = self._policy.reclaim_within_cohort
        return policy == "Any" or (
            policy == "LowerPriority" and other.terms.priority < self._job.terms.priority
        )

    def _may_borrow_from(self, other: BatchJob) -> bool:
        threshold, priority = self._policy.borrow_within_cohort.max_priority_threshold, other.terms.priority
        return priority < self._job.terms.priority and (threshold is None or priority <= threshold)

    def _while_borrowing(self, candidates: Sequence[tuple[QuotaNode, EvictionUnit]]) -> list[EvictionUnit]:
        """Those that go before their queue, or a cohort between it and ours, is back within its quota."""
        ours, taken, nothing_more = set(self._queue.lineage()), [], dict.fromkeys(self._scarce, 0)
        for holder, unit in candidates:
            if all(self._ledger.borrows(each, nothing_more) for each in holder.lineage() if each not in ours):
                taken.append(unit)
                self._book([unit], -1)
        self._book(taken, 1)
        return taken

    def _suffices(self, units: Sequence[EvictionUnit], may_borrow: bool) -> bool:
        self._book(units, -1)
        scarce = {line: self._wanted[line] for line in self._scarce}
        enough = self._ledger.fits(self._queue, self._wanted) and (
            may_borrow or not self._ledger.borrows(self._queue, scarce)
        )
        self._book(units, 1)
        return enough

    def _book(self, units: Sequence[EvictionUnit], sign: int) -> None:
        for unit in units:
            self._ledger.book(self._charges[unit.job.id], sign)
