"""Runs one query. Each error in the reply has a code, and none has the server's internals."""

import logging
from typing import Any

from django.db import DataError, InterfaceError, OperationalError
from django.http import Http404
from graphql import GraphQLError
from strawberry.schema.exceptions import CannotGetOperationTypeError, InvalidOperationTypeError
from strawberry.types.graphql import OperationType

from api.allowance import TooManyError
from api.graphql.limits import Exhausted
from api.graphql.schema import schema
from api.graphql.types.cluster import RequestContext
from scheduler_core.objects.errors import InputError
from scheduler_core.store.models import Cluster

logger = logging.getLogger(__name__)

_MAX_ERRORS = 20
_MAX_MESSAGE = 4000


def execute(
    user: object, query: str, variables: dict[str, Any] | None, operation: str | None
) -> dict[str, Any]:
    try:
        result = schema.execute_sync(
            query,
            variables,
            RequestContext(user),
            operation_name=operation,
            allowed_operation_types=[OperationType.QUERY],
        )
    except Exhausted as error:
        return _refusal("TOO_COMPLEX", str(error))
    except InvalidOperationTypeError:
        return _refusal("BAD_QUERY", "Only queries are served. Make changes through /api/v1/.")
    except CannotGetOperationTypeError:
        return _refusal("BAD_QUERY", f"The document has no operation{' of that name' if operation else ''}.")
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


def _refusal(code: str, message: str) -> dict[str, Any]:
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
