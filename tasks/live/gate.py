"""Every write to a managed cluster goes through here."""

import threading
from dataclasses import dataclass

from django.utils import timezone

from scheduler_core.store.leases import FencedLease
from tasks.live.client import ApiClient
from tasks.live.election import LeaderElector
from tasks.live.informer import Informer


class GateClosedError(Exception):
    """Writing is not allowed at the moment, so nothing was sent."""


@dataclass(eq=False, repr=False)
class WriteGate:
    """Lets writes through only while this replica leads, the cluster is not paused and the watch is fresh.

    Without an election it is a dry run.
    """

    client: ApiClient
    lease: FencedLease
    _informer: Informer
    _election: LeaderElector | None
    _ended: threading.Event

    def __post_init__(self) -> None:
        self.dry_run = self._election is None
        self.sender = {"actor": self.lease.holder, "epoch": self.lease.fence}
        """The columns of the audit log that name this replica."""
        self._paused = True
        self.closed_at = timezone.now()
        """When it was last found closed."""

    def open(self) -> bool:
        """Whether writing is allowed now. It reads the pause switch and the epoch from the database."""
        self._paused = self.lease.read("paused")
        if obstacle := self._obstacle():
            self.closed_at = timezone.now()
        return not obstacle

    def check(self) -> None:
        if obstacle := self._obstacle():
            raise GateClosedError(obstacle)

    def write(self, method: str, path: str, body: object, patch: str = "merge") -> bytes:
        """The server's reply, which is empty in a dry run."""
        self.check()
        return b"" if self.dry_run else self.client.write(method, path, body, patch=patch)

    def _obstacle(self) -> str:
        if self._ended.is_set() or (self._election and not self._election.leading):
            return "this replica no longer leads"
        if self._paused:
            return "the cluster is paused"
        return "" if self._informer.fresh else "the watch is stale"


def path_of(collection: str, key: str) -> str:
    """The API path of an object in the core group."""
    namespace, _, name = key.rpartition("/")
    return (
        f"/api/v1/namespaces/{namespace}/{collection}/{name}" if namespace else f"/api/v1/{collection}/{name}"
    )
