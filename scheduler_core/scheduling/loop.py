"""The scheduler loop: changes and the time go in, and attempts and further changes come out."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

from scheduler_core.framework.decision import Placement
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.binding import Binding, BindingCycle, binding_units, join_unbound_gangs
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.scheduling.cycle import SchedulingCycle
from scheduler_core.scheduling.placement import (
    LoopHooks,
    LoopSettings,
    Mode,
    PlacementContext,
    run_controller,
    settle,
)
from scheduler_core.scheduling.queue import SchedulingQueue
from scheduler_core.state import ClusterState

MAX_RECOUNTED = 100
"""In the service a new message costs rows, and in a managed cluster a request, for each pod."""


class SchedulerLoop:
    """Schedules one cluster. A driver calls `step` whenever something changes, and at `due_at`.

    A driver whose commit can fail calls the parts itself: `observe`, `plan`, then `accept` or `discard`.
    """

    def __init__(
        self,
        state: ClusterState,
        scheduler: Scheduler,
        settings: LoopSettings,
        now: datetime,
        *,
        controllers: Sequence[Controller] = (),
        hooks: LoopHooks | None = None,
        serves: Callable[[Pod], bool] = lambda _: True,
    ) -> None:
        """The queue starts empty. A pending pod joins it when a change brings it, if the loop `serves` it."""
        self.state = state
        self.scheduler = scheduler
        self.queue = SchedulingQueue(
            state, scheduler, serves, None if settings.mode is Mode.QUESTION else MAX_RECOUNTED
        )
        self._settings = settings
        self._controllers = controllers
        self._hooks = hooks or LoopHooks()
        self._obstacle = ""
        self._revision = 0
        self._unsettled: list[Change] = []
        self._bindings: list[Binding] = []
        """The reservations that wait in a question. In the service, binding workers take them."""
        self._given_up: dict[str, Placement] = {}
        """The last results of the pods that a question tries no more, not even with their gangs."""
        for controller in controllers:
            controller.observe((), now)

    def step(self, changes: Sequence[Change], now: datetime) -> SchedulingCycle:
        """Takes changes that the state holds already, and does what is due."""
        self.observe(changes, now, self._revision + 1)
        cycle = self.plan(now)
        self.accept(cycle, self._revision + 1)
        return cycle

    def due_at(self, now: datetime) -> datetime | None:
        """When there is next work if nothing changes. A question does not wait to retry failed pods."""
        if self.queue.has_ready() or self._unsettled:
            return now
        times = [each.due_at() for each in self._controllers] + [each.due_at for each in self._bindings]
        if self._settings.mode is not Mode.QUESTION:
            times.append(self.queue.next_retry_at())
        return min(filter(None, times), default=None)

    def has_only_attempts(self, now: datetime) -> bool:
        """Whether pods are ready, and no controller would act before them."""
        times = filter(None, (each.due_at() for each in self._controllers))
        return self.queue.has_ready() and not self._unsettled and all(due > now for due in times)

    def reconfigure(self, scheduler: Scheduler, obstacle: str = "") -> None:
        """With an `obstacle`, such as a config that cannot be used, every attempt fails with that message."""
        if scheduler is not self.scheduler:
            self.queue.reconfigure(scheduler)
        self.scheduler, self._obstacle = scheduler, obstacle

    def observe(
        self, changes: Sequence[Change], now: datetime, revision: int, *, settled: bool = True
    ) -> None:
        """Follows changes made outside. Unless they are `settled`, the controllers have yet to react."""
        self._revision = revision
        self.queue.observe(changes, now, revision)
        self._notify(changes, now)
        for binding in self._bindings if changes else ():
            binding.due_at = now
        if not settled:
            self._unsettled += changes

    def plan(self, now: datetime) -> SchedulingCycle:
        """Runs one cycle on the state. The queue hears nothing of it until it is accepted."""
        context = PlacementContext(
            RecordingCluster(self.state), self.scheduler, now, self._settings, self._hooks
        )
        cycle = SchedulingCycle(context, self.queue, self._given_up)
        settle(context, self._unsettled)
        cycle.settled = len(self._unsettled)
        if any(each.due_at <= now for each in self._bindings):
            self._advance_bindings(cycle)
        for controller in self._controllers:
            if (due := controller.due_at()) and due <= now:
                cycle.reconciled = True
                run_controller(context, partial(controller.run, self.state, now))
        # The queue must hear of those changes first, or a pod could take room ahead of its turn.
        if not cycle.changes:
            self.queue.flush(now)
            self.queue.rearrange(self.state)
            cycle.run(self._obstacle)
        return cycle

    def accept(self, cycle: SchedulingCycle, revision: int) -> None:
        """Replays the cycle to the queue in order, so that a pod hears only of what followed its attempt."""
        self._revision, step = revision, 0
        del self._unsettled[: cycle.settled]
        self.queue.end_cycle(kept=True)
        for record in cycle.attempts:
            placement = record.placement
            if not placement.reservation and cycle.last_attempts[record.entry.key] is record:
                self.queue.observe(cycle.changes[step : record.position], cycle.now, revision, step)
                step = record.position
                faulty = placement.outcome == "error" or placement.backs_off
                rejected_by = None if faulty else placement.rejected_by | placement.blocked_by
                key, message, cause = record.entry.key, placement.message, placement.cause
                if equals := self.queue.fail(key, cycle.now, message, rejected_by, record.number, cause):
                    cycle.answered[key] = equals
        self.queue.observe(cycle.changes[step:], cycle.now, revision, step)
        self._notify(cycle.changes, cycle.now)
        if self._settings.mode is Mode.QUESTION:
            self._keep_bindings(cycle)

    def discard(self, cycle: SchedulingCycle) -> None:
        """Takes a planned cycle back, as if it had not run."""
        self._notify([Change(new, old) for old, new in reversed(cycle.context.cluster.undo())], cycle.now)
        self.queue.end_cycle(kept=False)
        for entry in cycle.popped:
            self.queue.put_back(entry)

    def _notify(self, changes: Sequence[Change], now: datetime) -> None:
        for controller in self._controllers if changes else ():
            controller.observe(changes, now)

    def _keep_bindings(self, cycle: SchedulingCycle) -> None:
        waiting = [each for each in self._bindings if each.result in ("untouched", "waiting")]
        # A Permit plugin may write whenever it is asked, so its own writes are no reason to ask it again.
        if cycle.changes and (cycle.attempts or cycle.reconciled or len(waiting) < len(self._bindings)):
            for binding in waiting:
                binding.due_at = cycle.now
        placements = (record.placement for record in cycle.attempts)
        new = [
            Binding.of(each.reservation, each.waits, cycle.now)
            for each in placements
            if each.reservation and (each.waits or each.reservation.gang)
        ]
        join_unbound_gangs([each.reservation for each in new], (each.reservation.gang for each in waiting))
        self._bindings = waiting + new
        # The service tries these pods again without end, but a question has to come to rest.
        faulty = (each.placement for each in cycle.last_attempts.values() if each.entry.errors)
        for placement in (*cycle.released, *faulty):
            self.queue.remove(placement.pod.key)
            self._given_up[placement.pod.key] = placement

    def _advance_bindings(self, cycle: SchedulingCycle) -> None:
        context, position = cycle.context, len(cycle.changes)
        stages = BindingCycle(self.scheduler, context.cluster, Mode.QUESTION, self._hooks)
        for unit in binding_units(self._bindings):
            stages.advance(unit, cycle.now)
        settle(context, cycle.changes[position:])
        for each in self._bindings:
            if each.result == "released" and (pod := self.state.get(Pod, each.reservation.pod)):
                cycle.released.append(Placement(pod, message=each.message))
