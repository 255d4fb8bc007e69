"""A cluster: where every walk begins. Its own lists come from the request's one snapshot of it."""

from __future__ import annotations

from operator import attrgetter
from typing import Annotated, TypeVar

import strawberry
import strawberry_django
from django.http import Http404
from strawberry.scalars import JSON

from api import allowance, filters, questions
from api.graphql.context import Info
from api.graphql.filters import (
    LinkFilter,
    NodeFilter,
    ObjectFilter,
    PodFilter,
    PreemptionFilter,
    WorkloadFilter,
    filtered_rows,
    workload_kind,
)
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page, page_of_rows
from api.graphql.scalars import Long, as_is
from api.graphql.types import answers, history, network, placed, spreading, vertices
from api.graphql.types.batch_fields import BatchFields
from scheduler_core import network as graph
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.objects import policy
from scheduler_core.objects.meta import Ref
from scheduler_core.planning.what_if.question import QUESTION
from scheduler_core.store import models
from tasks.clusters import hash_key

T = TypeVar("T")
Row = strawberry.Parent[models.Cluster]
Search = Annotated[str | None, strawberry.argument(description="Part of the name.")]
Document = Annotated[JSON | None, strawberry.argument(description="As JSON, or as YAML in a string.")]

_SWITCHES = SortOrder("switches", attrgetter("name"))


def _found(value: T | None, kind: str, name: str) -> T:
    if value is None:
        raise Http404(f"There is no {kind} {name[:320]!r}.")
    return value


def _connection(cluster: models.Cluster) -> models.Connection | None:
    return getattr(cluster, "connection", None) if cluster.live else None


def _plain(document: object, source: str) -> object:
    return read_document(document.encode(), source) if isinstance(document, str) else document


@strawberry.type
class NetworkFields:
    @strawberry.field(description="Where the links come from: links, or else hypernodes, kueue or labels.")
    @staticmethod
    def network_source(row: Row, info: Info) -> str:
        return info.context.read_model(row).network.source

    @strawberry.field(
        description="TopologyLinks that count for nothing, as the node or domain at one end is gone."
    )
    @staticmethod
    def dangling_links(row: Row, info: Info) -> list[str]:
        return list(info.context.read_model(row).network.dangling_links)

    @strawberry.field(
        description="Those of the topology: regions, zones, racks. With `label`, those of any label."
    )
    @staticmethod
    def domains(
        row: Row,
        info: Info,
        label: str | None = None,
        search: Search = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[vertices.DomainType]:
        cluster = info.context.read_model(row)
        names = list(cluster.places.domains) if label is None else cluster.places.domains_of_label(label)
        return vertices.domains(cluster, names, search, first, after)

    @strawberry.field(description="By `label=value`.")
    @staticmethod
    def domain(row: Row, info: Info, name: str) -> vertices.DomainType | None:
        return _found(vertices.domain_named(info.context.read_model(row), name), "domain", name)

    @strawberry.field
    @staticmethod
    def switches(
        row: Row,
        info: Info,
        tier: int | None = None,
        search: Search = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[vertices.SwitchType]:
        cluster = info.context.read_model(row)
        keep = filters.SwitchFilterSet.test(cluster, search=search, tier=tier)
        places = list(cluster.places.switches.values())
        return page(places, _SWITCHES, lambda each: vertices.switch(cluster, each), first, after, keep)

    @strawberry.field
    @staticmethod
    def switch(row: Row, info: Info, name: str) -> vertices.SwitchType | None:
        cluster = info.context.read_model(row)
        return vertices.switch(cluster, _found(cluster.places.switches.get(name), "switch", name))

    @strawberry.field
    @staticmethod
    def links(
        row: Row, info: Info, filter: LinkFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[network.LinkType]:
        cluster = info.context.read_model(row)
        return network.LinkType.page(cluster, cluster.places.links, first, after, filter)

    @strawberry.field
    @staticmethod
    def link(row: Row, info: Info, name: str) -> network.LinkType | None:
        cluster = info.context.read_model(row)
        return network.LinkType.of(cluster, _found(cluster.places.link(name), "link", name))

    @strawberry.field(description="Between two nodes. Null if nothing joins them.")
    @staticmethod
    def path(row: Row, info: Info, source: str, target: str) -> network.PathType | None:
        cluster = info.context.read_model(row)
        for name in (source, target):
            _found(vertices.node(cluster, name), "node", name)
        return network.PathType.or_none(cluster, cluster.network.path(source, target))

    @strawberry.field(description="What would be lost if all of these failed at once.")
    @staticmethod
    def cut_off(
        row: Row,
        info: Info,
        switches: list[str] | None = None,
        links: list[str] | None = None,
        nodes: list[str] | None = None,
    ) -> network.CutType | None:
        cluster = info.context.read_model(row)
        failed: list[graph.Vertex | graph.Link] = [
            _found(cluster.places.link(name), "link", name) for name in links or ()
        ]
        named = [graph.Vertex("switch", name) for name in switches or ()]
        named += [graph.Vertex("node", name) for name in nodes or ()]
        failed += [_found(each if each in cluster.places.vertices else None, *each) for each in named]
        return network.CutType.of(cluster, cluster.network.cut_off(set(failed)))

    @strawberry.field(description="The bandwidth that pairs of pods hold.")
    @staticmethod
    def holds(row: Row, info: Info, first: First = PAGE_SIZE, after: After = None) -> Page[network.HoldType]:
        cluster = info.context.read_model(row)
        return network.HoldType.page(cluster, cluster.network.holds(), first, after)

    @strawberry.field
    @staticmethod
    def broken_rules(
        row: Row, info: Info, first: First = PAGE_SIZE, after: After = None
    ) -> Page[network.BrokenRuleType]:
        cluster = info.context.read_model(row)
        return network.BrokenRuleType.page(cluster, cluster.broken_rules, first, after)


@strawberry.type
class ObjectFields:
    @strawberry.field
    @staticmethod
    def nodes(
        row: Row, info: Info, filter: NodeFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[vertices.NodeType]:
        cluster = info.context.read_model(row)
        return vertices.nodes(cluster, cluster.state.nodes.names, filter, first, after)

    @strawberry.field
    @staticmethod
    def node(row: Row, info: Info, name: str) -> vertices.NodeType | None:
        return _found(vertices.node(info.context.read_model(row), name), "node", name)

    @strawberry.field(description="Of all nodes: every resource, or the one named.")
    @staticmethod
    def capacity(row: Row, info: Info, resource: str | None = None) -> list[vertices.CapacityType]:
        cluster = info.context.read_model(row)
        return vertices.capacity_of(cluster, cluster.state.nodes.all_rows, resource)

    @strawberry.field
    @staticmethod
    def pods(
        row: Row, info: Info, filter: PodFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[placed.PodType]:
        cluster = info.context.read_model(row)
        return placed.PodType.page(cluster, cluster.pods, first, after, filter)

    @strawberry.field
    @staticmethod
    def pod(row: Row, info: Info, name: str, namespace: str = "default") -> placed.PodType | None:
        key = f"{namespace}/{name}"
        return _found(placed.pod_at(info.context.read_model(row), key), "pod", key)

    @strawberry.field(description="All but the ReplicaSets and Jobs that something else controls.")
    @staticmethod
    def workloads(
        row: Row,
        info: Info,
        filter: WorkloadFilter | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[placed.WorkloadType]:
        cluster = info.context.read_model(row)
        found = list(map(cluster.workloads.info, cluster.workloads.all))
        return placed.WorkloadType.page(cluster, found, first, after, filter)

    @strawberry.field
    @staticmethod
    def workload(
        row: Row, info: Info, kind: str, name: str, namespace: str = "default"
    ) -> placed.WorkloadType | None:
        cluster, key = info.context.read_model(row), f"{namespace}/{name}"
        found = cluster.workloads.find(Ref(workload_kind(cluster, kind), key))
        return placed.WorkloadType.of(cluster, _found(found, kind, key))

    @strawberry.field
    @staticmethod
    def priority_classes(
        row: Row,
        info: Info,
        filter: ObjectFilter | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[placed.PriorityClassType]:
        cluster = info.context.read_model(row)
        found = cluster.state.catalog.all(policy.PriorityClass)
        return placed.PriorityClassType.page(cluster, found, first, after, filter)

    @strawberry.field(description="Each distinct constraint that a running or pending pod states.")
    @staticmethod
    def spread_constraints(
        row: Row,
        info: Info,
        namespace: str | None = None,
        exceeded: bool | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[spreading.SpreadConstraintType]:
        cluster = info.context.read_model(row)
        keep = filters.ConstraintFilterSet.test(cluster, namespace=namespace, exceeded=exceeded)
        return spreading.SpreadConstraintType.page(cluster, cluster.constraints, first, after, keep)


@strawberry_django.type(models.Cluster, name="Cluster")
class ClusterType(NetworkFields, ObjectFields, BatchFields):
    name: strawberry.auto
    kind: str
    created_at: strawberry.auto

    @strawberry.field(description="For a real cluster: that its data is stale, or what could not be read.")
    @staticmethod
    def warnings(row: Row) -> list[str]:
        return connection.warnings if (connection := _connection(row)) else []

    @strawberry.field(description="How long ago a real cluster's objects were last known to be current.")
    @staticmethod
    def data_age_seconds(row: Row) -> float | None:
        return connection.age_seconds if (connection := _connection(row)) else None

    @strawberry.field
    @staticmethod
    def stale(row: Row) -> bool:
        return connection.stale if (connection := _connection(row)) else False

    @strawberry.field(description="The revision that this whole answer is of.")
    @staticmethod
    def revision(row: Row, info: Info) -> Long:
        return Long(info.context.read_model(row).snapshot.revision)

    @strawberry.field(description="Queue by queue, in order of priority and then arrival.")
    @staticmethod
    def queue(
        row: Row,
        info: Info,
        queue: list[models.QueueEntry.Queue] | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[history.QueueEntryType]:
        cluster = info.context.read_model(row)
        keep = filters.QueueFilterSet.test(cluster, queue=queue)
        return history.QueueEntryType.page(cluster, list(cluster.queue.values()), first, after, keep)

    @strawberry.field(description="Newest first.")
    @staticmethod
    def preemptions(
        row: Row,
        info: Info,
        filter: PreemptionFilter | None = None,
        first: First = PAGE_SIZE,
        after: After = None,
    ) -> Page[history.PreemptionType]:
        rows = info.context.read_model(row).preemptions
        rows = filtered_rows(filters.PreemptionFilterSet, rows, vars(filter) if filter else {})
        return page_of_rows(rows, history.PREEMPTIONS, "id__lt", first, after)

    @strawberry.field(
        description="Where would the pods go? Give manifests, a scenario or both. It changes nothing."
    )
    @staticmethod
    def what_if(
        row: Row,
        info: Info,
        manifests: Document = None,
        scenario: Document = None,
        config: Document = None,
        each: bool = False,
        explain: bool = False,
        fixes: bool = False,
    ) -> answers.Answer | None:
        allowance.charge(info.context.user, heavy=fixes)
        objects: object = manifests
        if isinstance(objects, str):
            objects = read_bytes(objects.encode(), "manifests", hash_key=hash_key(row))
        elif isinstance(objects, dict):
            objects = [objects]
        given = {
            "manifests": objects,
            "scenario": _plain(scenario, "scenario"),
            "config": _plain(config, "config"),
        }
        flags = {"each": each, "explain": explain, "fixes": fixes}
        request = questions.read(row, QUESTION, questions.with_subject(given) | flags)
        snapshot = info.context.read_model(row).snapshot
        with info.context.budget.untimed():
            found: answers.Answer = as_is(questions.answer(row, snapshot, QUESTION, request))
        return found
