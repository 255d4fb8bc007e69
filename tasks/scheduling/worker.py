"""The clusters that one scheduling worker owns."""

import logging
import threading
import time
from dataclasses import dataclass

from scheduler_core.store import leases
from scheduler_core.store.models import Cluster
from scheduler_core.store.warm import over_budget
from tasks.scheduling.driver import SchedulingDriver
from tasks.waking import wake

logger = logging.getLogger(__name__)

TURN_SECONDS = 2.0
"""After this long a busy cluster goes to the back of the broker's queue, so that others get a thread."""
REST_SECONDS = 1.0
"""How long a cluster is left alone after its cycle failed."""


@dataclass
class _Slot:
    """One cluster of a worker: its driver, and whether it is running or wanted."""

    cluster_id: int
    driver: SchedulingDriver | None = None
    running: bool = False
    wanted: bool = False
    size: int = 0
    used_at: float = 0.0
    rests_until: float = 0.0

    def empty(self) -> None:
        driver, self.driver, self.size = self.driver, None, 0
        if driver:
            driver.close()


class SchedulingWorker:
    """Runs the drivers of the clusters whose leases one process holds.

    Any thread may call `schedule`. Wake-ups for a cluster that is being scheduled fold into one.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._leases = leases.SCHEDULERS.held_by(name)
        self._slots: dict[int, _Slot] = {}
        self._lock = threading.Lock()
        self._stopping = False

    @property
    def clusters(self) -> set[int]:
        """The clusters that it has been asked to schedule, and has not given up."""
        return set(self._slots)

    def schedule(self, cluster_id: int) -> None:
        """Runs cycles until the cluster is idle or its turn is over, unless another worker owns it."""
        with self._lock:
            slot = self._slots.setdefault(cluster_id, _Slot(cluster_id))
            slot.wanted = True
            if slot.running or self._stopping or time.monotonic() < slot.rests_until:
                return
            slot.running = True
        try:
            self._take_turn(slot)
        except BaseException:
            slot.empty()
            slot.rests_until = time.monotonic() + REST_SECONDS
            raise
        finally:
            with self._lock:
                slot.running, slot.used_at, unfinished = False, time.monotonic(), slot.wanted
        if unfinished and not self._stopping:
            wake(cluster_id)
        self._drop_idle()

    def renew(self) -> None:
        """Extends the leases, and forgets the clusters that were deleted or taken over."""
        known = self.clusters
        leases.SCHEDULERS.renew(self._leases)
        held = set(self._leases.values_list("pk", flat=True))
        with self._lock:
            for slot in map(self._slots.get, known):
                if slot and not slot.running and slot.cluster_id not in held:
                    self._slots.pop(slot.cluster_id).empty()

    def stop(self) -> None:
        """Lets each running cycle finish, and starts no more."""
        self._stopping = True

    def close(self) -> None:
        """Hands every cluster back, so that the next worker need not wait for a lease to run out."""
        for slot in self._slots.values():
            slot.empty()
        self._slots.clear()
        leases.SCHEDULERS.release(self._leases)

    def _take_turn(self, slot: _Slot) -> None:
        deadline = time.monotonic() + TURN_SECONDS
        while slot.wanted and not self._stopping and time.monotonic() < deadline:
            slot.wanted = False
            if self._cycle(slot):
                slot.wanted = True

    def _cycle(self, slot: _Slot) -> bool:
        try:
            if slot.driver is None:
                if (lease := leases.SCHEDULERS.acquire(slot.cluster_id, self.name)) is None:
                    # Sent before the holder took the lease, perhaps, and after its last look at the log.
                    if leases.holder(slot.cluster_id):
                        wake(slot.cluster_id)
                    return False
                slot.driver = SchedulingDriver(lease)
            more = slot.driver.run_cycle()
        except (leases.LeaseLostError, Cluster.DoesNotExist):
            logger.info("Cluster %d was taken over or deleted; dropping its state", slot.cluster_id)
            slot.empty()
            return True
        if not (more and slot.size):  # Counting makes the catalog index its new objects, which can wait.
            slot.size = slot.driver.cache.size
        return more

    def _drop_idle(self) -> None:
        with self._lock:
            for slot in over_budget(self._slots.values()):
                if not slot.running:
                    self._slots.pop(slot.cluster_id).empty()
                    leases.SCHEDULERS.release(self._leases.filter(pk=slot.cluster_id))
