"""How evenly the pods under each topology spread constraint lie."""

from __future__ import annotations

from operator import itemgetter

import strawberry

from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import as_is
from api.graphql.survey import Survey, ownership
from api.graphql.survey.spreads import Stated
from api.graphql.types import placed, refs, vertices
from scheduler_core.plugins.spread_rules import Spread

_COUNTS = SortOrder("spread counts", itemgetter(0))


@strawberry.type(name="SpreadCount")
class SpreadCountType:
    cluster: strawberry.Private[Survey]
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
class SpreadConstraintType:
    cluster: strawberry.Private[Survey]
    stated: strawberry.Private[Stated]
    spread: strawberry.Private[Spread]
    namespace: str
    selector: str
    topology_key: str
    when_unsatisfiable: str
    max_skew: int
    skew: int = strawberry.field(
        description="The fullest domain less the emptiest, or less 0 below minDomains."
    )
    exceeded: bool = strawberry.field(description="Whether `skew` is above `maxSkew`.")

    @strawberry.field(description="For each eligible domain.")
    def counts(self, first: First = PAGE_SIZE, after: After = None) -> Page[SpreadCountType]:
        spread = self.spread
        found = sorted(
            (spread.domains.values[each], int(spread.per_domain[each])) for each in spread.reach.domains
        )

        def show(each: tuple[str | None, int]) -> SpreadCountType:
            return SpreadCountType(
                cluster=self.cluster, label=self.topology_key, value=each[0] or "", count=each[1]
            )

        return page(found, _COUNTS, show, first, after)

    @strawberry.field(description="Of a pod that states it.")
    def workload(self) -> refs.WorkloadType | None:
        found = ownership.workload_of(self.cluster.state.catalog, self.stated.holder.pod)
        return placed.workload(self.cluster, found) if found else None


def constraint(cluster: Survey, stated: Stated) -> SpreadConstraintType:
    spread, terms = stated.on(cluster.state), stated.rule.constraint
    skew = spread.skew(spread.per_domain)
    return SpreadConstraintType(
        cluster=cluster,
        stated=stated,
        spread=spread,
        namespace=spread.namespace,
        selector=str(spread.selector),
        topology_key=terms.topology_key,
        when_unsatisfiable=terms.when_unsatisfiable,
        max_skew=terms.max_skew,
        skew=skew,
        exceeded=skew > terms.max_skew,
    )
