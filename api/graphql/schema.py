"""The schema. `make schema` writes it to schema.graphql, and `make lint` checks that file."""

from functools import partial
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
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import SCALARS
from api.graphql.types.cluster import ClusterType, Search
from api.problems import invalid
from scheduler_core.store import models

_NAME = Annotated[str, msgspec.Meta(pattern=r"^[-a-z0-9]+$")]
_CLUSTERS = SortOrder("clusters", attrgetter("name"), _NAME, "name__gt")


@strawberry.type
class Query:
    @strawberry.field
    def cluster(self, info: strawberry.Info, name: str) -> ClusterType | None:
        if not name.isprintable():
            raise invalid("name", "a cluster's name has only lower-case letters, digits and hyphens")
        return ClusterType.of(info.context, queries.cluster_named(name))

    @paged_field
    def clusters(self, info: strawberry.Info, search: Search = None) -> Page[ClusterType]:
        clusters = models.Cluster.objects.select_related("connection").order_by("name")
        rows = filtered_rows(NameFilterSet, clusters, {"search": search})
        return Page(rows, _CLUSTERS, partial(ClusterType.of, info.context))


class QuietSchema(strawberry.Schema):
    def process_errors(self, errors: list[GraphQLError], execution_context: Any = None) -> None:
        """A client's mistakes do not belong in the log. api.graphql.running logs the server's."""


schema = QuietSchema(
    Query,
    config=StrawberryConfig(scalar_map=SCALARS),
    extensions=[lambda: MaxTokensLimiter(MAX_TOKENS), LimitsExtension],
)
