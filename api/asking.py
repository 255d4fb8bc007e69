"""Where every front door's questions begin, and each caller's allowance of them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from time import monotonic
from typing import Any

from cachetools import LRUCache
from django.conf import settings

from api.accounts.models import User
from api.permissions import Action, require
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.question import Progress
from scheduler_core.store import past
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs

HEAVY = 20
"""How many plain questions a job, a search for fixes or a look at the past counts as."""

MAX_EXPLAINED = 100_000_000
"""Pods times nodes. Each pair takes about ten bytes until the answer is sent."""

_BACKLOG_RETRY_SECONDS = 5

# For each user, when all that was spent will have been earned back.
_repaid_at: LRUCache[str, float] = LRUCache(10_000)
_lock = threading.Lock()


class TooManyError(Exception):
    """HTTP 429."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(seconds)}


def charge(user: object, *, heavy: bool = False) -> None:
    """A minute's allowance may be spent at once, and comes back evenly. Each process counts for itself."""
    name, now = _name_of(user), monotonic()
    cost = min(60 * (HEAVY if heavy else 1) / settings.QUESTIONS_PER_MINUTE, 60)
    with _lock:
        debt = max(_repaid_at.get(name, now) - now, 0) + cost
        if (wait := ceil(round(debt - 60, 6))) > 0:
            message = (
                f"You are asking faster than STOWAGE_QUESTIONS_PER_MINUTE allows. Try again in {wait} s."
            )
            raise TooManyError(message, wait)
        _repaid_at[name] = now + debt


def snapshot_at(
    user: object, cluster: Cluster, revision: int | None = None, *, heavy: bool = False
) -> past.HistoricalSnapshot:
    """The state to ask a question of, charged to the user."""
    charge(user, heavy=heavy or revision is not None)
    return past.snapshot_at(cluster, revision)


class _Overrun(BaseException):
    """Not an Exception, which the engine would take for a plugin's fault and carry on."""


@contextmanager
def bounded(explained_nodes: int = 0) -> Iterator[Progress]:
    """The progress callback for a what-if that a web thread answers. It refuses one that is too much."""
    deadline = monotonic() + settings.WHAT_IF_SECONDS

    def progress(done: int, total: int) -> None:
        if total * explained_nodes > MAX_EXPLAINED:
            raise _Overrun(
                f"explaining {total:,} pods on {explained_nodes:,} nodes is over the limit of "
                f"{MAX_EXPLAINED:,} verdicts; ask about fewer pods, or without `explain`"
            )
        if monotonic() > deadline:
            raise _Overrun(
                f"the what-if was stopped after {settings.WHAT_IF_SECONDS:,} seconds "
                "(STOWAGE_WHAT_IF_SECONDS); ask it as a job, at analyses/what-if/"
            )

    try:
        yield progress
    except _Overrun as overrun:
        raise InputError(Problem(str(overrun))) from None


def submit(
    user: object, cluster: Cluster, question: str, document: dict[str, Any], revision: int | None = None
) -> Analysis:
    charge(user, heavy=True)
    try:
        return jobs.submit(cluster, question, document, _name_of(user), revision)
    except jobs.BacklogError as error:
        raise TooManyError(str(error), _BACKLOG_RETRY_SECONDS) from None


def cancel(user: object, job: Analysis) -> None:
    """Anyone may cancel their own."""
    require(user, Action.READ if job.asked_by == _name_of(user) else Action.CHANGE)
    jobs.cancel(job)


def _name_of(user: object) -> str:
    return user.username if isinstance(user, User) else ""
