"""Exceptions raised in a REST view, turned into problem documents."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import DataError
from django.http import Http404, HttpResponse
from rest_framework.exceptions import APIException, ValidationError
from rest_framework.settings import api_settings

from api.allowance import TooManyError
from api.problems import ConflictError, problem
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.rebalance.applying import StalePlanError
from scheduler_core.store.models import Cluster
from scheduler_core.store.past import CompactedError
from tasks.analyses.jobs import NotApplicableError
from tasks.clusters import ChangedError, NameTakenError, ReadOnlyError


def problems_of(detail: Any, field: str = "") -> Iterator[Problem]:
    """Flattens the errors of a serializer or a filter set."""
    if isinstance(detail, dict):
        for name, inner in detail.items():
            part = "" if name == api_settings.NON_FIELD_ERRORS_KEY else str(name)
            yield from problems_of(inner, f"{field}.{part}".strip("."))
    elif isinstance(detail, list):
        for inner in detail:
            yield from problems_of(inner, field)
    else:
        yield Problem(str(detail), field=field)


def as_problem(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """None leaves the exception to the site's handler, which answers 500 or 503."""
    if isinstance(error, ValidationError):
        error = InputError(*problems_of(error.detail))
    match error:
        case NameTakenError() | ReadOnlyError() | ConflictError() | StalePlanError() | NotApplicableError():
            return problem(409, str(error))
        case ChangedError():
            return problem(
                412 if "If-Match" in context["request"].headers else 409, str(error), error.problems
            )
        case CompactedError():
            return problem(410, str(error))
        case TooManyError():
            return problem(429, str(error), headers=error.headers)
        case InputError():
            return problem(400, str(error), error.problems)
        case PermissionDenied():
            return problem(403, str(error))
        case Http404():
            return problem(404, str(error))
        case Cluster.DoesNotExist():
            return problem(404, "The cluster was deleted meanwhile.")
        case DataError():
            return problem(400, "The request holds a value that the database cannot store, such as NUL.")
        case APIException():
            return problem(error.status_code, str(error.detail))
    return None
