"""Controllers that act as time passes. Those that only react at once are in scheduler_core.controllers."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta

from scheduler_core.controllers import due_at, plan_due
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState

# Longer than the default backoff, so that pods which have waited go before those that a controller adds.
_REACTION_TIME = timedelta(seconds=15)
_RECHECK = timedelta(seconds=1)


class Controller:
    """A part of the loop that changes the cluster, such as a drain. A subclass needs only `reconcile`.

    It runs a little after the start, and again a little after any change.
    """

    _due: datetime | None = None

    def observe(self, changes: Sequence[Change], now: datetime) -> None:
        """Told of every change, its own included, and once at the start with none."""
        self._due = self._due or now + _REACTION_TIME

    def due_at(self) -> datetime | None:
        return self._due

    def run(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        self._due = None
        return self.reconcile(state, now)

    def reconcile(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        """Returns the changes to make, and leaves the state alone."""
        raise NotImplementedError


class PodTimers(Controller):
    """Ends a sandbox's pods when their run duration or their grace period is over."""

    def __init__(self, pods: Iterable[Pod], unbound: Callable[[list[str]], Collection[str]]) -> None:
        """`unbound` picks, of some pod keys, those that are reserved and not yet bound."""
        self._unbound = unbound
        self._deadlines: dict[str, datetime] = {}
        self._heap: list[tuple[datetime, str]] = []
        for pod in pods:
            self._set(pod.key, due_at(pod))

    def observe(self, changes: Sequence[Change], now: datetime) -> None:
        for change in changes:
            if isinstance(pod := change.subject, Pod):
                self._set(pod.key, None if change.new is None else due_at(pod))

    def due_at(self) -> datetime | None:
        while self._heap and self._deadlines.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def reconcile(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        due = []
        while (deadline := self.due_at()) and deadline <= now:
            due.append(key := heapq.heappop(self._heap)[1])
            del self._deadlines[key]
        # A run cannot end before the pod is bound, though a grace period can.
        unbound = self._unbound([key for key in due if (pod := state.get(Pod, key)) and not pod.terminating])
        for key in unbound:
            self._set(key, now + _RECHECK)
        return plan_due(state.catalog, [key for key in due if key not in unbound], now=now).changes

    def _set(self, key: str, deadline: datetime | None) -> None:
        if deadline is None:
            self._deadlines.pop(key, None)
        elif self._deadlines.get(key) != deadline:
            self._deadlines[key] = deadline
            heapq.heappush(self._heap, (deadline, key))
