"""Nodes, switches and domains: what links join."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, Self

import strawberry
from strawberry.scalars import JSON

from api.graphql.filters import DeviceFilter, LinkFilter, NodeFilter, PodFilter
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import Long, as_is, micros
from api.graphql.types import devices, gpus, history, network, placed, refs
from api.graphql.types.base import SubjectType
from api.inspection import RECENT, StoredCluster
from api.problems import invalid
from scheduler_core import network as graph
from scheduler_core.inspection.load import loads
from scheduler_core.inspection.places import NodeSet
from scheduler_core.objects import node as objects
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.quantity import nanoseconds
from scheduler_core.state.arrays import Ints

_NODES = SortOrder("nodes", attrgetter("name"))
_DOMAINS = SortOrder("domains", str)
_NEIGHBOURS = SortOrder("nearby nodes", lambda each: (each[1], each[0]), tuple[int, str])


@strawberry.type(
    name="Capacity",
    description="One resource over some nodes, in millicores of cpu and whole units of the rest.",
)
class CapacityType:
    resource: str
    allocatable: Long
    requested: Long
    free: Long = strawberry.field(description="Not requested, on the nodes that are not cordoned.")
    largest_free: Long = strawberry.field(description="The most that is free on any one of them.")


def capacity_of(cluster: StoredCluster, rows: Ints, resource: str | None) -> list[CapacityType]:
    infos = cluster.state.nodes.infos
    names = {name for row in rows.tolist() for name in infos[row].allocatable}
    wanted = sorted(names if resource is None else names & {resource})
    return list(map(as_is, loads(cluster.state, wanted, rows)))


@strawberry.interface(name="Vertex", description="A node, a switch or a domain.")
class VertexType(SubjectType[NodeSet]):
    vertex_kind: ClassVar[str]
    name: str

    @classmethod
    def find(cls, cluster: StoredCluster, end: Any, /) -> Any:
        """From a vertex of the network's graph."""
        types: dict[str, type[VertexType]] = {"node": NodeType, "switch": SwitchType, "domain": DomainType}
        return types[end.kind].find(cluster, end.name)

    @strawberry.field(description="node, switch or domain.")
    def kind(self) -> str:
        return self.vertex_kind

    @property
    def in_graph(self) -> graph.Vertex:
        return graph.Vertex(as_is(self.vertex_kind), self.name)

    @property
    def node_names(self) -> list[str]:
        return [self.cluster.state.nodes.names[row] for row in self.subject.rows.tolist()]

    @paged_field(description="The links that end at it.")
    def links(self, filter: LinkFilter | None = None) -> Page[refs.LinkType]:
        links = sorted(self.cluster.network.links_at(self.in_graph))
        return network.LinkType.page(self.cluster, links, filter)

    @paged_field(description="The pods that take room on it, or on its nodes.")
    def pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        return placed.PodType.page(self.cluster, self.cluster.pods_on(self.node_names), filter)

    @strawberry.field(description="Of every resource, or of the one named.")
    def capacity(self, resource: str | None = None) -> list[CapacityType]:
        return capacity_of(self.cluster, self.subject.rows, resource)

    @strawberry.field(description="What would be lost if it failed. A domain fails with all its nodes.")
    def cut_off(self) -> refs.CutType:
        return network.CutType.of(self.cluster, self.cluster.network.cut_off(self.parts))

    @property
    def parts(self) -> list[graph.Vertex]:
        """What fails with it."""
        names = self.node_names if self.vertex_kind == "domain" else []
        nodes = [graph.Vertex("node", name) for name in names]
        return [self.in_graph, *nodes] if self.in_graph in self.cluster.places.vertices else nodes


@strawberry.type(name="Node")
class NodeType(VertexType):
    vertex_kind = "node"

    @classmethod
    def find(cls, cluster: StoredCluster, name: str, /) -> Self | None:
        table = cluster.state.nodes
        row = table.row_of.get(name)
        return None if row is None else cls.of(cluster, NodeSet(name, table.all_rows[row : row + 1]))

    @property
    def node(self) -> objects.Node:
        return self.cluster.state.nodes.node(self.subject.rows.item())

    @strawberry.field
    def zone(self) -> str | None:
        return self.node.zone or None

    @strawberry.field
    def labels(self) -> JSON:
        return JSON(self.node.metadata.labels)

    @strawberry.field(description="Whether it is cordoned.")
    def unschedulable(self) -> bool:
        return self.node.spec.unschedulable

    @strawberry.field(description="Each as key=value:effect.")
    def taints(self) -> list[str]:
        return list(map(str, self.node.spec.taints))

    @strawberry.field
    def manifest(self) -> JSON:
        return JSON(to_manifest(self.node))

    @paged_field(description="Those that drivers offer to claims on it.")
    def devices(self, filter: DeviceFilter | None = None) -> Page[refs.DeviceType]:
        return devices.DeviceType.page(self.cluster, self.cluster.devices.by_node.get(self.name, []), filter)

    @paged_field(description="The devices on the network that it can reach.")
    def network_devices(self, filter: DeviceFilter | None = None) -> Page[refs.DeviceType]:
        return devices.DeviceType.page(self.cluster, self.cluster.devices.reachable_from(self.node), filter)

    @strawberry.field(description="Those of the device plugin. Null if it has none.")
    def gpus(self) -> refs.NodeGpusType | None:
        return gpus.NodeGpusType.find(self.cluster, self.cluster.gpus_by_node.get(self.name))

    @strawberry.field(description="The topology's domains that it lies in, tightest first.")
    def domains(self) -> list[DomainType]:
        around = self.cluster.places.domains_around(self.subject.rows.item())
        return [DomainType.of(self.cluster, each) for each in around]

    @paged_field(description="The other nodes within a one-way latency such as `100us`, nearest first.")
    def nodes_within(self, latency: str) -> Page[NearbyNodeType]:
        try:
            bound = nanoseconds(latency)
        except ValueError as error:
            raise invalid("latency", str(error)) from None

        def show(found: tuple[str, int]) -> NearbyNodeType:
            return NearbyNodeType(
                node=as_is(self.find(self.cluster, found[0])), latency_micros=micros(found[1])
            )

        return Page(self.cluster.network.within(self.name, bound), _NEIGHBOURS, show)

    @paged_field(description=f"Those that made room on it, {RECENT}")
    def preemptions(self) -> Page[refs.PreemptionType]:
        return history.recent(self.cluster, "node", self.name)


@strawberry.type(name="NearbyNode")
class NearbyNodeType:
    node: NodeType
    latency_micros: float


@strawberry.type(name="Switch")
class SwitchType(VertexType):
    vertex_kind, order = "switch", SortOrder("switches", attrgetter("name"))
    tier: int | None = strawberry.field(description="1 is next to the nodes. Null outside the tiers.")

    @classmethod
    def find(cls, cluster: StoredCluster, name: str, /) -> Self | None:
        return cls.of(cluster, place) if (place := cluster.places.switches.get(name)) else None

    @paged_field(description="The nodes below it.")
    def nodes(self, filter: NodeFilter | None = None) -> Page[NodeType]:
        return nodes(self.cluster, self.node_names, filter)


@strawberry.type(
    name="Domain", description="The nodes that share a label's value. Its name is `label=value`."
)
class DomainType(VertexType):
    vertex_kind = "domain"
    label: str
    value: str = strawberry.field(
        description="`a/r1` for a rack r1 of zone a, when another zone has one too."
    )

    @classmethod
    def find(cls, cluster: StoredCluster, name: str, /) -> Self | None:
        return cls.of(cluster, place) if (place := cluster.places.domain(name)) else None

    @paged_field
    def nodes(self, filter: NodeFilter | None = None) -> Page[NodeType]:
        return nodes(self.cluster, self.node_names, filter)

    @strawberry.field(description="The tightest domain of the topology that holds it.")
    def parent(self) -> DomainType | None:
        parent = self.cluster.places.parent(self.subject)
        return DomainType.of(self.cluster, parent) if parent else None

    @paged_field
    def children(self) -> Page[DomainType]:
        return domains(self.cluster, self.cluster.places.children.get(self.name, []))


def nodes(cluster: StoredCluster, names: Sequence[str], filter: NodeFilter | None) -> Page[NodeType]:
    """A page of the nodes with these names, which are sorted already."""
    table = cluster.state.nodes
    subjects = [table.node(table.row_of[name]) for name in names]
    keep = filter.test(cluster) if filter else None
    return Page(subjects, _NODES, lambda each: NodeType.find(cluster, each.name), keep)


def domains(cluster: StoredCluster, names: Sequence[str], search: str | None = None) -> Page[DomainType]:
    keep = None if search is None else lambda name: search.lower() in name.lower()
    return Page(names, _DOMAINS, partial(DomainType.find, cluster), keep)
