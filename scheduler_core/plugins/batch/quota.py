"""Quota: Kueue's queues. Each job is admitted to its quota as a whole, and only then scheduled."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar, NamedTuple

from msgspec import structs

from scheduler_core.framework import causes
from scheduler_core.framework.groups import GroupCycle, GroupDecision
from scheduler_core.framework.plugin import Args
from scheduler_core.framework.report import TieBreakRule
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.kueue import ClusterQueue, LocalQueue, ResourceFlavor
from scheduler_core.objects.membership import KUEUE_EVICTED, JobId, admission_of, job_of, local_queue_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Selector
from scheduler_core.plugins.batch.coscheduling import GangScheduler, QueuePlugin
from scheduler_core.plugins.batch.devices import DeviceClassMapping, KueueDevices
from scheduler_core.plugins.batch.domains import UnknownLevelError
from scheduler_core.plugins.batch.job import BatchJob, JobReader
from scheduler_core.plugins.batch.ledger import (
    FlavorAssigner,
    FlavorAssignment,
    FlavorFit,
    QuotaLedger,
    QuotaNode,
    Usage,
)
from scheduler_core.plugins.batch.victims import (
    EvictionUnit,
    add_victims,
    fewest,
    least_valued_first,
    outranks,
    pods_in,
    use_of,
)
from scheduler_core.state.jobs import JobPods, QuotaCharge, charges_of, holds_quota


class QuotaArgs(Args):
    """What Quota needs of Kueue's own configuration, which no object of a cluster shows."""

    ignores_unknown_fields: ClassVar[bool] = True

    device_class_mappings: tuple[DeviceClassMapping, ...] = ()

    def __post_init__(self) -> None:
        names = Counter(name for each in self.device_class_mappings for name in each.device_class_names)
        if twice := [name for name, times in names.items() if times > 1]:
            raise ValueError(f"deviceClassMappings: DeviceClass {twice[0][:253]} is mapped twice")


class Quota(QueuePlugin):
    """Admits the jobs in Kueue's queues to their quota, and schedules them."""

    name = "Quota"
    args_type = QuotaArgs
    args: QuotaArgs
    awaits = "a job in its cohort ends or is admitted, or a queue or flavor is created or changed"

    def group_key(self, pod: Pod) -> bool | None:
        return True if local_queue_of(pod) and job_of(pod) else None

    def schedule_group(self, group: GroupCycle) -> Iterator[GroupDecision]:
        return AdmissionRound(GangScheduler(group)).run()


def kueue_devices(catalog: Catalog, scheduler: Scheduler) -> KueueDevices:
    """A cluster has one Kueue, so the mappings of any profile hold for all."""
    plugins = (each.plugins.get(Quota.name) for each in scheduler.profiles.values())
    return KueueDevices(
        catalog,
        [one for each in plugins if isinstance(each, Quota) for one in each.args.device_class_mappings],
    )


class QuotaLines:
    """The jobs that name a LocalQueue, sorted into their ClusterQueues' lines."""

    def __init__(self, reader: JobReader) -> None:
        self._reader = reader
        self.state = reader.state
        self._charged = self.state.jobs.charged
        self.devices = kueue_devices(self.state.catalog, reader.scheduler)
        self._job_charges: dict[JobPods, Counter[QuotaCharge]] = {}
        self._ledger: QuotaLedger | None = None
        self._holders: list[tuple[str, BatchJob]] | None = None
        self.admitted: list[BatchJob] = []
        """Those with pods that are admitted and still have no node."""
        self.excluded: list[tuple[BatchJob, str]] = []
        """Those that are in no line, and why."""
        self.lines: dict[str, list[BatchJob]] = {}
        for job in self.jobs():
            scheduled = [pod for pod in job.pending if admission_of(pod)]
            waiting = replace(job, pending=[pod for pod in job.pending if not admission_of(pod)])
            if len(scheduled) >= max(job.short, 1):
                self.admitted.append(replace(job, pending=scheduled))
            else:
                waiting = job
            if waiting.pending and (objection := self._objection(waiting)):
                self.excluded.append((waiting, objection))
            elif waiting.pending:
                self.lines.setdefault(self.queue_of(job).name, []).append(waiting)
        for line in self.lines.values():
            line.sort(key=lambda job: (not job.under_way, -job.terms.priority, job.seniority))

    def jobs(self) -> Iterator[BatchJob]:
        return (
            self._reader.job(each)
            for each in self.state.jobs
            if each.active and local_queue_of(each.active[0])
        )

    def queue_of(self, job: BatchJob) -> ClusterQueue:
        """An empty one, with no name, if there is none."""
        local = self.state.get(LocalQueue, _local_key(job)) or LocalQueue()
        return self.state.get(ClusterQueue, local.spec.cluster_queue) or ClusterQueue()

    def ledger(self) -> QuotaLedger:
        if self._ledger is None or self._charged is not self.state.jobs.charged:
            self._charged = self.state.jobs.charged
            charged = self._charged_with_devices() if self.devices.by_class else self._charged
            self._ledger, self._holders = QuotaLedger(self.state.catalog, charged), None
        return self._ledger

    def charges_of(self, members: JobPods) -> Counter[QuotaCharge]:
        """What a job's admitted pods use of its quota."""
        if members not in self._job_charges:
            total = self._job_charges[members] = Counter()
            for pod in filter(holds_quota, members.active):
                total.update(charges_of(pod, self.devices.demand_of([pod])))
        return self._job_charges[members]

    def _charged_with_devices(self) -> Counter[QuotaCharge]:
        """The state's own totals know only of requests."""
        total: Counter[QuotaCharge] = Counter()
        for members in self.state.jobs:
            total.update(self.charges_of(members))
        return total

    def holders(self) -> list[tuple[str, BatchJob]]:
        """The jobs that hold quota, with their ClusterQueues' names, the least valued first."""
        self.ledger()
        if self._holders is None:
            holding = (each for each in self.state.jobs if any(map(holds_quota, each.active)))
            jobs = sorted(map(self._reader.job, holding), key=least_valued_first)
            self._holders = [(name, job) for job in jobs if (name := self.queue_of(job).name)]
        return self._holders

    def assign(self, job: BatchJob, ledger: QuotaLedger, passed_over: Iterable[str] = ()) -> FlavorAssignment:
        fresh = [pod for pod in job.pending if not admission_of(pod)]
        queue, barred = self.queue_of(job), set(passed_over)
        # All of a Job's pods run in the flavors that it was admitted to.
        if job.id.dialect == "controller" and (
            admission := next(filter(None, map(admission_of, job.members.placed)), None)
        ):
            offered = {each.name for group in queue.spec.resource_groups for each in group.flavors}
            taken = set(admission.flavors.values())
            barred |= offered - taken if taken <= offered else set()
        return FlavorAssigner(ledger, queue, barred, self.devices).assign(fresh)

    def _objection(self, job: BatchJob) -> str:
        key, queue = _local_key(job), self.queue_of(job)
        local = self.state.get(LocalQueue, key)
        if local is None:
            return f"LocalQueue {key} does not exist"
        if not queue.name:
            return f"LocalQueue {key} points to ClusterQueue {local.spec.cluster_queue}, which does not exist"
        for each in (local, queue):
            if each.spec.stop_policy != "None":
                return f"{each.kind} {each.key} is stopped"
        if not Selector.of(queue.spec.namespace_selector).matches(
            self.state.namespace_labels(job.id.namespace)
        ):
            return (
                f"ClusterQueue {queue.name}'s namespaceSelector does not select namespace {job.id.namespace}"
            )
        for flavor in (each.name for group in queue.spec.resource_groups for each in group.flavors):
            if self.state.get(ResourceFlavor, flavor) is None:
                return f"ClusterQueue {queue.name} is inactive, as ResourceFlavor {flavor} does not exist"
        if any(each.in_cycle for each in self.ledger().queues[queue.name].lineage()):
            return f"ClusterQueue {queue.name} is inactive, as its cohorts form a cycle"
        return self.devices.objection(job.pending) or job.obstacle()


def _local_key(job: BatchJob) -> str:
    return f"{job.id.namespace}/{local_queue_of(job.members.active[0])}"


class NotAdmitted(NamedTuple):
    """Why a job stays in its line."""

    why: str
    cause: str = causes.NOT_ADMITTED


class AdmissionRound:
    """One pass over Kueue's ClusterQueues, in which each ready job is admitted or told why not."""

    def __init__(self, gangs: GangScheduler) -> None:
        self._gangs = gangs
        self._admissions = QuotaLines(gangs)
        self._lines = {name: deque(line) for name, line in self._admissions.lines.items()}
        self._left_waiting: dict[str, list[BatchJob]] = {name: [] for name in self._lines}
        self._borrows: dict[JobId, tuple[QuotaLedger, bool]] = {}

    def run(self) -> Iterator[GroupDecision]:
        admissions = self._admissions
        for job in sorted(admissions.admitted, key=lambda job: (-job.terms.priority, job.seniority)):
            if job.id in self._gangs.ready:
                yield from self._gangs.place_job(job)
        for job, objection in admissions.excluded:
            if job.id in self._gangs.ready:
                cause = causes.GANG_INCOMPLETE if objection == job.obstacle() else causes.QUEUE_UNUSABLE
                yield GroupDecision.refusal(job.pending, Quota.name, objection, cause)
        while heads := [name for name, line in self._lines.items() if line]:
            ledger = admissions.ledger()
            name = heads[0]
            if len(heads) > 1:
                name = min(heads, key=lambda each: self._rank(self._lines[each][0], ledger))
            yield from self._take_turn(name, self._lines[name].popleft(), ledger)

    def _rank(self, job: BatchJob, ledger: QuotaLedger) -> tuple[object, ...]:
        """A job within its own queue's quota goes before one that would borrow."""
        holder = ledger.queues[self._admissions.queue_of(job).name]
        known = self._borrows.get(job.id)
        if known is None or known[0] is not ledger:
            usage = self._admissions.assign(job, ledger).usage
            known = self._borrows[job.id] = ledger, ledger.borrows(holder, usage)
        return not job.under_way, known[1], -job.terms.priority, job.seniority

    def _take_turn(self, name: str, job: BatchJob, ledger: QuotaLedger) -> Iterator[GroupDecision]:
        queue, ahead = self._admissions.queue_of(job), self._left_waiting[name]
        if job.id not in self._gangs.ready:
            ahead.append(job)
            return
        if ahead and queue.spec.queueing_strategy == "StrictFIFO":
            why = f"{ahead[0].terms.name} is ahead of it, and the queue is StrictFIFO"
            result: GroupDecision | NotAdmitted = NotAdmitted(why, causes.BEHIND_IN_LINE)
        else:
            result = self._admit(job, queue, ledger)
        if isinstance(result, NotAdmitted):
            ahead.append(job)
            message = f"{job.terms.name} waits at position {len(ahead)} in ClusterQueue {name}: {result.why}"
            yield GroupDecision.refusal(job.pending, Quota.name, message, result.cause)
            return
        yield result
        yield from self._gangs.place_job(self._gangs.after(job, job.pending, result)[0])

    def _admit(self, job: BatchJob, queue: ClusterQueue, ledger: QuotaLedger) -> GroupDecision | NotAdmitted:
        """A gang takes quota only where it can start, so full nodes send it on to the next flavor."""
        passed_over: set[str] = set()
        no_nodes: NotAdmitted | None = None
        while True:
            assignment = self._admissions.assign(job, ledger, passed_over)
            has_quota = assignment.fit is not FlavorFit.NOT_AT_ALL
            result = self._try(job, queue, ledger, assignment) if has_quota else None
            if result is not None and (result.placed or not result.placements):
                result.updates = [*assignment.pods, *result.updates]
                return result
            if result and not no_nodes:
                first = result.placements[0]
                no_nodes = NotAdmitted(f"its quota suffices, but {first.message}", first.cause)
            if not has_quota or not assignment.choices:
                return no_nodes or NotAdmitted(
                    "; ".join(dict.fromkeys(self._admissions.assign(job, ledger).reasons))
                )
            passed_over.add(assignment.choices[-1])

    def _try(
        self, job: BatchJob, queue: ClusterQueue, ledger: QuotaLedger, assignment: FlavorAssignment
    ) -> GroupDecision | None:
        """None if there is no quota. A decision without placements admits, and leaves nodes for later."""
        by_key = {pod.key: pod for pod in assignment.pods}
        job = replace(job, pending=[by_key.get(pod.key, pod) for pod in job.pending])
        flavors = (self._gangs.state.get(ResourceFlavor, line.flavor) for line in assignment.usage)
        if any(flavor and flavor.spec.topology_name for flavor in flavors):
            # To a flavor with a topology, Kueue admits a job only if all of it finds nodes.
            job = replace(job, terms=structs.replace(job.terms, minimum=job.members.done + len(job.pending)))
        if assignment.fit is FlavorFit.BY_PREEMPTING:
            return self._preempt(job, queue, ledger, assignment)
        return (
            self._gangs.step(job, job.pending) if job.short > 1 or job.terms.topology else GroupDecision([])
        )

    def _preempt(
        self, job: BatchJob, queue: ClusterQueue, ledger: QuotaLedger, assignment: FlavorAssignment
    ) -> GroupDecision | None:
        admissions, gangs = self._admissions, self._gangs
        others = [(name, each) for name, each in admissions.holders() if each.id != job.id]
        units = QuotaPreemption(admissions, job, assignment.usage).victims(others)
        if units is None:
            return None
        victims = pods_in(units)
        try:
            trial = gangs.attempt(job, gangs.request(job, job.pending), without=victims)
        except UnknownLevelError as error:
            return GroupDecision.refusal(
                job.pending, Quota.name, f"{job.terms.name} {error}", causes.GANG_TOPOLOGY
            )
        if not trial.succeeded:
            why = trial.failure.message if trial.failure else "no domain holds it"
            message = f"only by evicting jobs, and even then it finds no nodes: {why}"
            cause = trial.failure.cause if trial.failure else causes.GANG_NO_ROOM
            return GroupDecision.refusal(job.pending, Quota.name, message, cause)
        if borrowers := [
            name for unit in units if (name := admissions.queue_of(unit.job).name) != queue.name
        ]:
            rule = _reclaim_rule(ledger, queue.name, borrowers[0], assignment.usage)
        else:
            rule = outranks(job, units, f"ClusterQueue {queue.name}")
        decision = add_victims(gangs.state, gangs.decision(job, trial), job, victims, rule)
        decision.updates = list(map(_marked_as_evicted, victims))
        for placement in decision.placements:
            placement.rejected_by |= {Quota.name}
        return decision


def _reclaim_rule(ledger: QuotaLedger, queue: str, borrower: str, wanted: Usage) -> TieBreakRule:
    """It compares the two queues in the quota of which the borrower has most beyond its own."""
    usage, queues = ledger.usage, ledger.queues
    line = max(wanted, key=lambda each: usage[borrower][each] / max(queues[borrower].nominal(each), 1))
    return TieBreakRule(
        "QuotaReclaim",
        f"ClusterQueue {queue} takes back quota that its cohort borrowed",
        f"{line.resource} used of nominal quota in {line.flavor}",
        [
            use_of(name, line.resource, usage[name][line], queues[name].nominal(line))
            for name in (queue, borrower)
        ],
    )


class QuotaPreemption:
    """Finds the admitted jobs to evict, so that one job fits its quota."""

    def __init__(self, admissions: QuotaLines, job: BatchJob, wanted: Usage) -> None:
        queue = admissions.queue_of(job)
        self._charges_of = admissions.charges_of
        self._ledger = ledger = admissions.ledger()
        self._queue = holder = ledger.queues[queue.name]
        self._policy = queue.spec.preemption
        self._job = job
        self._wanted = wanted
        self._scarce = {line for line, amount in wanted.items() if amount > ledger.available(holder, line)}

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
        charges = self._charges_of(job.members)
        lines = {found[1] for charge in charges if (found := self._ledger.line_of(charge))}
        pods = list(filter(holds_quota, job.members.active))
        return None if lines.isdisjoint(self._scarce) else EvictionUnit(job, pods)

    def _outranks_within_queue(self, other: BatchJob) -> bool:
        job, policy = self._job, self._policy.within_cluster_queue
        if other.terms.priority == job.terms.priority:
            return policy == "LowerOrNewerEqualPriority" and other.seniority[0] > job.seniority[0]
        return policy != "Never" and other.terms.priority < job.terms.priority

    def _may_reclaim(self, other: BatchJob) -> bool:
        policy = self._policy.reclaim_within_cohort
        return policy == "Any" or (
            policy == "LowerPriority" and other.terms.priority < self._job.terms.priority
        )

    def _may_borrow_from(self, other: BatchJob) -> bool:
        threshold, priority = self._policy.borrow_within_cohort.max_priority_threshold, other.terms.priority
        return priority < self._job.terms.priority and (threshold is None or priority <= threshold)

    def _while_borrowing(self, candidates: Sequence[tuple[QuotaNode, EvictionUnit]]) -> list[EvictionUnit]:
        """The candidates that may be evicted: each only while its queue and cohorts still borrow."""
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
            self._ledger.book(self._charges_of(unit.job.members), sign)


def _marked_as_evicted(pod: Pod) -> Pod:
    status = structs.replace(pod.status, conditions=(*pod.status.conditions, KUEUE_EVICTED))
    return Pod(pod.metadata, pod.spec, status)
