"""How evenly the pods under each topology spread constraint lie."""

from __future__ import annotations

from functools import cached_property
from operator import attrgetter, itemgetter

import strawberry

from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import as_is
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType
from api.inspection import StoredCluster
from scheduler_core.inspection.spread import Distribution, StatedConstraint

_COUNTS = SortOrder("spread counts", itemgetter(0))


@strawberry.type(name="SpreadCount")
class SpreadCountType:
    cluster: strawberry.Private[StoredCluster]
    label: strawberry.Private[str]
    value: str
    count: int = strawberry.field(description="The matching pods on its eligible nodes.")

    @strawberry.field
    def domain(self) -> refs.DomainType:
        found: vertices.DomainType = as_is(vertices.domain_named(self.cluster, f"{self.label}={self.value}"))
        return found


@strawberry.type(
    name="SpreadConstraint",
    description="A topology spread constraint that pods state, counted as the scheduler counts it.",
)
class SpreadConstraintType(SubjectType[StatedConstraint]):
    order = SortOrder("spread constraints", attrgetter("sort_key"), tuple[str, ...])
    paths = {
        "namespace": "holder.identity.namespace",
        "selector": "rule.selector",
        **{name: f"rule.constraint.{name}" for name in ("topology_key", "when_unsatisfiable", "max_skew")},
    }
    namespace: str
    selector: str
    topology_key: str
    when_unsatisfiable: str
    max_skew: int

    @cached_property
    def distribution(self) -> Distribution:
        return self.subject.distribution(self.cluster.state)

    @strawberry.field(description="The fullest domain less the emptiest, or less 0 below minDomains.")
    def skew(self) -> int:
        return self.distribution.skew

    @strawberry.field(description="Whether `skew` is above `maxSkew`.")
    def exceeded(self) -> bool:
        return self.distribution.exceeded

    @strawberry.field(description="For each eligible domain.")
    def counts(self, first: First = PAGE_SIZE, after: After = None) -> Page[SpreadCountType]:
        def show(each: tuple[str, int]) -> SpreadCountType:
            return SpreadCountType(
                cluster=self.cluster, label=self.topology_key, value=each[0], count=each[1]
            )

        return page(sorted(self.distribution.counts().items()), _COUNTS, show, first, after)

    @strawberry.field(description="Of a pod that states it.")
    def workload(self) -> refs.WorkloadType | None:
        return placed.workload(self.cluster, self.subject.holder.pod)
