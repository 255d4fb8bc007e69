"""Controllers that act as time passes. Those that only react at once are in scheduler_core.controllers."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from scheduler_core.controllers import due_at, plan_due, reactions, workloads
from scheduler_core.controllers.rollouts import Rollout
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.owners import controller_of, workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import UNFINISHED, WORKLOAD_KINDS, CronJob, Job, Workload
from scheduler_core.state import ClusterState

# Longer than the default backoff, so that pods which have waited go before those that a controller adds.
_REACTION_TIME = timedelta(seconds=15)
_RECHECK = timedelta(seconds=1)


class Controller:
    """A part of the loop that changes the cluster, such as a drain. A subclass needs only `reconcile`.

    It runs a little after the start, and again a little after any change.
    """

    reaction_time = _REACTION_TIME
    _due: datetime | None = None

    def observe(self, changes: Sequence[Change], now: datetime) -> None:
        """Told of every change, its own included, and once at the start with none."""
        self._due = self._due or now + self.reaction_time

    def due_at(self) -> datetime | None:
        return self._due

    def run(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        self._due = None
        return self.reconcile(state, now)

    def reconcile(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        """Returns the changes to make, and leaves the state alone."""
        raise NotImplementedError


class WorkloadController(Controller):
    """Carries on with unfinished workloads: rollouts, and pods that wait for quota or for their turn."""

    def __init__(self, catalog: Catalog, reaction_time: timedelta = _REACTION_TIME) -> None:
        self.reaction_time = reaction_time
        self._unfinished = {each.ref: None for kind in WORKLOAD_KINDS for each in catalog.unfinished(kind)}
        # A cache, which the changed objects bring up to date before each step.
        self._rollouts: dict[Ref, Rollout[Any] | None] = {}
        self._changed: dict[Ref, KubeObject] = {}

    def observe(self, changes: Sequence[Change], now: datetime) -> None:
        for change in changes:
            subject = change.subject
            if self._rollouts:
                self._changed[subject.ref] = subject
            if type(subject) is not Pod and UNFINISHED in subject.metadata.annotations:
                self._unfinished[subject.ref] = None
        if self._unfinished:
            super().observe(changes, now)

    def reconcile(self, state: ClusterState, now: datetime) -> Sequence[Change]:
        txn = CatalogTransaction(state.catalog, now)
        self._catch_up(txn)
        for ref in list(self._unfinished):
            workload = state.catalog.find(ref)
            if isinstance(workload, Workload) and UNFINISHED in workload.metadata.annotations:
                self._step(txn, workload)
            else:
                del self._unfinished[ref]
                self._rollouts.pop(ref, None)
        return reactions.commit(txn).changes

    def _step(self, txn: CatalogTransaction, workload: Workload) -> None:
        known = self._rollouts.get(workload.ref)
        if known is None or not known.is_for(workload):
            known = self._rollouts[workload.ref] = workloads.rollout_of(txn, workload)
        if known:
            known.step(txn)
        elif isinstance(workload, Job | CronJob):
            with workloads.rejection_as_warning(txn, workload):
                workloads.run_job(txn, workload)

    def _catch_up(self, txn: CatalogTransaction) -> None:
        changed, self._changed = self._changed, {}
        if any(isinstance(each, Node) for each in changed.values()):
            self._rollouts = {}
            return
        for ref, last_seen in changed.items():
            if isinstance(last_seen, Pod) and (rollout := self._rollout_with(txn, last_seen)):
                rollout.track(txn, ref.key, txn.get(Pod, ref.key))

    def _rollout_with(self, txn: CatalogTransaction, pod: Pod) -> Rollout[Any] | None:
        owners = filter(None, (controller_of(pod), workload_of(txn.base, pod)))
        return next(filter(None, map(self._rollouts.get, owners)), None)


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
