"""Leader election through a coordination.k8s.io Lease. No clocks are compared, so they need not agree."""

import logging
import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import msgspec

from tasks.live.client import ApiClient, ApiError

logger = logging.getLogger(__name__)


def micro_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class LeaderElector:
    """Takes, renews and gives up the Kubernetes Lease for one replica."""

    def __init__(self, client: ApiClient, lease: str, identity: str, seconds: float) -> None:
        """`lease` is namespace/name."""
        self._client = client
        self._namespace, _, self._name = lease.partition("/")
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{self._namespace}/leases"
        self._identity = identity
        self._seconds = math.ceil(seconds)
        self._seen: object = None
        self._seen_at = self._valid_until = -math.inf
        self.retry_seconds = self._seconds / 7.5
        self.holder = ""
        """As last read."""
        self.error = ""
        """Why the last try failed, unless another replica was only quicker."""

    @property
    def leading(self) -> bool:
        """Whether this replica may act. It stops a third of the lease before another may take over."""
        return time.monotonic() < self._valid_until

    @property
    def deposed(self) -> bool:
        return self.holder not in ("", self._identity)

    def run(self) -> None:
        """Takes or renews the lease if it may. Call it every `retry_seconds`."""
        began = time.monotonic()
        try:
            lease = self._read()
            if self._is_free(lease):
                self._write(lease, self._identity)
                self.holder, self._valid_until = self._identity, began + self._seconds * 2 / 3
            else:
                self._valid_until = -math.inf
            self.error = ""
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                self.error = error.explained
                logger.warning("Cannot hold the Lease %s/%s: %s", self._namespace, self._name, error)

    def resign(self) -> None:
        self._valid_until = -math.inf
        with suppress(ApiError):
            if (lease := self._read()) and lease["spec"].get("holderIdentity") == self._identity:
                self._write(lease, "")

    def _read(self) -> Any:
        try:
            lease = msgspec.json.decode(
                self._client.get(f"{self._leases}/{self._name}", seconds=self._seconds / 3)
            )
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None
        return {"spec": {}} | lease

    def _is_free(self, lease: Any) -> bool:
        # A deleted Lease counts as held for a while yet, as its holder may not have noticed.
        if lease and lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], time.monotonic()
            self.holder = lease["spec"].get("holderIdentity", "")
        seconds = lease["spec"].get("leaseDurationSeconds", 0) if lease else self._seconds
        return not self.deposed or time.monotonic() > self._seen_at + seconds

    def _write(self, lease: Any, holder: str) -> None:
        """Writes the Lease with the resourceVersion that was read, so only one of two replicas wins."""
        spec, now = lease["spec"] if lease else {"leaseTransitions": -1}, micro_time()
        if holder and spec.get("holderIdentity") != holder:
            spec = spec | {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", 0) + 1}
        spec = spec | {"holderIdentity": holder, "leaseDurationSeconds": self._seconds, "renewTime": now}
        method, path = ("PUT", f"{self._leases}/{self._name}") if lease else ("POST", self._leases)
        body = (lease or {"metadata": {"name": self._name}}) | {"spec": spec}
        self._client.write(method, path, body, seconds=self._seconds / 3)
