"""What every request passes through."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.contrib.auth.models import AnonymousUser
from django.db import connection
from django.http import (
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    HttpResponseNotAllowed,
    JsonResponse,
    StreamingHttpResponse,
)
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin

from api import allowance, concurrency
from api.accounts.identity import bearer_secret, identify
from api.concurrency import CallerGone, RunningRequest, ServerBusy
from api.permissions import Action
from api.problems import problem
from scheduler_core.objects.interrupts import watching
from tasks import disk
from tasks.health import broker_reachable
from web.errors import DISK_FULL, error, wants_page

Handler = Callable[[HttpRequest], HttpResponseBase]

_CLIENT_CLOSED_REQUEST = 499  # As nginx logs it.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def taking_turns(handle: Handler) -> Handler:
    """Makes every request known to the long ones, which pause for it."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        with ExitStack() as until_sent:
            running = RunningRequest(request.META.get("gunicorn.socket"))
            until_sent.callback(running.close)
            token = concurrency.current.set(running)
            try:
                response = handle(request)
            finally:
                concurrency.current.reset(token)
            if isinstance(response, StreamingHttpResponse) and running.asker is not None:
                response.streaming_content = _ChunksInTurn(iter(response), running)
                until_sent.pop_all()
            return response

    return middleware


class _ChunksInTurn:
    """An answer that is encoded as it is sent. Its question keeps its seat until Django closes this."""

    def __init__(self, chunks: Iterator[bytes], running: RunningRequest) -> None:
        self._chunks, self._running = chunks, running
        self.close = running.close

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._chunks:
            yield chunk
            self._running.give_way()


class InterruptibleReads(MiddlewareMixin):
    """Calls a view that only reads, so that it can be paused, refused or abandoned. It must be the last.

    A write holds a lock, and is carried out whether or not its caller waits.
    """

    def process_view(self, request: HttpRequest, view: Any, args: Any, kwargs: Any) -> Any:
        running = concurrency.current.get()
        assert running is not None
        if request.method not in ("GET", "HEAD"):
            kind = getattr(view, "cls", None) or getattr(view, "view_class", None)
            if getattr(kind, "needs", None) is not Action.READ:
                return None
            running.asker = allowance.name_of(request.user)
        try:
            with watching(running.check):
                return view(request, *args, **kwargs)
        except ServerBusy as refusal:
            return error(request, 429, str(refusal), refusal.headers)
        except CallerGone:
            return HttpResponse(status=_CLIENT_CLOSED_REQUEST)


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
