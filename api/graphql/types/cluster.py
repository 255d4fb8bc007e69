"""A cluster, where every query starts. One request reads all of its lists from one snapshot."""

from __future__ import annotations

from datetime import datetime
from operator import attrgetter
from typing import Annotated, TypeVar

import strawberry
from django.http import Http404

from api import filters
from api.graphql.filters import (
    ClaimFilter,
    DeviceFilter,
    LinkFilter,
    NodeFilter,
    ObjectFilter,
    PodFilter,
    PreemptionFilter,
    WorkloadFilter,
    filtered_rows,
    workload_kind,
)
from api.graphql.limits import RequestBudget
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import Long, as_is
from api.graphql.types import batch, history, network, placed, vertices
from api.graphql.types.devices import ClaimType, DeviceClassType, DeviceModelType, DeviceType
from api.graphql.types.gpus import GpusType
from api.graphql.types.questions import QuestionFields
from api.inspection import StoredCluster
from scheduler_core import network as graph
from scheduler_core.inspection.device_totals import model_totals
from scheduler_core.objects import policy
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.meta import Ref
from scheduler_core.store import models

T = TypeVar("T")
Search = Annotated[str | None, strawberry.argument(description="Part of the name.")]

_FAIR = SortOrder("fair queues", attrgetter("name"))
_MODELS = SortOrder("device models", attrgetter("driver", "model"), tuple[str, str])


def _found(value: T | None, kind: str, name: str) -> T:
    if value is None:
        raise Http404(f"There is no {kind} {name[:320]!r}.")
    return value


class RequestContext:
    """What one request's resolvers share."""

    def __init__(self, user: object) -> None:
        self.user = user
        self.budget = RequestBudget()
        self._read_models: dict[int, StoredCluster] = {}

    def read_model(self, cluster: models.Cluster) -> StoredCluster:
        """The same each time, so that all of an answer is of one revision."""
        if cluster.pk not in self._read_models:
            with self.budget.untimed():
                self._read_models[cluster.pk] = StoredCluster(cluster)
        return self._read_models[cluster.pk]


class ClusterFields:
    """The base of a group of a cluster's fields. Only a field that reads `cluster` takes a snapshot."""

    context: RequestContext
    row: models.Cluster

    @property
    def cluster(self) -> StoredCluster:
        return self.context.read_model(self.row)


@strawberry.type
class NetworkFields(ClusterFields):
    @strawberry.field(description="Where the links come from: links, or else hypernodes, kueue or labels.")
    def network_source(self) -> str:
        return self.cluster.network.source

    @strawberry.field(
        description="TopologyLinks that count for nothing, as the node or domain at one end is gone."
    )
    def dangling_links(self) -> list[str]:
        return list(self.cluster.network.dangling_links)

    @paged_field(
        description="Those of the topology: regions, zones, racks. With `label`, those of any label."
    )
    def domains(self, label: str | None = None, search: Search = None) -> Page[vertices.DomainType]:
        places = self.cluster.places
        names = list(places.domains) if label is None else places.domains_of_label(label)
        return vertices.domains(self.cluster, names, search)

    @strawberry.field(description="By `label=value`.")
    def domain(self, name: str) -> vertices.DomainType | None:
        return _found(vertices.DomainType.find(self.cluster, name), "domain", name)

    @paged_field
    def switches(self, tier: int | None = None, search: Search = None) -> Page[vertices.SwitchType]:
        keep = filters.SwitchFilterSet.test(self.cluster, search=search, tier=tier)
        places = list(self.cluster.places.switches.values())
        return vertices.SwitchType.page(self.cluster, places, keep)

    @strawberry.field
    def switch(self, name: str) -> vertices.SwitchType | None:
        return _found(vertices.SwitchType.find(self.cluster, name), "switch", name)

    @paged_field
    def links(self, filter: LinkFilter | None = None) -> Page[network.LinkType]:
        return network.LinkType.page(self.cluster, self.cluster.places.links, filter)

    @strawberry.field
    def link(self, name: str) -> network.LinkType | None:
        return network.LinkType.of(self.cluster, _found(self.cluster.places.link(name), "link", name))

    @strawberry.field(description="Between two nodes. Null if nothing joins them.")
    def path(self, source: str, target: str) -> network.PathType | None:
        for name in (source, target):
            _found(vertices.NodeType.find(self.cluster, name), "node", name)
        return network.PathType.find(self.cluster, self.cluster.network.path(source, target))

    @strawberry.field(description="What would be lost if all of these failed at once.")
    def cut_off(
        self,
        switches: list[str] | None = None,
        links: list[str] | None = None,
        nodes: list[str] | None = None,
    ) -> network.CutType | None:
        failed: list[graph.Vertex | graph.Link] = [
            _found(self.cluster.places.link(name), "link", name) for name in links or ()
        ]
        named = [graph.Vertex("switch", name) for name in switches or ()]
        named += [graph.Vertex("node", name) for name in nodes or ()]
        failed += [_found(each if each in self.cluster.places.vertices else None, *each) for each in named]
        return network.CutType.of(self.cluster, self.cluster.network.cut_off(set(failed)))

    @paged_field(description="The bandwidth that pairs of pods hold.")
    def holds(self) -> Page[network.HoldType]:
        return network.HoldType.page(self.cluster, self.cluster.network.holds())

    @paged_field
    def broken_rules(self) -> Page[network.BrokenRuleType]:
        return network.BrokenRuleType.page(self.cluster, self.cluster.broken_rules)


@strawberry.type
class ObjectFields(ClusterFields):
    @paged_field
    def nodes(self, filter: NodeFilter | None = None) -> Page[vertices.NodeType]:
        return vertices.nodes(self.cluster, self.cluster.state.nodes.names, filter)

    @strawberry.field
    def node(self, name: str) -> vertices.NodeType | None:
        return _found(vertices.NodeType.find(self.cluster, name), "node", name)

    @strawberry.field(description="Of all nodes: every resource, or the one named.")
    def capacity(self, resource: str | None = None) -> list[vertices.CapacityType]:
        return vertices.capacity_of(self.cluster, self.cluster.state.nodes.all_rows, resource)

    @paged_field
    def pods(self, filter: PodFilter | None = None) -> Page[placed.PodType]:
        return placed.PodType.page(self.cluster, self.cluster.pods, filter)

    @strawberry.field
    def pod(self, name: str, namespace: str = "default") -> placed.PodType | None:
        key = f"{namespace}/{name}"
        return _found(placed.PodType.find(self.cluster, key), "pod", key)

    @paged_field(description="All but the ReplicaSets and Jobs that something else controls.")
    def workloads(self, filter: WorkloadFilter | None = None) -> Page[placed.WorkloadType]:
        found = list(map(self.cluster.workloads.info, self.cluster.workloads.all))
        return placed.WorkloadType.page(self.cluster, found, filter)

    @strawberry.field
    def workload(self, kind: str, name: str, namespace: str = "default") -> placed.WorkloadType | None:
        key = f"{namespace}/{name}"
        found = self.cluster.workloads.find(Ref(workload_kind(self.cluster, kind), key))
        return placed.WorkloadType.of(self.cluster, _found(found, kind, key))

    @paged_field
    def priority_classes(self, filter: ObjectFilter | None = None) -> Page[placed.PriorityClassType]:
        found = self.cluster.state.catalog.all(policy.PriorityClass)
        return placed.PriorityClassType.page(self.cluster, found, filter)

    @paged_field(description="Each distinct constraint that a running or pending pod states.")
    def spread_constraints(
        self, namespace: str | None = None, exceeded: bool | None = None
    ) -> Page[placed.SpreadConstraintType]:
        keep = filters.ConstraintFilterSet.test(self.cluster, namespace=namespace, exceeded=exceeded)
        return placed.SpreadConstraintType.page(self.cluster, self.cluster.constraints, keep)


@strawberry.type
class BatchFields(ClusterFields):
    @paged_field
    def gangs(
        self, namespace: str | None = None, queue: str | None = None, state: batch.GangStateType | None = None
    ) -> Page[batch.GangType]:
        keep = filters.GangFilterSet.test(self.cluster, namespace=namespace, queue=queue, state=state)
        return batch.GangType.page(self.cluster, self.cluster.gangs, keep)

    @paged_field
    def fair_queues(self, name: str | None = None) -> Page[batch.FairQueueType]:
        keep = filters.FairQueueFilterSet.test(self.cluster, name=name)
        return Page(self.cluster.batch.fair_queues, _FAIR, keep=keep)

    @paged_field
    def quota_queues(self, name: str | None = None, cohort: str | None = None) -> Page[batch.QuotaQueueType]:
        keep = filters.QuotaQueueFilterSet.test(self.cluster, name=name, cohort=cohort)
        return batch.QuotaQueueType.page(self.cluster, self.cluster.batch.quota_queues, keep)

    @paged_field(description="Jobs whose LocalQueue or ClusterQueue does not exist.")
    def unqueued_jobs(self) -> Page[batch.WaitingJobType]:
        return batch.waiting_jobs(self.cluster, self.cluster.batch.unqueued)

    @strawberry.field(description="Those of the device plugin. `devices` has those that claims get.")
    def gpus(self) -> GpusType:
        return GpusType.of(self.cluster, self.cluster.gpus)


@strawberry.type
class DeviceFields(ClusterFields):
    @paged_field(description="Those that drivers offer to claims.")
    def devices(self, filter: DeviceFilter | None = None) -> Page[DeviceType]:
        return DeviceType.page(self.cluster, self.cluster.devices.all, filter)

    @paged_field
    def device_classes(self, search: Search = None) -> Page[DeviceClassType]:
        keep = filters.NameFilterSet.test(self.cluster, search=search)
        return DeviceClassType.page(self.cluster, self.cluster.device_classes, keep)

    @paged_field
    def device_models(self) -> Page[DeviceModelType]:
        return Page(model_totals(self.cluster.devices.all), _MODELS)

    @paged_field
    def resource_claims(self, filter: ClaimFilter | None = None) -> Page[ClaimType]:
        return ClaimType.page(self.cluster, list(self.cluster.claims.values()), filter)

    @strawberry.field
    def resource_claim(self, name: str, namespace: str = "default") -> ClaimType | None:
        key = f"{namespace}/{name}"
        return _found(ClaimType.find(self.cluster, key), "ResourceClaim", key)


@strawberry.type(name="Cluster")
class ClusterType(NetworkFields, ObjectFields, BatchFields, DeviceFields, QuestionFields):  # type: ignore[misc]
    name: str
    kind: str
    created_at: datetime

    @classmethod
    def of(cls, context: RequestContext, row: models.Cluster) -> ClusterType:
        shown = cls(name=row.name, kind=row.kind, created_at=row.created_at)
        shown.context, shown.row = context, row
        return shown

    @property
    def connection(self) -> models.Connection | None:
        return getattr(self.row, "connection", None) if self.row.live else None

    @strawberry.field(description="For a real cluster: that its data is stale, or what could not be read.")
    def warnings(self) -> list[str]:
        return self.row.cautions

    @strawberry.field(description="How long ago a real cluster's objects were last known to be current.")
    def data_age_seconds(self) -> float | None:
        return connection.age_seconds if (connection := self.connection) else None

    @strawberry.field
    def stale(self) -> bool:
        return connection.stale if (connection := self.connection) else False

    @strawberry.field(description="The version of Kubernetes whose rules it follows, such as 1.34.")
    def kubernetes_version(self) -> str:
        return str(release_of(self.cluster.state.catalog))

    @strawberry.field(description="The revision that this whole answer is of.")
    def revision(self) -> Long:
        return Long(self.cluster.snapshot.revision)

    @paged_field(description="Queue by queue, in order of priority and then arrival.")
    def queue(self, queue: list[models.QueueEntry.Queue] | None = None) -> Page[history.QueueEntryType]:
        keep = filters.QueueFilterSet.test(self.cluster, queue=queue)
        entries = list(self.cluster.queue.values())
        return history.QueueEntryType.page(self.cluster, entries, keep)

    @paged_field(description="Newest first.")
    def preemptions(self, filter: PreemptionFilter | None = None) -> Page[history.PreemptionType]:
        rows = self.cluster.preemptions
        rows = filtered_rows(filters.PreemptionFilterSet, rows, vars(filter) if filter else {})
        return history.PreemptionType.page(self.cluster, as_is(rows))
