"""The gangs and queues of a cluster as they stand, for people. Amounts are millicores and whole units."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kueue import ClusterQueue
from scheduler_core.objects.membership import admission_of, local_queue_of
from scheduler_core.objects.volcano import VolcanoQueue
from scheduler_core.plugins.batch.fair_share import FairShare, volcano_jobs
from scheduler_core.plugins.batch.job import BatchJob, JobReader
from scheduler_core.plugins.batch.ledger import FlavorFit, QuotaLedger
from scheduler_core.plugins.batch.quota import QuotaLines
from scheduler_core.plugins.batch.shares import QueueShare, QueueShares, dominant_share
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import Demand
from scheduler_core.state.pod_info import PODS

GangState = Literal["waiting", "running", "finished"]
GANG_STATES: tuple[GangState, ...] = get_args(GangState)


class GangStatus(Struct):
    """A gang, and how far it is from its minimum."""

    name: str
    """With its kind: "PodGroup ml/train"."""
    namespace: str
    dialect: str
    state: GangState
    minimum: int
    started: int
    """Members that have a node or have succeeded."""
    pending: int
    priority: int
    queue: str
    topology: str
    """In words: "required: example.com/rack". Empty if it asks for none."""
    pods: list[str]
    nodes: list[str]
    obstacle: str
    """What it lacks before nodes are even looked for. Otherwise its pods' messages say why it waits."""
    message: str
    """Why it waits: its obstacle, or else what the scheduler last said of its first pending pod."""


class ResourceShare(Struct):
    """What a Volcano queue holds, asks for and deserves of one resource."""

    resource: str
    allocated: int
    demand: Annotated[int, Meta(description="What its running and pending pods request.")]
    deserved: int
    guarantee: int
    ceiling: int


class QueuedJob(Struct):
    """A job in a Volcano queue."""

    name: str
    priority: int
    pending: int
    dominant_share: float


class FairQueue(Struct):
    """A Volcano queue, with its shares and its jobs."""

    name: str
    parent: str
    weight: int
    reclaimable: bool
    mode: Annotated[Literal["proportion", "capacity"], Meta(description="proportion or capacity.")]
    obstacle: Annotated[str, Meta(description="Why it takes no jobs, if it takes none.")]
    resources: list[ResourceShare]
    jobs: list[QueuedJob]


class QuotaLine(Struct):
    """A Kueue quota for one resource in one flavor, and its use."""

    flavor: str
    resource: str
    nominal: int
    used: int
    borrowed: int
    available: Annotated[int, Meta(description="With what it could still borrow.")]
    borrowing_limit: int | None
    lending_limit: int | None


class WaitingJob(Struct):
    """A job that Kueue has not admitted, and why."""

    name: str
    position: int | None
    """From 1. None for a job that cannot join the line."""
    priority: int
    pods: int
    first_pod: str
    reason: str


class QuotaQueue(Struct):
    """A Kueue ClusterQueue, with its quotas and the jobs that wait for them."""

    name: str
    cohort: str
    strategy: str
    admitted_jobs: int
    lines: list[QuotaLine]
    waiting: list[WaitingJob]


class BatchStatus(Struct):
    """All of a cluster's gangs and queues, each in order of name."""

    gangs: list[GangStatus]
    fair_queues: list[FairQueue]
    quota_queues: list[QuotaQueue]
    unqueued: list[WaitingJob]
    """Jobs whose LocalQueue or ClusterQueue does not exist."""


def batch_status(state: ClusterState, scheduler: Scheduler) -> BatchStatus:
    reader = JobReader(state, scheduler)
    admissions = QuotaLines(reader)
    gangs = [_gang(job) for job in map(reader.job, state.jobs) if _is_gang(job)]
    gangs.sort(key=lambda gang: (gang.name, gang.dialect))
    excluded = grouped(
        (admissions.queue_of(job).name, _waiting(job, None, why)) for job, why in admissions.excluded
    )
    fair_queues, quota_queues = list(_fair_queues(reader)), list(_quota_queues(admissions, excluded))
    return BatchStatus(gangs, fair_queues, quota_queues, excluded.get("", []))


def _is_gang(job: BatchJob) -> bool:
    return job.terms.minimum > 1 or bool(job.terms.topology or job.terms.missing)


def _gang(job: BatchJob) -> GangStatus:
    members, terms, wish = job.members, job.terms, job.terms.topology
    waits = bool(members.pending) and job.short > 0
    obstacle = job.obstacle() if waits else ""
    topology = f"{'required' if wish.required else 'preferred'}: {wish.level or 'any tier'}" if wish else ""
    return GangStatus(
        name=terms.name,
        namespace=job.id.namespace,
        dialect=job.id.dialect,
        state="waiting" if waits else "running" if members.active else "finished",
        minimum=terms.minimum,
        started=members.done,
        pending=len(members.pending),
        priority=terms.priority,
        queue=terms.volcano_queue or local_queue_of(members.pods[0]),
        topology=topology,
        pods=[pod.key for pod in members.pods],
        nodes=sorted({pod.spec.node_name for pod in members.placed}),
        obstacle=obstacle,
        message=obstacle,
    )


def _fair_queues(reader: JobReader) -> Iterator[FairQueue]:
    plugin, jobs = reader.scheduler.first_profile.plugins.get(FairShare.name), volcano_jobs(reader)
    if plugin is None or not (jobs or reader.state.catalog.count(VolcanoQueue)):
        return
    shares = QueueShares(reader.state, jobs, plugin.args.mode)
    for name, share in sorted(shares.by_name.items()):
        own = [job for job in jobs if job.terms.volcano_queue == name]
        if share is shares.root or not (own or reader.state.get(VolcanoQueue, name)):
            continue
        spec, guarantee = share.queue.spec, share.guarantee
        resources = [
            ResourceShare(
                each,
                share.held[each],
                share.demand[each],
                share.deserved[each],
                guarantee[each],
                share.ceiling[each],
            )
            for each in sorted(shares.total)
            if each != PODS and (share.demand[each] or share.deserved[each] or each in spec.capability)
        ]
        resources += _device_shares(shares, share)
        listed = [_queued(job, shares) for job in own]
        obstacle = "" if share.children else shares.objection(name)
        mode: Literal["proportion", "capacity"] = "capacity" if shares.lends else "proportion"
        yield FairQueue(name, spec.parent, spec.weight, spec.reclaimable, mode, obstacle, resources, listed)


def _device_shares(shares: QueueShares, share: QueueShare) -> Iterator[ResourceShare]:
    """The queue's limits on devices. It deserves none in particular."""
    capability = shares.device_capability(share)
    if capability:
        held = sum(shares.claims_held(share).values(), Demand())
        demand = sum(shares.claims_wanted(share).values(), Demand())
        for name, most in sorted(capability.items()):
            yield ResourceShare(name, held[name], demand[name], 0, 0, most)


def _queued(job: BatchJob, shares: QueueShares) -> QueuedJob:
    share = dominant_share(job.members.held, shares.total)
    return QueuedJob(job.terms.name, job.terms.priority, len(job.pending), share)


def _quota_queues(admissions: QuotaLines, excluded: dict[str, list[WaitingJob]]) -> Iterator[QuotaQueue]:
    ledger = admissions.ledger()
    holders = [
        admissions.queue_of(job).name
        for job in admissions.jobs()
        if any(pod.spec.node_name or admission_of(pod) for pod in job.members.active)
    ]
    for queue in admissions.state.catalog.all(ClusterQueue):
        holder, used = ledger.queues[queue.name], ledger.usage[queue.name]
        lines = [
            QuotaLine(
                *line,
                limits.nominal,
                used[line],
                max(used[line] - limits.nominal, 0),
                max(ledger.available(holder, line), 0),
                limits.borrowing,
                limits.lending,
            )
            for line, limits in holder.limits.items()
        ]
        waiting = [*_line(admissions, ledger, queue), *excluded.get(queue.name, ())]
        yield QuotaQueue(
            queue.name, queue.parent, queue.spec.queueing_strategy, holders.count(queue.name), lines, waiting
        )


def _line(admissions: QuotaLines, ledger: QuotaLedger, queue: ClusterQueue) -> Iterator[WaitingJob]:
    line = admissions.lines.get(queue.name, [])
    for position, job in enumerate(line, 1):
        assignment = admissions.assign(job, ledger)
        if position > 1 and queue.spec.queueing_strategy == "StrictFIFO":
            reason = f"{line[0].terms.name} is ahead of it, and the queue is StrictFIFO"
        elif assignment.fit >= FlavorFit.BY_PREEMPTING:
            reason = "; ".join(dict.fromkeys(assignment.reasons))
        else:
            reason = "its quota suffices; it waits for nodes"
        yield _waiting(job, position, reason)


def _waiting(job: BatchJob, position: int | None, reason: str) -> WaitingJob:
    return WaitingJob(
        job.terms.name, position, job.terms.priority, len(job.pending), job.pending[0].key, reason
    )
