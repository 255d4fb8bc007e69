"""The binding cycle: Permit, PreBind, Bind and PostBind, or Unreserve, for single pods and for gangs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal, Protocol, Self, TypeVar

from msgspec.structs import replace

from scheduler_core.controllers.device_drivers import prepared
from scheduler_core.framework.plugin import Cluster, Refused, Reservation, Wait
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod, running_since
from scheduler_core.scheduling.backlog import backoff
from scheduler_core.scheduling.placement import LoopHooks, Mode

logger = logging.getLogger(__name__)
decisions = logging.getLogger("stowage.decisions")

T = TypeVar("T", bound=KubeObject)

POLL = timedelta(seconds=0.25)
_LONGEST_WAIT = timedelta(seconds=10**8)


class BindingStage(StrEnum):
    """What a reservation needs next. The values are stored."""

    PERMIT = "permit"
    PRE_BIND = "pre-bind"
    BIND = "bind"
    CANCELLED = "cancelled"
    SEND = "send"
    REFUSED = "refused"

    @staticmethod
    def first(waits: bool) -> "BindingStage":
        """Permit has been asked once, when the pod was placed."""
        return BindingStage.PERMIT if waits else BindingStage.PRE_BIND


class TrackedCluster(Cluster, Protocol):
    """A cluster that lists the changes made through it."""

    changes: list[Change]


@dataclass(slots=True)
class Binding:
    """A reservation on its way to being bound, and what the last binding cycle made of it."""

    reservation: Reservation
    stage: str
    due_at: datetime
    id: int = 0
    """Its row, if it is stored."""
    retries: int = 0
    deadline: datetime | None = None
    refusal: str = ""
    attempts: int = 1
    result: Literal["untouched", "ready", "bound", "waiting", "released", "cancelled"] = "untouched"
    message: str = ""
    rejected_by: frozenset[str] | None = None
    """Who rejected a released pod, or None after a fault."""
    wrote: bool = False
    began_pre_bind: bool = False
    """Whether this cycle was the first to run its PreBind."""
    held_back: bool = False
    """Whether it is ready, and waits only for the rest of its gang."""

    @classmethod
    def of(cls, reservation: Reservation, waits: bool, now: datetime) -> Self:
        return cls(reservation, BindingStage.first(waits), now)

    @property
    def lost(self) -> bool:
        return self.result in ("released", "cancelled")


def binding_units(bindings: Iterable[Binding]) -> Iterator[list[Binding]]:
    """Each gang's bindings together, and every other one alone."""
    units = grouped((each.reservation.gang or index, each) for index, each in enumerate(bindings))
    return iter(units.values())


def join_unbound_gangs(new: Iterable[Reservation], unbound_gangs: Iterable[str]) -> None:
    """A member that is placed later counts on those that are still being bound, so it shares their fate."""
    if members := [each for each in new if each.gang]:
        # A gang's name is its group's name, a space and a time.
        by_group = {gang.rpartition(" ")[0]: gang for gang in unbound_gangs if gang}
        for each in members:
            each.gang = by_group.get(each.gang.rpartition(" ")[0], each.gang)


class BindingCycle:
    """Takes reservations as far as they can go now.

    It stops after Permit in a question. For a managed cluster it stops before Bind, which needs credentials.
    """

    def __init__(
        self, scheduler: Scheduler, cluster: TrackedCluster, mode: Mode, hooks: LoopHooks, obstacle: str = ""
    ) -> None:
        """With an `obstacle`, every pod is released with that message."""
        self._scheduler = scheduler
        self._cluster = cluster
        self._mode = mode
        self._hooks = hooks
        self._obstacle = obstacle
        # In a question a plugin's answer changes only when the cluster does, and then the loop asks again.
        self._poll = _LONGEST_WAIT if mode is Mode.QUESTION else POLL

    def prepare_devices(self, claim_keys: Iterable[str]) -> None:
        """A sandbox has no driver that PreBind could wait for, so its devices are ready at once."""
        for key in claim_keys if self._mode is Mode.SANDBOX else ():
            if claim := self._cluster.get(ResourceClaim, key):
                self._cluster.put(prepared(claim))

    def advance(self, unit: Sequence[Binding], now: datetime) -> None:
        """Takes one of `binding_units`. A gang's minimum goes first, and its spare members follow."""
        if not unit[0].reservation.gang:
            self._advance(unit[0], now)
            return
        needed = [each for each in unit if not each.reservation.spare]
        self._advance_together(needed, now)
        lost = next((each for each in needed if each.lost), None)
        slow = next(
            (each for each in needed if each.result == "waiting" and each.stage != BindingStage.SEND), None
        )
        for spare in (each for each in unit if each.reservation.spare):
            if lost or self._is_void(spare):
                self._release(spare, f"its gang lost {lost.reservation.pod}" if lost else "")
            elif slow:
                spare.result, spare.held_back, spare.due_at = "waiting", True, slow.due_at
                spare.message = _waiting_for(slow)
            else:
                spare.reservation.gang = ""
                self._advance(spare, now)

    def _advance_together(self, members: list[Binding], now: datetime) -> None:
        """No member is bound until all are ready, and when one is lost, so are the others."""
        for each in members:
            self._advance(each, now, hold=True)
        ready = [each for each in members if each.result == "ready"]
        if lost := next((each for each in members if each.lost), None):
            why = f"lost {lost.reservation.pod}" + (f": {lost.message}" if lost.message else "")
        elif slow := next((each for each in members if each.result == "waiting"), None):
            held = slow.reservation
            for each in ready:
                each.held_back = True
            if all(
                self._postpone(each, _waiting_for(slow), now, self._poll, held.gang_timeout) for each in ready
            ):
                # They are claimed together, so they must come due together.
                soonest = min(each.due_at for each in members)
                for each in members:
                    each.due_at = soonest
                return
            why = f"timed out after {held.gang_timeout:g}s, as {held.pod} was {slow.message}"
        else:
            for each in ready:
                self._advance(each, now)
            return
        for each in members:
            if not each.lost:
                self._release(each, f"its gang {why}")

    def _advance(self, binding: Binding, now: datetime, hold: bool = False) -> None:
        """With `hold`, it stops before Bind, as "ready"."""
        before, held = len(self._cluster.changes), binding.reservation
        if self._is_void(binding) or self._obstacle or binding.stage == BindingStage.REFUSED:
            self._release(binding, binding.refusal or self._obstacle)
        elif hold and binding.stage != BindingStage.SEND and self._is_terminating(held.pod):
            self._release(binding, "it was evicted before its gang was bound")
        else:
            self._try(binding, now, hold)
        binding.wrote |= len(self._cluster.changes) > before
        decisions.debug("%s: %s on %s %s", held.pod, binding.result, held.node, binding.message)

    def _is_terminating(self, key: str) -> bool:
        pod = self._cluster.get(Pod, key)
        return pod is not None and pod.terminating

    def _is_void(self, binding: Binding) -> bool:
        """Whether the pod that was reserved has been deleted, replaced or finished."""
        held = binding.reservation
        pod = self._cluster.get(Pod, held.pod)
        if binding.stage == BindingStage.CANCELLED or pod is None or pod.finished:
            return True
        return (pod.metadata.uid, pod.spec.node_name) != (held.uid, held.node)

    def _try(self, binding: Binding, now: datetime, hold: bool) -> None:
        waited = binding.deadline is not None
        try:
            with self._hooks.timed(self._scheduler, binding.reservation.profile):
                wait = self._run_stages(binding, bind=not hold and self._mode is Mode.SANDBOX)
        except Refused as refusal:
            self._refused(binding, refusal, now)
        except self._hooks.fatal:
            raise
        except Exception as error:
            logger.exception("Cannot bind %s", binding.reservation.pod)
            self._release(binding, f"{type(error).__name__}: {error}")
        else:
            if wait:
                self._wait(binding, wait, now)
            elif hold:
                binding.result = "ready"
            elif self._mode is Mode.MANAGED:
                binding.result, binding.stage, binding.due_at = "waiting", BindingStage.SEND, now
            else:
                binding.result = "bound"
                self._start(binding.reservation.pod, waited, now)

    def _run_stages(self, binding: Binding, bind: bool) -> Wait | None:
        scheduler, cluster, held = self._scheduler, self._cluster, binding.reservation
        if binding.stage == BindingStage.PERMIT:
            if wait := scheduler.permit(cluster, held):
                return wait
            binding.stage, binding.deadline, binding.retries = BindingStage.PRE_BIND, None, 0
        if binding.stage == BindingStage.PRE_BIND:
            binding.began_pre_bind |= binding.deadline is None
            if self._mode is not Mode.QUESTION and (wait := scheduler.pre_bind(cluster, held)):
                return wait
            binding.stage, binding.deadline, binding.retries = BindingStage.BIND, None, 0
        if bind:
            scheduler.bind(cluster, held)
            scheduler.post_bind(cluster, held)
        return None

    def _start(self, key: str, waited: bool, now: datetime) -> None:
        """Most pods were started when they were placed. Time spent waiting is no part of a run."""
        pod = self._cluster.get(Pod, key)
        if pod and not pod.terminating and (waited or pod.status.phase != "Running"):
            self._cluster.put(replace(pod, status=running_since(now)))

    def _wait(self, binding: Binding, wait: Wait, now: datetime) -> None:
        at_permit = binding.stage == BindingStage.PERMIT
        message = f"waiting at {'Permit' if at_permit else 'PreBind'} for plugin {wait.plugin}"
        if self._postpone(binding, message, now, self._poll, wait.seconds):
            return
        if at_permit:
            reason = f"rejected due to timeout after waiting {wait.seconds:g}s at plugin {wait.plugin}"
            self._release(binding, f"0/1 nodes are available: 1 {reason}.", frozenset([wait.plugin]))
        else:
            self._release(binding, f'running PreBind plugin "{wait.plugin}": context deadline exceeded')

    def _refused(self, binding: Binding, refusal: Refused, now: datetime) -> None:
        if not refusal.retriable:
            rejected_by = frozenset([refusal.plugin]) if binding.stage == BindingStage.PERMIT else None
            self._release(binding, refusal.message, rejected_by)
            return
        binding.retries += 1
        pause, patience = backoff(self._scheduler, binding.retries), self._scheduler.bind_timeout_seconds
        if not self._postpone(binding, refusal.message, now, pause, patience):
            self._release(binding, refusal.message)

    def _postpone(self, binding: Binding, why: str, now: datetime, pause: timedelta, seconds: float) -> bool:
        """Keeps the reservation for another try, unless it has been at this stage for `seconds`."""
        seconds = min(seconds, _LONGEST_WAIT.total_seconds())
        binding.deadline = binding.deadline or now + timedelta(seconds=seconds)
        binding.result, binding.message = "waiting", why
        binding.due_at = min(now + pause, binding.deadline)
        return now < binding.deadline

    def _release(self, binding: Binding, message: str, rejected_by: frozenset[str] | None = None) -> None:
        held, before = binding.reservation, len(self._cluster.changes)
        if self._is_void(binding):
            self._scheduler.unreserve(_ClusterWithout(self._cluster, Ref(Pod.kind_id, held.pod)), held)
            binding.result = "cancelled"
        else:
            self._scheduler.unreserve(self._cluster, held)
            binding.result, binding.message, binding.rejected_by = "released", message, rejected_by
        binding.wrote |= len(self._cluster.changes) > before


def _waiting_for(slow: Binding) -> str:
    return f"waiting at Permit for its gang's member {slow.reservation.pod}"


@dataclass
class _ClusterWithout:
    """Hides a new pod that has the name of the one being unreserved, so that Unreserve leaves it alone."""

    cluster: Cluster
    hidden: Ref

    def get(self, kind: type[T], key: str) -> T | None:
        return None if (kind.kind_id, key) == self.hidden else self.cluster.get(kind, key)

    def put(self, obj: KubeObject) -> None:
        if obj.ref != self.hidden:
            self.cluster.put(obj)

    bind = put
