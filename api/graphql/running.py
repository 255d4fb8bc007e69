"""Runs one query, and gives the reply as JSON data."""

from typing import Any

from strawberry.schema.exceptions import CannotGetOperationTypeError, InvalidOperationTypeError
from strawberry.types.graphql import OperationType

from api.graphql import errors
from api.graphql.context import RequestContext
from api.graphql.limits import Exhausted
from api.graphql.schema import schema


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
    ran = any(each.path for each in result.errors)
    return {**({"data": result.data} if ran else {}), "errors": errors.shown(result.errors)}


def _refusal(code: str, message: str) -> dict[str, Any]:
    return {"errors": [{"message": message, "extensions": {"code": code}}]}
