"""What every request passes through."""

from collections.abc import Callable
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.http import HttpRequest, HttpResponseBase, HttpResponseNotAllowed, JsonResponse
from django.utils.cache import add_never_cache_headers

from api.accounts.identity import bearer_secret, identify
from api.problems import problem
from tasks import disk
from tasks.health import broker_reachable
from web.errors import DISK_FULL, error, wants_page

Handler = Callable[[HttpRequest], HttpResponseBase]

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def probes(handle: Handler) -> Handler:
    """Answers health checks first: they come by plain HTTP, to whatever address the process has.

    They need no credentials, so they tell nothing but yes or no.
    """
    checks = {"/healthz": _live, "/readyz": _ready}

    def middleware(request: HttpRequest) -> HttpResponseBase:
        return checks.get(request.path_info.removesuffix("/"), handle)(request)

    return middleware


def _live(request: HttpRequest) -> HttpResponseBase:
    return JsonResponse({"status": "ok"})


def _ready(request: HttpRequest) -> HttpResponseBase:
    # A database that is down raises here, and becomes a 503 as on any other route.
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    if disk.is_full():
        return problem(503, DISK_FULL, headers={"Retry-After": "5"})
    if not broker_reachable():
        return problem(503, "Redis is not available.", headers={"Retry-After": "5"})
    return _live(request)


def hardening(handle: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        request.get_host()
        # PostgreSQL cannot compare text that holds NUL.
        if "\0" in request.path or any("\0" in "".join(values) for _, values in request.GET.lists()):
            return error(request, 400, "The address holds a NUL character (%00).")
        response = handle(request)
        if isinstance(response, HttpResponseNotAllowed):
            detail = f'Method "{request.method}" not allowed.'
            response = error(request, 405, detail, {"Allow": response["Allow"]})
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        add_never_cache_headers(response)
        return response

    return middleware


class SignInRequired(LoginRequiredMiddleware):
    """Django's login check, which here also accepts a bearer token and answers a program with 401."""

    def process_view(self, request: HttpRequest, view_func: Any, *arguments: Any) -> HttpResponseBase | None:
        request.user = identify(request) or AnonymousUser()
        if request.user.is_authenticated:
            # Another site cannot make a browser send a token, so only sessions need the CSRF check.
            request.csrf_processing_done = bearer_secret(request) is not None  # type: ignore[attr-defined]
        elif hasattr(view_func, "cls"):  # REST framework exempts all of its views from Django's check.
            return self.handle_no_permission(request, view_func)
        return super().process_view(request, view_func, *arguments)

    def handle_no_permission(self, request: HttpRequest, view_func: Any) -> HttpResponseBase:  # type: ignore[override]
        if bearer_secret(request) is not None:
            detail = "The token is unknown, expired or revoked."
        elif wants_page(request):
            return super().handle_no_permission(request, view_func)
        else:
            detail = "Send a token as `Authorization: Bearer TOKEN`, or sign in at /sign-in/."
        return error(request, 401, detail, {"WWW-Authenticate": 'Bearer realm="stowage"'})
