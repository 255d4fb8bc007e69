"""A long question, asked of a running server and followed to its end."""

import time
from contextlib import suppress
from typing import Any

from api.cli.progress import Activity
from api.cli.remote import call
from api.cli.render import Json
from scheduler_core.objects.errors import InputError, Problem

_PAUSE_SECONDS = 0.2


def analyse(
    server: str, question: str, request: dict[str, Any], revision: int | None, activity: Activity
) -> Json:
    """The result, with the analysis's number under `analysis`. Ctrl-C cancels it."""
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
