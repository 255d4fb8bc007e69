"""Errors outside the REST views: a page for a browser, a problem document for anything else."""

import sys
from http import HTTPStatus

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import is_valid_path
from django.utils.log import log_response

from api.problems import problem
from tasks import disk

DISK_FULL = "The disk is full, so nothing can be stored. The service recovers when there is room."


def wants_page(request: HttpRequest) -> bool:
    return "text/html" in request.headers.get("Accept", "") and not request.path.startswith("/api/v1/")


def error(
    request: HttpRequest, status: int, detail: str, headers: dict[str, str] | None = None
) -> HttpResponse:
    if not wants_page(request):
        return problem(status, detail, headers=headers)
    # Rendered without the request, whose user would be looked up in a database that may be down.
    page = render_to_string("web/error.html", {"title": HTTPStatus(status).phrase, "detail": detail})
    return HttpResponse(page, status=status, headers=headers)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if disk.note_refused_write(exception):  # Django takes a session that it cannot save to be a deleted one.
        return _unavailable(request, DISK_FULL, exception)
    if isinstance(exception, DisallowedHost):
        return error(request, 400, "This host name is not served. Add it to STOWAGE_ALLOWED_HOSTS.")
    return error(request, 400, str(exception) or "The request cannot be read.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return error(request, 403, str(exception))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return error(request, 403, f"The CSRF check failed: {reason} Reload the page and try again.")


def not_found(request: HttpRequest, exception: Http404) -> HttpResponse:
    if request.resolver_match:
        return error(request, 404, str(exception))
    if is_valid_path(f"{request.path_info}/"):
        return error(request, 404, f"The route ends in a slash: {request.path}/")
    return error(request, 404, f"There is no route {request.path}. /api/docs/ lists them.")


def server_error(request: HttpRequest) -> HttpResponse:
    cause = sys.exception()
    if disk.note_refused_write(cause):
        return _unavailable(request, DISK_FULL, cause)
    if not isinstance(cause, OperationalError | InterfaceError):
        return error(request, 500, "The server failed. Its log has the cause.")
    # SQLite says only "disk I/O error" when it has no room for the index of its write-ahead log.
    if settings.EMBEDDED and disk.is_full():
        return _unavailable(request, DISK_FULL, cause)
    return _unavailable(request, "The database is not available. Try again shortly.", cause)


def _unavailable(request: HttpRequest, detail: str, cause: BaseException | None) -> HttpResponse:
    response = error(request, 503, detail, {"Retry-After": "5"})
    # One line in place of Django's traceback, which an outage would repeat for every request.
    log_response("%s: %s", detail.partition(".")[0], cause, response=response, request=request)
    return response
