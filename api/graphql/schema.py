"""The schema, and running a query. `make schema` writes schema.graphql, and `make lint` checks that file."""

import logging
from functools import partial
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import strawberry
from django.db import DataError, InterfaceError, OperationalError
from django.http import Http404
from graphql import GraphQLError
from strawberry.extensions import MaxTokensLimiter
from strawberry.schema.config import StrawberryConfig
from strawberry.schema.exceptions import CannotGetOperationTypeError, InvalidOperationTypeError
from strawberry.types.graphql import OperationType

from api import queries
from api.allowance import TooManyError
from api.filters import NameFilterSet
from api.graphql.filters import filtered_rows
from api.graphql.limits import MAX_TOKENS, Exhausted, LimitsExtension
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import SCALARS
from api.graphql.types.cluster import ClusterType, RequestContext, Search
from api.problems import invalid
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.interrupts import watching
from scheduler_core.store import models
from scheduler_core.store.models import Cluster

logger = logging.getLogger(__name__)

_MAX_ERRORS = 20
_MAX_MESSAGE = 4000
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
        """A client's mistakes do not belong in the log. `execute` logs the server's."""


schema = QuietSchema(
    Query,
    config=StrawberryConfig(scalar_map=SCALARS),
    extensions=[lambda: MaxTokensLimiter(MAX_TOKENS), LimitsExtension],
)


def execute(
    user: object, query: str, variables: dict[str, Any] | None, operation: str | None
) -> dict[str, Any]:
    """Each error in the reply has a code, and none has the server's internals."""
    context = RequestContext(user)
    try:
        with watching(context.budget.check):
            result = schema.execute_sync(
                query,
                variables,
                context,
                operation_name=operation,
                allowed_operation_types=[OperationType.QUERY],
            )
    except Exhausted as error:
        return refusal("TOO_COMPLEX", str(error))
    except InvalidOperationTypeError:
        return refusal("BAD_QUERY", "Only queries are served. Make changes through /api/v1/.")
    except CannotGetOperationTypeError:
        return refusal("BAD_QUERY", f"The document has no operation{' of that name' if operation else ''}.")
    if not result.errors:
        return {"data": result.data}
    for each in result.errors:
        if isinstance(each.original_error, OperationalError | InterfaceError):
            raise each.original_error  # The site answers a database outage with 503.
    ran = any(each.path for each in result.errors)
    return {
        **({"data": result.data} if ran else {}),
        "errors": list(map(_shown, result.errors[:_MAX_ERRORS])),
    }


def refusal(code: str, message: str) -> dict[str, Any]:
    return {"errors": [{"message": message, "extensions": {"code": code}}]}


def _shown(error: GraphQLError) -> dict[str, Any]:
    code, message = _explained(error)
    return {**error.formatted, "message": message[:_MAX_MESSAGE], "extensions": {"code": code}}


def _explained(error: GraphQLError) -> tuple[str, str]:
    match cause := error.original_error:
        case None:
            return (error.extensions or {}).get("code", "BAD_QUERY"), error.message
        case GraphQLError():
            return _explained(cause)[0], error.message if error.path is None else _explained(cause)[1]
        case InputError():
            return "BAD_INPUT", str(cause)
        case TooManyError():
            return "TOO_MANY", str(cause)
        case Http404():
            return "NOT_FOUND", str(cause)
        case Cluster.DoesNotExist():
            return "NOT_FOUND", "The cluster was deleted meanwhile."
        case DataError():
            return "BAD_INPUT", "An argument holds a value that the database cannot compare, such as NUL."
        case RecursionError() if error.path is None:
            return "TOO_COMPLEX", "The query or its variables are nested too deeply."
    logger.error("GraphQL failed at %s", error.path, exc_info=cause)
    return "INTERNAL", "The server failed. Its log has the cause."
