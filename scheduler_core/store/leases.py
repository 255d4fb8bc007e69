"""Leases: how one process gets a row to itself for a while, and how another takes over when it dies.

A lease is a holder's name and an expiry time in the row. It is taken by one conditional UPDATE, so only one
process can win. An expired lease stays good until somebody else takes it.
"""

import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db.models import F, Model, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from scheduler_core.store import writing
from scheduler_core.store.models import (
    Analysis,
    AnalysisPart,
    Cluster,
    Connection,
    Lease,
    Reservation,
    Worker,
)

M = TypeVar("M", bound=Model)


class LeaseLostError(Exception):
    """Another process has taken the lease over, or its cluster was deleted."""


@dataclass(frozen=True)
class LeaseTable(Generic[M]):
    """A model whose rows can be leased, and the columns that hold the lease.

    The methods that write return the number of rows changed, and set any other `columns` in the same UPDATE.
    """

    model: type[M]
    holder: str
    expires: str
    fence: str = ""
    """A counter that rises each time the lease is taken, so that an earlier holder's writes are refused."""
    clock: Callable[[], Now | datetime] = Now
    """By default the database's, so that the clocks of workers need not agree."""

    def expired(self) -> Q:
        return Q((f"{self.expires}__lte", self.clock()))

    def held_by(self, holder: str) -> QuerySet[M]:
        return self.model._default_manager.filter(Q((self.holder, holder)))

    def acquire(self, pk: int, holder: str, *, force: bool = False) -> M | None:
        """Takes one row and returns it. Without `force`, returns None while another holder's lease runs."""
        free = Q() if force else Q((f"{self.holder}__in", ["", holder])) | self.expired()
        taken = self.take(self.model._default_manager.filter(free, pk=pk), holder)
        return self.held_by(holder).filter(pk=pk).first() if taken else None

    def take(self, rows: QuerySet[M], holder: str, **columns: object) -> int:
        """Takes all of `rows`, whoever holds them."""
        fence = {self.fence: F(self.fence) + 1} if self.fence else {}
        return self.renew(rows, **{self.holder: holder, **fence, **columns})

    def renew(self, rows: QuerySet[M], **columns: object) -> int:
        expiry = self.clock() + timedelta(seconds=settings.LEASE_SECONDS)
        return rows.update(**{self.expires: expiry, **columns})

    def release(self, rows: QuerySet[M], **columns: object) -> int:
        return rows.update(**{self.holder: "", self.expires: None, **columns})


SCHEDULERS = LeaseTable(Lease, "holder", "expires_at", "fence")
CONNECTORS = LeaseTable(Connection, "holder", "expires_at", "epoch")
ANALYSES = LeaseTable(Analysis, "claim", "claimed_until")
ANALYSIS_PARTS = LeaseTable(AnalysisPart, "claim", "claimed_until")
# `due_at` also holds the binding stages' timers, which run on the worker's clock.
RESERVATIONS = LeaseTable(Reservation, "claim", "due_at", clock=lambda: timezone.now())


class FencedLease:
    """A cluster's lease as its holder took it. Methods raise LeaseLostError once it is somebody else's."""

    def __init__(self, table: LeaseTable[M], row: M) -> None:
        self.cluster_id: int = row.pk
        self.holder: str = getattr(row, table.holder)
        self.fence: int = getattr(row, table.fence)
        self._table: LeaseTable[Any] = table
        self._row = table.held_by(self.holder).filter(Q((table.fence, self.fence)), pk=row.pk)

    def read(self, column: str) -> Any:
        for value in self._row.values_list(column, flat=True):
            return value
        raise LeaseLostError

    def verify(self) -> None:
        self.read(self._table.fence)

    def revision(self) -> int:
        """The cluster's newest revision."""
        return int(self.read("cluster__revision"))

    def renew(self, **columns: object) -> None:
        """Extends the lease and stores `columns`. Nobody can take over until the transaction ends."""
        if not self._table.renew(self._row, **columns):
            raise LeaseLostError

    def release(self) -> None:
        """Hands the lease back. Does nothing if it is lost already."""
        self._table.release(self._row)


def new_holder_name() -> str:
    """A name that no other holder has: host:pid:token."""
    return f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(4)}"


def renewal_seconds() -> float:
    """How often a holder renews. It can then miss one renewal and keep its lease."""
    return float(settings.LEASE_SECONDS / 3)


def locked(cluster_id: int) -> AbstractContextManager[Cluster]:
    """The cluster's write lock, for a background process. It is lost if that freezes for a whole lease."""
    return writing.locked(cluster_id, stall_seconds=settings.LEASE_SECONDS)


def holder(cluster_id: int) -> str | None:
    """The worker whose lease to schedule the cluster is running."""
    live = Lease.objects.filter(cluster_id=cluster_id, expires_at__gt=Now())
    return live.values_list("holder", flat=True).first()


def live_workers() -> QuerySet[Worker]:
    recently = Now() - timedelta(seconds=settings.LEASE_SECONDS)
    return Worker.objects.filter(seen_at__gt=recently).order_by("name")


def least_loaded(role: str) -> str | None:
    """The live worker of a role that holds the fewest leases."""
    names = [name for name, roles in live_workers().values_list("name", "roles") if role in roles]
    held = Counter(Lease.objects.filter(holder__in=names).values_list("holder", flat=True))
    return min(names, key=held.__getitem__, default=None)
