"""How evenly the pods under each topology spread constraint lie."""

from __future__ import annotations

from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import strawberry

from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.types import placed, refs
from api.graphql.types.base import SubjectType, related
from scheduler_core.inspection.spread import Distribution, StatedConstraint


class DomainCount(NamedTuple):
    domain: str
    value: str
    pods: int


@strawberry.type(name="SpreadCount")
class SpreadCountType(SubjectType[DomainCount]):
    order = SortOrder("spread counts", attrgetter("value"))
    paths = {"count": "pods"}
    value: str
    count: int = strawberry.field(description="The matching pods on its eligible nodes.")
    domain = related(refs.DomainType)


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

    @paged_field(description="For each eligible domain.")
    def counts(self) -> Page[SpreadCountType]:
        counts = sorted(self.distribution.counts().items())
        found = [DomainCount(f"{self.topology_key}={value}", value, pods) for value, pods in counts]
        return SpreadCountType.page(self.cluster, found)

    @strawberry.field(description="Of a pod that states it.")
    def workload(self) -> refs.WorkloadType | None:
        return placed.workload(self.cluster, self.subject.holder.pod)
