"""What the engine works out from a snapshot: the network, gangs, queues, GPUs, devices and claims."""

from collections.abc import Callable, Sequence
from typing import Any

import django_filters
import msgspec
from django.http import Http404
from drf_spectacular.utils import extend_schema, extend_schema_field
from msgspec import Struct
from msgspec.structs import asdict
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from api import filters
from api.inspection import StoredCluster
from api.rest.base import ClusterResource
from api.rest.listing import PagePagination, PageQuery
from api.rest.schema import schema_of
from scheduler_core.inspection.batch import FairQueue, GangStatus, QuotaQueue, WaitingJob
from scheduler_core.inspection.claims import ClaimSummary
from scheduler_core.inspection.device_entries import DeviceEntry
from scheduler_core.inspection.device_totals import ClassTotals, DeviceCounts, ModelTotals, model_totals
from scheduler_core.inspection.gpus import NodeGpus
from scheduler_core.network import Vertex
from scheduler_core.objects.caching import cached_property


class ReadModelView(ClusterResource):
    filter_backends = []

    @cached_property
    def read_model(self) -> StoredCluster:
        return StoredCluster(self.cluster)


def _parameter(definition: django_filters.Filter) -> serializers.Field[Any, Any, Any, Any]:
    options = {"required": False, "help_text": definition.extra.get("help_text")}
    if isinstance(definition, django_filters.MultipleChoiceFilter):
        return serializers.ListField(child=serializers.ChoiceField(definition.extra["choices"]), **options)
    if isinstance(definition, django_filters.TypedChoiceFilter):
        return serializers.BooleanField(**options)
    if isinstance(definition, django_filters.ChoiceFilter):
        return serializers.ChoiceField(definition.extra["choices"], **options)
    return serializers.CharField(**options)


def _list_view(
    description: str,
    row: type[Struct],
    rows: Callable[[StoredCluster], Sequence[Struct]],
    filter_set: type[filters.ListFilterSet] = filters.ListFilterSet,
) -> type[ReadModelView]:
    """A view that filters and pages one of the read model's lists."""
    schema = PagePagination().get_paginated_response_schema({"type": "array", "items": schema_of(row)})
    fields = {name: _parameter(each) for name, each in filter_set.base_filters.items()}

    class ReadModelListView(ReadModelView):
        parameters = {"page": type("ListQuery", (PageQuery,), dict(fields))}

        @extend_schema(description=description, responses={200: schema})
        def page(self, request: Request, cluster: str) -> Response:
            wanted = {name: value for name, value in self.query.items() if name in fields}
            found = list(filter(filter_set.test(self.read_model, **wanted), rows(self.read_model)))
            return self.get_paginated_response(msgspec.to_builtins(self.paginate_queryset(found)))

    return ReadModelListView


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
    """The vertex in the form that topology-links/ uses for a link's ends."""
    return f"{'label' if vertex.kind == 'domain' else vertex.kind}/{vertex.name}"


def _link_uses(cluster: StoredCluster) -> list[LinkUse]:
    return [
        LinkUse(
            link.name,
            list(map(_written, link.ends)),
            link.latency_ns / 1000,
            link.bandwidth_bps,
            (usage := cluster.network.usage(link.name)).held_bps,
            usage.utilisation,
            link.assumed,
        )
        for link in sorted(cluster.network.links)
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


@extend_schema_field(schema_of(DeviceCounts))
class DeviceCountsField(serializers.JSONField):
    pass


class GpusSerializer(serializers.Serializer[Any]):
    capacity = serializers.IntegerField()
    allocated = serializers.FloatField()
    unusable = serializers.FloatField(help_text="Free, but likely to be left so by the typical requests.")
    fragmentation = serializers.FloatField(help_text="The unusable part of what is free, from 0 to 1.")
    claim_devices = DeviceCountsField(help_text="The devices of every kind that claims get. See `devices/`.")


class GpusView(ReadModelView):
    serializer_class = GpusSerializer

    def retrieve(self, request: Request, cluster: str) -> Response:
        """The device plugin's GPUs in all. 0.5 is half of one."""
        counts = msgspec.to_builtins(DeviceCounts.of(self.read_model.devices.all))
        return Response(GpusSerializer(asdict(self.read_model.gpus) | {"claim_devices": counts}).data)


NetworkLinksView = _list_view(
    "The links in force, given or assumed, with the bandwidth that pods hold on each.", LinkUse, _link_uses
)
GangsView = _list_view(
    "Gangs of every dialect, each with its progress to its minimum.",
    GangStatus,
    lambda cluster: cluster.gangs,
    filters.GangFilterSet,
)
FairQueuesView = _list_view(
    "Volcano's queues: what each holds, asks for and deserves.",
    FairQueue,
    lambda cluster: cluster.batch.fair_queues,
    filters.FairQueueFilterSet,
)
QuotaQueuesView = _list_view(
    "Kueue's ClusterQueues: each quota's use, and each waiting job's position and what holds it.",
    QuotaQueue,
    lambda cluster: cluster.batch.quota_queues,
    filters.QuotaQueueFilterSet,
)
UnqueuedJobsView = _list_view(
    "Jobs whose LocalQueue or ClusterQueue does not exist.",
    WaitingJob,
    lambda cluster: cluster.batch.unqueued,
)
GpuNodesView = _list_view(
    "The nodes that have GPUs, with the pods that hold each device.",
    NodeGpus,
    lambda cluster: cluster.gpus.nodes,
    filters.GpuNodeFilterSet,
)
DevicesView = _list_view(
    "The devices that drivers offer to claims, each with its state and its holders.",
    DeviceEntry,
    lambda cluster: cluster.devices.all,
    filters.DeviceFilterSet,
)
DeviceClassesView = _list_view(
    "The DeviceClasses, each with how many of its devices are in each state.",
    ClassTotals,
    lambda cluster: cluster.device_classes,
    filters.NameFilterSet,
)
DeviceModelsView = _list_view(
    "The models of device, each with how many are in each state.",
    ModelTotals,
    lambda cluster: model_totals(cluster.devices.all),
)
ClaimsView = _list_view(
    "The ResourceClaims, each with its requests, its devices and its pods.",
    ClaimSummary,
    lambda cluster: list(cluster.claims.values()),
    filters.ClaimFilterSet,
)
