"""A cluster's fields for gangs, queues and GPUs."""

from operator import attrgetter

import strawberry

from api.graphql.context import Info
from api.graphql.filters import all_of
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import as_is
from api.graphql.types import batch
from api.graphql.types.gpus import GpusType, gpus
from scheduler_core.store import models

Row = strawberry.Parent[models.Cluster]

_GANGS = SortOrder("gangs", attrgetter("name", "dialect"), tuple[str, str])
_FAIR = SortOrder("fair queues", attrgetter("name"))
_QUOTA = SortOrder("quota queues", attrgetter("name"))


@strawberry.type
class BatchFields:
    @strawberry.field
    @staticmethod
    def gangs(
        row: Row,
        info: Info,
        namespace: str | None = None,
        queue: str | None = None,
        state: batch.GangStateType | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[batch.GangType]:
        cluster = info.context.read_model(row)
        keep = all_of(
            (namespace, lambda each: each.namespace == namespace),
            (queue, lambda each: each.queue == queue),
            (state, lambda each: batch.GangStateType(each.state) is state),
        )
        return page(cluster.gangs, _GANGS, lambda each: batch.gang(cluster, each), first, after, keep)

    @strawberry.field
    @staticmethod
    def fair_queues(
        row: Row, info: Info, name: str | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[batch.FairQueueType]:
        keep = all_of((name, lambda each: each.name == name))
        return page(info.context.read_model(row).batch.fair_queues, _FAIR, as_is, first, after, keep)

    @strawberry.field
    @staticmethod
    def quota_queues(
        row: Row,
        info: Info,
        name: str | None = None,
        cohort: str | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[batch.QuotaQueueType]:
        cluster = info.context.read_model(row)
        keep = all_of((name, lambda each: each.name == name), (cohort, lambda each: each.cohort == cohort))
        return page(
            cluster.batch.quota_queues,
            _QUOTA,
            lambda each: batch.quota_queue(cluster, each),
            first,
            after,
            keep,
        )

    @strawberry.field(description="Jobs whose LocalQueue or ClusterQueue does not exist.")
    @staticmethod
    def unqueued_jobs(
        row: Row, info: Info, first: First = PAGE_SIZE, after: After = None
    ) -> Page[batch.WaitingJobType]:
        cluster = info.context.read_model(row)
        return batch.waiting_jobs(cluster, cluster.batch.unqueued, first, after)

    @strawberry.field
    @staticmethod
    def gpus(row: Row, info: Info) -> GpusType:
        return gpus(info.context.read_model(row))
