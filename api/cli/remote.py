"""Asking a running server."""

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import msgspec

from api.cli.progress import Activity
from api.cli.text import warn
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.question import Json, from_json

if TYPE_CHECKING:
    from httpx import Response

T = TypeVar("T")

_CONNECT_SECONDS = 10
_PATIENCE_SECONDS = 600
_PAUSE_SECONDS = 0.2


def call(server: str, route: str, params: Mapping[str, str | int | None], body: Json | None = None) -> Any:
    """GET, or with a body POST, a route of the cluster that `server` (URL/CLUSTER) names.

    While the server answers 429, it waits as long as it is told and asks again.
    """
    import httpx  # It is slow to import, and a question about files does not need it.

    base, _, cluster = server.rstrip("/").rpartition("/")
    if "://" not in base:
        raise InputError(
            Problem("give the server and the cluster, like http://127.0.0.1:8000/demo", "--server")
        )
    token = os.environ.get("STOWAGE_TOKEN", "").strip()
    if not token or not (token.isascii() and token.isprintable()):
        raise InputError(Problem("set STOWAGE_TOKEN to one of the server's tokens", "--server"))
    try:
        send = partial(
            httpx.request,
            "GET" if body is None else "POST",
            f"{base.removesuffix('/api/v1/clusters')}/api/v1/clusters/{quote(cluster, safe='')}/{route}",
            params={name: value for name, value in params.items() if value is not None},
            content=None if body is None else msgspec.json.encode(body),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        )
        response = _when_not_busy(send)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InputError(Problem(f"cannot be reached: {error}", base)) from error
    try:
        document = msgspec.json.decode(response.content)
    except msgspec.DecodeError:
        raise InputError(
            Problem(f"answered {response.status_code} without JSON; is it Stowage?", base)
        ) from None
    if not response.is_success:
        detail = document.get("detail") if isinstance(document, dict) else None
        lines = str(detail or response.reason_phrase).splitlines()
        raise InputError(*(Problem(line, f"{base} answered {response.status_code}") for line in lines))
    return document


def _when_not_busy(send: Callable[[], "Response"]) -> "Response":
    deadline, told = time.monotonic() + _PATIENCE_SECONDS, False
    while (response := send()).status_code == HTTPStatus.TOO_MANY_REQUESTS:
        seconds = response.headers.get("Retry-After", "")
        if not seconds.isdecimal() or time.monotonic() + int(seconds) > deadline:
            break
        if not told:
            warn([f"the server is busy; asking again for up to {_PATIENCE_SECONDS // 60} minutes"])
            told = True
        time.sleep(max(int(seconds), 1))
    return response


def revision_at(server: str, time: str) -> int:
    if not time.strip():
        raise InputError(Problem("give a time, like 2025-03-01T14:30", "--at"))
    for entry in call(server, "revisions/", {"at": time, "page_size": 1})["results"]:
        return int(entry["revision"])
    raise InputError(Problem("no revision that is kept is as old as that", "--at"))


def decoded(kind: type[T], document: object) -> T:
    """A server's answer as a struct."""
    try:
        return from_json(kind, document)
    except msgspec.ValidationError as error:
        message = f"its answer cannot be read ({error}); does it run another version of Stowage?"
        raise InputError(Problem(message, "--server")) from None


def analyse(server: str, question: str, request: Json, revision: int | None, activity: Activity) -> Json:
    """Submits an analysis and waits. Its result gets the analysis's id as `analysis`. Ctrl-C cancels it."""
    job = call(server, f"analyses/{question}/", {"revision": revision}, request)
    route, told = f"analyses/{job['id']}/", ""
    try:
        while job["state"] in ("waiting", "running"):
            job = call(server, route, {"wait": 1})
            if (news := f"Analysis {job['id']} is {job['state']}. {job['note']}".strip()) != told:
                activity.begin(told := news)
            activity.advance(job["done"], job["total"])
            time.sleep(0 if job["finished_at"] else _PAUSE_SECONDS)  # A busy server may not wait at all.
    except KeyboardInterrupt:
        with suppress(InputError):
            call(server, f"{route}cancel/", {}, {})
        raise
    if job["state"] != "done":
        raise InputError(*map(Problem, (job["error"] or f"analysis {job['id']} was cancelled").splitlines()))
    return {**job["result"], "analysis": job["id"]}
