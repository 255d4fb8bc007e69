"""Gangs, Volcano's queues and Kueue's quota. Amounts are millicores of cpu and whole units of the rest."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from operator import attrgetter
from typing import Any

import strawberry

from api.graphql.filters import NodeFilter, PodFilter
from api.graphql.paging import Page, SortOrder, page_by_position, paged_field
from api.graphql.struct_types import StructTypes
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType, related
from api.inspection import StoredCluster
from scheduler_core.inspection.batch import (
    FairQueue,
    GangStatus,
    QueuedJob,
    QuotaLine,
    QuotaQueue,
    WaitingJob,
)
from scheduler_core.objects.pod import Pod

_structs = StructTypes()
QueuedJobType: Any = _structs.declare(QueuedJob, "QueuedJob", priority=int, pending=int)
QuotaLineType: Any = _structs.of(QuotaLine)


@paged_field
def jobs(root: Any) -> Page[QueuedJobType]:
    return page_by_position("queued jobs", root.jobs)


FairQueueType: Any = _structs.declare(FairQueue, "FairQueue", weight=int, jobs=jobs)


@strawberry.enum(name="GangState")
class GangStateType(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    FINISHED = "finished"


@strawberry.type(name="Gang", description="Pods that start together or not at all.")
class GangType(SubjectType[GangStatus]):
    order = SortOrder("gangs", attrgetter("name", "dialect"), tuple[str, str])
    name: str = strawberry.field(description="With its kind: `PodGroup ml/train`.")
    namespace: str
    dialect: str
    state: GangStateType
    minimum: int
    started: int = strawberry.field(description="Members that have a node or have succeeded.")
    pending: int
    priority: int
    queue: str
    topology: str = strawberry.field(description="What it asks of the network, in words.")
    message: str = strawberry.field(description="Why it waits.")

    @paged_field
    def pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        found = (self.cluster.state.get(Pod, key) for key in sorted(self.subject.pods))
        return placed.PodType.page(self.cluster, [each for each in found if each], filter)

    @paged_field
    def nodes(self, filter: NodeFilter | None = None) -> Page[refs.NodeType]:
        names = [name for name in self.subject.nodes if name in self.cluster.state.nodes.row_of]
        return vertices.nodes(self.cluster, names, filter)


@strawberry.type(name="WaitingJob")
class WaitingJobType(SubjectType[WaitingJob]):
    order = SortOrder(
        "waiting jobs",
        lambda job: (job.position is None, job.position or 0, job.first_pod),
        tuple[bool, int, str],
    )
    name: str
    position: int | None = strawberry.field(description="From 1. Null for a job that cannot join the line.")
    priority: int
    pods: int
    reason: str = strawberry.field(description="The quota, or whatever else holds it.")
    first_pod = related(refs.PodType | None)


@strawberry.type(name="QuotaQueue", description="A Kueue ClusterQueue.")
class QuotaQueueType(SubjectType[QuotaQueue]):
    order = SortOrder("quota queues", attrgetter("name"))
    name: str
    cohort: str
    strategy: str
    admitted_jobs: int
    lines: list[QuotaLineType]

    @paged_field
    def waiting(self) -> Page[WaitingJobType]:
        return waiting_jobs(self.cluster, self.subject.waiting)


def waiting_jobs(cluster: StoredCluster, jobs: Sequence[WaitingJob]) -> Page[WaitingJobType]:
    return WaitingJobType.page(cluster, sorted(jobs, key=WaitingJobType.order.key))
