"""Links, paths, and the bandwidth that pods hold on them."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

import strawberry

from api.graphql.filters import LinkFilter, NodeFilter, PodFilter
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import Long, as_is, micros
from api.graphql.survey import Survey
from api.graphql.types import placed, refs, vertices
from scheduler_core import network as graph

_LINKS = SortOrder("links", attrgetter("name"))
_HOLDS = SortOrder("holds", attrgetter("source", "target"), tuple[str, str])
_RULES = SortOrder("broken rules", attrgetter("pod", "peer", "rule"), tuple[str, str, str])


@strawberry.type(name="Link")
class LinkType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[graph.Link]
    name: str
    latency_micros: float = strawberry.field(description="One way.")
    bandwidth_bps: Long
    assumed: bool = strawberry.field(
        description="Derived from labels or other objects, with assumed figures."
    )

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
        return holds(self.cluster, self.cluster.network.holds(link=self.name), first, after)

    @strawberry.field(description="What would be lost if it failed.")
    def cut_off(self) -> CutType:
        return CutType(cluster=self.cluster, cut=self.cluster.network.cut_off([self.subject]))


@strawberry.type(name="Path", description="Of least latency, and among equals with most free bandwidth.")
class PathType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[graph.NetworkPath]
    latency_micros: float = strawberry.field(description="One way.")
    bandwidth_bps: Long | None = strawberry.field(
        description="Its narrowest link's. Null if it uses no link."
    )
    free_bps: Long | None
    assumed: bool = strawberry.field(description="Whether any of its links is.")

    @strawberry.field(description="From the source to the target, both included.")
    def hops(self) -> list[refs.VertexType]:
        return [vertices.vertex(self.cluster, each) for each in self.subject.vertices]

    @strawberry.field
    def links(self) -> list[LinkType]:
        return [link(self.cluster, each) for each in self.subject.links]


@strawberry.type(name="Hold", description="The bandwidth that one pair of pods holds along its path.")
class HoldType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[graph.HeldBandwidth]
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
        return [link(self.cluster, each) for each in self.subject.links]


@strawberry.type(name="Cut", description="What a failure would cut off.")
class CutType:
    cluster: strawberry.Private[Survey]
    cut: strawberry.Private[graph.CutOff]

    @strawberry.field(description="Those that fail, or lose their way to the largest part of the rest.")
    def nodes(
        self, filter: NodeFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[refs.NodeType]:
        return vertices.nodes(self.cluster, self.cut.nodes, filter, first, after)

    @strawberry.field(description="The pods on them.")
    def pods(
        self, filter: PodFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[refs.PodType]:
        return placed.pods(self.cluster, self.cluster.pods_on(self.cut.nodes), filter, first, after)

    @strawberry.field(description="The pairs whose path uses what fails, whether or not they have another.")
    def holds(self, first: First = PAGE_SIZE, after: After = None) -> Page[HoldType]:
        return holds(self.cluster, self.cut.holds, first, after)


@strawberry.type(name="BrokenRule", description="A placed pod's hard network term that does not hold.")
class BrokenRuleType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[graph.BrokenRule]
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
        return link(self.cluster, self.subject.link) if self.subject.link else None


def link(cluster: Survey, subject: graph.Link) -> LinkType:
    return LinkType(
        cluster=cluster,
        subject=subject,
        name=subject.name,
        latency_micros=micros(subject.latency_ns),
        bandwidth_bps=Long(subject.bandwidth_bps),
        assumed=subject.assumed,
    )


def path(cluster: Survey, subject: graph.NetworkPath) -> PathType:
    return PathType(
        cluster=cluster,
        subject=subject,
        latency_micros=micros(subject.latency_ns),
        bandwidth_bps=as_is(subject.bandwidth_bps),
        free_bps=as_is(subject.free_bps),
        assumed=subject.assumed,
    )


def links(
    cluster: Survey, subjects: Sequence[graph.Link], filter: LinkFilter | None, first: int, after: str | None
) -> Page[LinkType]:
    keep = filter.test(cluster) if filter else None
    return page(subjects, _LINKS, lambda each: link(cluster, each), first, after, keep)


def holds(
    cluster: Survey, subjects: Sequence[graph.HeldBandwidth], first: int, after: str | None
) -> Page[HoldType]:
    def show(each: graph.HeldBandwidth) -> HoldType:
        return HoldType(
            cluster=cluster, subject=each, bandwidth_bps=Long(each.bandwidth_bps), recorded=each.recorded
        )

    return page(subjects, _HOLDS, show, first, after)


def broken_rules(cluster: Survey, first: int, after: str | None) -> Page[BrokenRuleType]:
    def show(each: graph.BrokenRule) -> BrokenRuleType:
        return BrokenRuleType(
            cluster=cluster, subject=each, kind=each.kind, rule=each.rule, message=each.message
        )

    return page(cluster.broken_rules, _RULES, show, first, after)
