"""The queue, and past preemptions."""

from __future__ import annotations

import json
from datetime import datetime
from functools import partial

import strawberry
from strawberry.scalars import JSON

from api.graphql.paging import Page, Position, SortOrder
from api.graphql.scalars import Long
from api.graphql.types import placed, refs
from api.graphql.types.base import SubjectType, related
from api.inspection import QueueRow, StoredCluster
from scheduler_core.store import models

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

    pod = related(refs.PodType)


@strawberry.type(name="PodName", description="A pod by name, which may have gone since.")
class PodNameType(SubjectType[str]):
    @strawberry.field(description="namespace/name")
    def key(self) -> str:
        return self.subject

    @strawberry.field(description="The pod that has the name now.")
    def pod(self) -> refs.PodType | None:
        return placed.PodType.find(self.cluster, self.subject)


@strawberry.type(name="Replacement", description="What became of a victim that was seen to leave.")
class ReplacementType(SubjectType[models.Departure]):
    guessed: bool = strawberry.field(description="Whether only its time suggests the replacement.")
    victim = related(PodNameType, "pod")

    @strawberry.field(description="Null if none is on record.")
    def replacement(self) -> PodNameType | None:
        return PodNameType.find(self.cluster, self.subject.replacement or None)


@strawberry.type(name="Preemption", description="A preemption. It outlives its pods.")
class PreemptionType(SubjectType[models.Preemption]):
    order = SortOrder("preemptions", lambda row: row.pk, Position, "id__lt")
    paths = {"time": "created_at", "node_name": "node"}
    id: strawberry.ID
    time: datetime
    node_name: str
    priority: int
    revision: Long = strawberry.field(description="The one that evicted the victims.")
    report: JSON | None = strawberry.field(description="The candidates, and why this node won.")
    preemptor = related(PodNameType)
    victims = related(list[PodNameType])
    node = related(refs.NodeType | None)

    @strawberry.field
    def replacements(self) -> list[ReplacementType]:
        return [ReplacementType.of(self.cluster, each) for each in self.cluster.departures_of(self.subject)]


def recent(cluster: StoredCluster, kind: str, key: str) -> Page[PreemptionType]:
    return Page(cluster.preemptions_of(kind, key), _RECENT, partial(PreemptionType.of, cluster))
