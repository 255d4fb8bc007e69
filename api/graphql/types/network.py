"""Links, paths, and the bandwidth that pods hold on them."""

from __future__ import annotations

from operator import attrgetter

import strawberry

from api.graphql.filters import NodeFilter, PodFilter
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import Long, micros
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType, related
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

    ends = related(list[refs.VertexType])

    @strawberry.field(description="Reserved by pods' `minBandwidth`.")
    def held_bps(self) -> Long:
        return Long(self.cluster.network.usage(self.name).held_bps)

    @strawberry.field
    def free_bps(self) -> Long:
        return Long(self.cluster.network.usage(self.name).free_bps)

    @strawberry.field(description="The share that is held. Above 1 if it is oversubscribed.")
    def utilisation(self) -> float:
        return self.cluster.network.usage(self.name).utilisation

    @paged_field(description="Who holds it.")
    def holds(self) -> Page[HoldType]:
        return HoldType.page(self.cluster, self.cluster.network.holds(link=self.name))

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

    hops = related(list[refs.VertexType], "vertices", "From the source to the target, both included.")
    links = related(list[LinkType])


@strawberry.type(name="Hold", description="The bandwidth that one pair of pods holds along its path.")
class HoldType(SubjectType[graph.HeldBandwidth]):
    order = SortOrder("holds", attrgetter("source", "target"), tuple[str, str])
    bandwidth_bps: Long
    recorded: bool = strawberry.field(description="False if the path was worked out rather than reserved.")
    source = related(refs.PodType | None)
    target = related(refs.PodType | None)
    links = related(list[LinkType])


@strawberry.type(name="Cut", description="What a failure would cut off.")
class CutType(SubjectType[graph.CutOff]):
    @paged_field(description="Those that fail, or lose their way to the largest part of the rest.")
    def nodes(self, filter: NodeFilter | None = None) -> Page[refs.NodeType]:
        return vertices.nodes(self.cluster, self.subject.nodes, filter)

    @paged_field(description="The pods on them.")
    def pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        return placed.PodType.page(self.cluster, self.cluster.pods_on(self.subject.nodes), filter)

    @paged_field(description="The pairs whose path uses what fails, whether or not they have another.")
    def holds(self) -> Page[HoldType]:
        return HoldType.page(self.cluster, self.subject.holds)


@strawberry.type(name="BrokenRule", description="A placed pod's hard network term that does not hold.")
class BrokenRuleType(SubjectType[graph.BrokenRule]):
    order = SortOrder("broken rules", attrgetter("pod", "peer", "rule"), tuple[str, str, str])
    kind: str = strawberry.field(description="NoPath, Latency or Bandwidth.")
    rule: str
    message: str
    pod = related(refs.PodType | None)
    peer = related(refs.PodType | None)
    link = related(LinkType | None, description="The slowest link of the path, or the most oversubscribed.")
