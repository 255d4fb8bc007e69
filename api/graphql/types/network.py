"""Links, paths, and the bandwidth that pods hold on them."""

from __future__ import annotations

from operator import attrgetter

import strawberry

from api.graphql.filters import NodeFilter, PodFilter
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder
from api.graphql.scalars import Long, micros
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType
from scheduler_core import network as graph


@strawberry.type(name="Link")
class LinkType(SubjectType[graph.Link]):
    order = SortOrder("links", attrgetter("name"))
    name: str
    bandwidth_bps: Long
    assumed: bool = strawberry.field(
        description="Derived from labels or other objects, with assumed figures."
    )

    @strawberry.field(description="One way.")
    def latency_micros(self) -> float:
        return micros(self.subject.latency_ns)

    @strawberry.field
    def ends(self) -> list[refs.VertexType]:
        return [vertices.vertex(self.cluster, end) for end in self.subject.ends]

    @strawberry.field(description="Reserved by pods' `minBandwidth`.")
    def held_bps(self) -> Long:
        return Long(self.cluster.network.usage(self.name).held_bps)

    @strawberry.field
    def free_bps(self) -> Long:
        return Long(self.cluster.network.usage(self.name).free_bps)

    @strawberry.field(description="The share that is held. Above 1 if it is oversubscribed.")
    def utilisation(self) -> float:
        return self.cluster.network.usage(self.name).utilisation

    @strawberry.field(description="Who holds it.")
    def holds(self, first: First = PAGE_SIZE, after: After = None) -> Page[HoldType]:
        return HoldType.page(self.cluster, self.cluster.network.holds(link=self.name), first, after)

    @strawberry.field(description="What would be lost if it failed.")
    def cut_off(self) -> CutType:
        return CutType.of(self.cluster, self.cluster.network.cut_off([self.subject]))


@strawberry.type(name="Path", description="Of least latency, and among equals with most free bandwidth.")
class PathType(SubjectType[graph.NetworkPath]):
    bandwidth_bps: Long | None = strawberry.field(
        description="Its narrowest link's. Null if it uses no link."
    )
    free_bps: Long | None
    assumed: bool = strawberry.field(description="Whether any of its links is.")

    @strawberry.field(description="One way.")
    def latency_micros(self) -> float:
        return micros(self.subject.latency_ns)

    @strawberry.field(description="From the source to the target, both included.")
    def hops(self) -> list[refs.VertexType]:
        return [vertices.vertex(self.cluster, each) for each in self.subject.vertices]

    @strawberry.field
    def links(self) -> list[LinkType]:
        return [LinkType.of(self.cluster, each) for each in self.subject.links]


@strawberry.type(name="Hold", description="The bandwidth that one pair of pods holds along its path.")
class HoldType(SubjectType[graph.HeldBandwidth]):
    order = SortOrder("holds", attrgetter("source", "target"), tuple[str, str])
    bandwidth_bps: Long
    recorded: bool = strawberry.field(description="False if the path was worked out rather than reserved.")

    @strawberry.field
    def source(self) -> refs.PodType | None:
        return placed.pod_at(self.cluster, self.subject.source)

    @strawberry.field
    def target(self) -> refs.PodType | None:
        return placed.pod_at(self.cluster, self.subject.target)

    @strawberry.field
    def links(self) -> list[LinkType]:
        return [LinkType.of(self.cluster, each) for each in self.subject.links]


@strawberry.type(name="Cut", description="What a failure would cut off.")
class CutType(SubjectType[graph.CutOff]):
    @strawberry.field(description="Those that fail, or lose their way to the largest part of the rest.")
    def nodes(
        self, filter: NodeFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[refs.NodeType]:
        return vertices.nodes(self.cluster, self.subject.nodes, filter, first, after)

    @strawberry.field(description="The pods on them.")
    def pods(
        self, filter: PodFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[refs.PodType]:
        return placed.PodType.page(
            self.cluster, self.cluster.pods_on(self.subject.nodes), first, after, filter
        )

    @strawberry.field(description="The pairs whose path uses what fails, whether or not they have another.")
    def holds(self, first: First = PAGE_SIZE, after: After = None) -> Page[HoldType]:
        return HoldType.page(self.cluster, self.subject.holds, first, after)


@strawberry.type(name="BrokenRule", description="A placed pod's hard network term that does not hold.")
class BrokenRuleType(SubjectType[graph.BrokenRule]):
    order = SortOrder("broken rules", attrgetter("pod", "peer", "rule"), tuple[str, str, str])
    kind: str = strawberry.field(description="NoPath, Latency or Bandwidth.")
    rule: str
    message: str

    @strawberry.field
    def pod(self) -> refs.PodType | None:
        return placed.pod_at(self.cluster, self.subject.pod)

    @strawberry.field
    def peer(self) -> refs.PodType | None:
        return placed.pod_at(self.cluster, self.subject.peer)

    @strawberry.field(description="The slowest link of the path, or the most oversubscribed.")
    def link(self) -> LinkType | None:
        return LinkType.or_none(self.cluster, self.subject.link)
