"""Errors as a client sees them: each with a code, and none with the server's internals."""

import logging
from typing import Any

from django.db import DataError, InterfaceError, OperationalError
from django.http import Http404
from graphql import GraphQLError

from api.allowance import TooManyError
from scheduler_core.objects.errors import InputError
from scheduler_core.store.models import Cluster

logger = logging.getLogger(__name__)

_MAX_ERRORS = 20
_MAX_MESSAGE = 4000


def shown(errors: list[GraphQLError]) -> list[dict[str, Any]]:
    """A database outage is raised instead, for the site to answer 503."""
    for error in errors:
        if isinstance(error.original_error, OperationalError | InterfaceError):
            raise error.original_error
    return list(map(_shown, errors[:_MAX_ERRORS]))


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
