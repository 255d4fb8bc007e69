"""The queue, and past preemptions."""

from __future__ import annotations

import json
from datetime import datetime

import strawberry
import strawberry_django
from strawberry.scalars import JSON

from api.graphql.context import Info
from api.graphql.paging import Page, Position, SortOrder, page
from api.graphql.scalars import Long, as_is
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType
from api.inspection import QueueRow, StoredCluster
from scheduler_core.store import models

PREEMPTIONS = SortOrder("preemptions", lambda row: row.pk, Position)
_RECENT = SortOrder("recent preemptions", lambda row: -row.pk, int)

strawberry.enum(models.QueueEntry.Queue, name="SchedulingQueue")


@strawberry.type(name="QueueEntry", description="A pod that waits for a node.")
class QueueEntryType(SubjectType[QueueRow]):
    order = SortOrder(
        "queue entries", lambda row: (row.queue, -row.priority, row.position), tuple[str, int, int]
    )
    paths = {"position": "place"}
    queue: models.QueueEntry.Queue
    position: int = strawberry.field(description="From 1, within its queue.")
    priority: int
    attempts: int
    failed_at: datetime | None
    backoff_until: datetime | None
    message: str

    @strawberry.field(description="Plugins.")
    def rejected_by(self) -> list[str]:
        return list(json.loads(self.subject.rejected_by_json))

    @strawberry.field(description="The events that would bring it back.")
    def waiting_for(self) -> list[str]:
        return list(json.loads(self.subject.awaited_json))

    @strawberry.field
    def pod(self) -> refs.PodType:
        return placed.known_pod(self.cluster, self.subject.pod)


@strawberry.type(name="PodName", description="A pod by name, which may have gone since.")
class PodNameType:
    cluster: strawberry.Private[StoredCluster]
    key: str = strawberry.field(description="namespace/name")

    @strawberry.field(description="The pod that has the name now.")
    def pod(self) -> refs.PodType | None:
        return placed.pod_at(self.cluster, self.key)


Row = strawberry.Parent[models.Preemption]


@strawberry_django.type(
    models.Preemption, name="Preemption", description="A preemption. It outlives its pods."
)
class PreemptionType:
    id: strawberry.auto
    time: datetime = strawberry_django.field(field_name="created_at")
    node_name: str = strawberry_django.field(field_name="node")
    priority: strawberry.auto
    revision: Long = strawberry_django.field(description="The one that evicted the victims.")
    report: JSON | None = strawberry_django.field(description="The candidates, and why this node won.")

    @strawberry.field
    @staticmethod
    def preemptor(row: Row, info: Info) -> PodNameType:
        return PodNameType(cluster=info.context.read_models[row.cluster_id], key=row.preemptor)

    @strawberry.field
    @staticmethod
    def victims(row: Row, info: Info) -> list[PodNameType]:
        return [PodNameType(cluster=info.context.read_models[row.cluster_id], key=key) for key in row.victims]

    @strawberry.field
    @staticmethod
    def node(row: Row, info: Info) -> refs.NodeType | None:
        return vertices.node(info.context.read_models[row.cluster_id], row.node)


def recent(
    cluster: StoredCluster, kind: str, key: str, first: int, after: str | None
) -> Page[PreemptionType]:
    return page(cluster.preemptions_of(kind, key), _RECENT, as_is, first, after)
