"""The schema. `make schema` writes it to schema.graphql, and `make lint` checks that file."""

from operator import attrgetter
from typing import Annotated, Any

import msgspec
import strawberry
from graphql import GraphQLError
from strawberry.extensions import MaxTokensLimiter
from strawberry.schema.config import StrawberryConfig

from api import queries
from api.filters import NameFilterSet
from api.graphql.filters import filtered_rows
from api.graphql.limits import MAX_TOKENS, LimitsExtension
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page_of_rows
from api.graphql.scalars import SCALARS, as_is
from api.graphql.types.cluster import ClusterType, Search
from api.problems import invalid
from scheduler_core.store import models

_CLUSTERS = SortOrder("clusters", attrgetter("name"), Annotated[str, msgspec.Meta(pattern=r"^[-a-z0-9]+$")])


@strawberry.type
class Query:
    @strawberry.field
    def cluster(self, name: str) -> ClusterType | None:
        if not name.isprintable():
            raise invalid("name", "a cluster's name has only lower-case letters, digits and hyphens")
        found: ClusterType = as_is(queries.cluster_named(name))
        return found

    @strawberry.field
    def clusters(
        self, search: Search = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[ClusterType]:
        rows = filtered_rows(
            NameFilterSet,
            models.Cluster.objects.select_related("connection").order_by("name"),
            {"search": search},
        )
        return page_of_rows(rows, _CLUSTERS, "name__gt", first, after)


class QuietSchema(strawberry.Schema):
    def process_errors(self, errors: list[GraphQLError], execution_context: Any = None) -> None:
        """A client's mistakes do not belong in the log. api.graphql.errors logs the server's."""


schema = QuietSchema(
    Query,
    config=StrawberryConfig(scalar_map=SCALARS),
    extensions=[lambda: MaxTokensLimiter(MAX_TOKENS), LimitsExtension],
)
