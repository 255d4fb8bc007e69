"""Each caller's allowance of questions."""

import threading
from math import ceil
from time import monotonic

from cachetools import LRUCache
from django.conf import settings

from api import concurrency
from api.accounts.models import User
from scheduler_core.store import past
from scheduler_core.store.models import Cluster
from scheduler_core.store.warm import Snapshot

HEAVY = 20
"""How many plain questions a job, a search for fixes or a look at the past counts as."""

# For each user, when all that was spent will have been earned back.
_repaid_at: LRUCache[str, float] = LRUCache(10_000)
_lock = threading.Lock()


class TooManyError(Exception):
    """The caller must wait before asking again: HTTP 429."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.headers = {"Retry-After": str(seconds)}


def charge(user: object, *, heavy: bool = False) -> None:
    """Takes one question from the user's allowance, or raises TooManyError.

    A minute's allowance may be spent at once, and comes back evenly. Each process counts for itself.
    """
    name, now = name_of(user), monotonic()
    concurrency.count_as_question(name)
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
) -> Snapshot:
    """The state to ask a question of, charged to the user."""
    charge(user, heavy=heavy or revision is not None)
    return past.snapshot_at(cluster, revision)


def name_of(user: object) -> str:
    return user.username if isinstance(user, User) else ""
