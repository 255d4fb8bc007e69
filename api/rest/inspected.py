"""What the engine works out from a snapshot: the network, gangs, queues and GPUs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec
from django.http import Http404
from drf_spectacular.utils import extend_schema
from msgspec import Struct
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import filters
from api.inspection import StoredCluster
from api.rest.base import ClusterResource
from api.rest.listing import PagePagination, PageQuery
from api.rest.struct_schemas import schema_of
from scheduler_core.inspection.batch import FairQueue, GangStatus, QuotaQueue, WaitingJob
from scheduler_core.inspection.gpus import NodeGpus
from scheduler_core.network import Vertex


class ReadModelView(ClusterResource):
    filter_backends = []

    @cached_property
    def read_model(self) -> StoredCluster:
        return StoredCluster(self.cluster)


class ReadModelListView(ReadModelView):
    """A list from the read model. `_listing` gives it its filters and its schema."""

    filter_set: type[filters.ListFilterSet]

    def rows(self) -> Sequence[Struct]:
        raise NotImplementedError

    def page(self, request: Request, cluster: str) -> Response:
        wanted = {name: value for name, value in self.query.items() if name not in PageQuery().fields}
        rows = list(filter(self.filter_set.test(self.read_model, **wanted), self.rows()))
        return self.get_paginated_response(msgspec.to_builtins(self.paginate_queryset(rows)))


def _listing(row: type[Struct], filter_set: type[filters.ListFilterSet] = filters.ListFilterSet) -> Any:
    schema = PagePagination().get_paginated_response_schema({"type": "array", "items": schema_of(row)})
    fields = {
        name: serializers.ChoiceField(each.extra["choices"], required=False)
        if "choices" in each.extra
        else serializers.CharField(required=False)
        for name, each in filter_set.base_filters.items()
    }

    def decorate(view: type[ReadModelListView]) -> Any:
        view.filter_set, view.parameters = filter_set, {"page": type("ListQuery", (PageQuery,), fields)}
        return extend_schema(responses={200: schema})(view)

    return decorate


class LinkUse(Struct):
    name: str
    ends: list[str]
    latency_micros: float
    bandwidth_bps: int
    held_bps: int
    utilisation: float
    assumed: bool


class PathFound(Struct):
    hops: list[str]
    links: list[str]
    latency_micros: float
    bandwidth_bps: int | None
    free_bps: int | None
    assumed: bool


def _written(vertex: Vertex) -> str:
    """As the ends of topology-links/ are."""
    return f"{'label' if vertex.kind == 'domain' else vertex.kind}/{vertex.name}"


@_listing(LinkUse)
class NetworkLinksView(ReadModelListView):
    """The links in force, given or assumed, with the bandwidth that pods hold on each."""

    def rows(self) -> list[LinkUse]:
        network = self.read_model.network
        return [
            LinkUse(
                link.name,
                list(map(_written, link.ends)),
                link.latency_ns / 1000,
                link.bandwidth_bps,
                (usage := network.usage(link.name)).held_bps,
                usage.utilisation,
                link.assumed,
            )
            for link in sorted(network.links)
        ]


class PathQuery(serializers.Serializer[Any]):
    def get_fields(self) -> dict[str, Any]:
        # Not class attributes: `source` is taken there.
        return {name: serializers.CharField(help_text="A node.") for name in ("source", "target")}


class NetworkPathView(ReadModelView):
    parameters = {"retrieve": PathQuery}

    @extend_schema(responses={200: schema_of(PathFound)})
    def retrieve(self, request: Request, cluster: str) -> Response:
        """The path of least latency between two nodes, and among equals the one with most free bandwidth."""
        path = self.read_model.network.path(**self.query)
        if path is None:
            raise Http404("No path joins {source} and {target}.".format_map(self.query))
        hops, links = list(map(_written, path.vertices)), [link.name for link in path.links]
        found = PathFound(
            hops, links, path.latency_ns / 1000, path.bandwidth_bps, path.free_bps, path.assumed
        )
        return Response(msgspec.to_builtins(found))


@_listing(GangStatus, filters.GangFilterSet)
class GangsView(ReadModelListView):
    """Gangs of every dialect, each with its progress to its minimum."""

    def rows(self) -> list[GangStatus]:
        return self.read_model.gangs


@_listing(FairQueue, filters.FairQueueFilterSet)
class FairQueuesView(ReadModelListView):
    """Volcano's queues: what each holds, asks for and deserves."""

    def rows(self) -> list[FairQueue]:
        return self.read_model.batch.fair_queues


@_listing(QuotaQueue, filters.QuotaQueueFilterSet)
class QuotaQueuesView(ReadModelListView):
    """Kueue's ClusterQueues: each quota's use, and each waiting job's position and what holds it."""

    def rows(self) -> list[QuotaQueue]:
        return self.read_model.batch.quota_queues


@_listing(WaitingJob)
class UnqueuedJobsView(ReadModelListView):
    """Jobs whose LocalQueue or ClusterQueue does not exist."""

    def rows(self) -> list[WaitingJob]:
        return self.read_model.batch.unqueued


class GpusSerializer(serializers.Serializer[Any]):
    capacity = serializers.IntegerField()
    allocated = serializers.FloatField()
    unusable = serializers.FloatField(help_text="Free, but likely to be left so by the typical requests.")
    fragmentation = serializers.FloatField(help_text="The unusable part of what is free, from 0 to 1.")


class GpusView(ReadModelView):
    serializer_class = GpusSerializer

    def retrieve(self, request: Request, cluster: str) -> Response:
        """The cluster's GPUs in all. 0.5 is half of one device."""
        return Response(GpusSerializer(self.read_model.gpus).data)


@_listing(NodeGpus, filters.GpuNodeFilterSet)
class GpuNodesView(ReadModelListView):
    """The nodes that have GPUs, with the pods that hold each device."""

    def rows(self) -> list[NodeGpus]:
        return self.read_model.gpus.nodes
