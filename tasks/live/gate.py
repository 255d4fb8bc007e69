"""The one door through which a managed cluster is written to."""

import threading

from django.utils import timezone

from scheduler_core.store.leases import FencedLease
from tasks.live.client import Client
from tasks.live.election import Election
from tasks.live.feed import Feed


class ClosedError(Exception):
    """Nothing was sent."""


class Gate:
    def __init__(
        self,
        client: Client,
        lease: FencedLease,
        feed: Feed,
        election: Election | None,
        ended: threading.Event,
    ) -> None:
        """Without an election it is a dry run."""
        self.client = client
        self.lease = lease
        self.dry_run = election is None
        self._feed = feed
        self._election = election
        self._ended = ended
        self._paused = True
        self.closed_at = timezone.now()
        """When it was last found closed."""

    def open(self) -> bool:
        """Looks at the pause switch and the epoch too, so it needs the database."""
        self._paused = self.lease.read("paused")
        if obstacle := self._obstacle():
            self.closed_at = timezone.now()
        return not obstacle

    def check(self) -> None:
        if obstacle := self._obstacle():
            raise ClosedError(obstacle)

    def write(self, method: str, path: str, body: object, patch: str = "merge") -> None:
        self.check()
        if not self.dry_run:
            self.client.write(method, path, body, patch=patch)

    def _obstacle(self) -> str:
        if self._ended.is_set() or (self._election and not self._election.leading):
            return "this replica no longer leads"
        return "the cluster is paused" if self._paused else "" if self._feed.fresh else "the watch is stale"


def path_of(collection: str, key: str) -> str:
    """Of an object in the core group."""
    namespace, _, name = key.rpartition("/")
    return (
        f"/api/v1/namespaces/{namespace}/{collection}/{name}" if namespace else f"/api/v1/{collection}/{name}"
    )
