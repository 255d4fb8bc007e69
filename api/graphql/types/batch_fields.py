"""A cluster's fields for gangs, queues and GPUs."""

from operator import attrgetter

import strawberry

from api import filters
from api.graphql.context import Info
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import as_is
from api.graphql.types import batch
from api.graphql.types.gpus import GpusType
from scheduler_core.store import models

Row = strawberry.Parent[models.Cluster]

_FAIR = SortOrder("fair queues", attrgetter("name"))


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
        keep = filters.GangFilterSet.test(cluster, namespace=namespace, queue=queue, state=state)
        return batch.GangType.page(cluster, cluster.gangs, first, after, keep)

    @strawberry.field
    @staticmethod
    def fair_queues(
        row: Row, info: Info, name: str | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[batch.FairQueueType]:
        cluster = info.context.read_model(row)
        keep = filters.FairQueueFilterSet.test(cluster, name=name)
        return page(cluster.batch.fair_queues, _FAIR, as_is, first, after, keep)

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
        keep = filters.QuotaQueueFilterSet.test(cluster, name=name, cohort=cohort)
        return batch.QuotaQueueType.page(cluster, cluster.batch.quota_queues, first, after, keep)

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
        cluster = info.context.read_model(row)
        return GpusType.of(cluster, cluster.gpus)
