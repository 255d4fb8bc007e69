"""Asking a running server."""

import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from scheduler_core.objects.errors import InputError, Problem

_CONNECT_SECONDS = 10


def call(
    server: str, route: str, params: Mapping[str, str | int | None], body: dict[str, Any] | None = None
) -> Any:
    """GET, or with a body POST, a route of the cluster that `server` (URL/CLUSTER) names."""
    base, _, cluster = server.rstrip("/").rpartition("/")
    if "://" not in base:
        raise InputError(
            Problem("give the server and the cluster, like http://127.0.0.1:8000/demo", "--server")
        )
    token = os.environ.get("STOWAGE_TOKEN", "").strip()
    if not token or not (token.isascii() and token.isprintable()):
        raise InputError(Problem("set STOWAGE_TOKEN to one of the server's tokens", "--server"))
    try:
        response = httpx.request(
            "GET" if body is None else "POST",
            f"{base.removesuffix('/api/v1/clusters')}/api/v1/clusters/{quote(cluster, safe='')}/{route}",
            params={name: value for name, value in params.items() if value is not None},
            content=None if body is None else msgspec.json.encode(body),
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
        )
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
