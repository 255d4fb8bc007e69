"""One scheduling cycle: attempts for the queue's pods and groups, made in memory."""

import logging
from collections.abc import Hashable, Mapping

from msgspec import Struct

from scheduler_core.framework.causes import AWAITS_VICTIMS, GANG_NO_ROOM
from scheduler_core.framework.decision import Placement
from scheduler_core.framework.groups import GroupCycle, GroupDecision
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.profile import fault
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.replicas import are_replicas
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.backlog import QueuedPod
from scheduler_core.scheduling.placement import (
    LoopSettings,
    Mode,
    PlacementContext,
    are_gone,
    evict,
    nominate,
    place,
    place_replicas,
    settle_placement,
)
from scheduler_core.scheduling.queue import SchedulingQueue
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask

logger = logging.getLogger(__name__)

# Starting a streak costs as much as a few attempts, so it waits for this many replicas in a row.
_STREAK_EVERY = 8
_TRIAL = LoopSettings(Mode.QUESTION)


class AttemptRecord(Struct):
    """One attempt to schedule a pod: its result, and where it stands in the pod's and the cycle's history."""

    placement: Placement
    entry: QueuedPod
    number: int
    """1 for the pod's first attempt."""
    position: int
    """How many of the cycle's changes came before it."""
    seconds: float = 0


class SchedulingCycle:
    """What one step of the loop did. The state holds its changes already, and they can be undone."""

    def __init__(
        self, context: PlacementContext, queue: SchedulingQueue, given_up: Mapping[str, Placement]
    ) -> None:
        self.context = context
        self.now = context.now
        self.changes = context.cluster.changes
        self.evictions = context.evictions
        self.attempts: list[AttemptRecord] = []
        self.last_attempts: dict[str, AttemptRecord] = {}
        """By pod key. A pod whose victims leave at once has two attempts in one cycle."""
        self.popped: list[QueuedPod] = []
        self.released: list[Placement] = []
        """In a question, the pods that waited at Permit and then lost their nodes."""
        self.answered: dict[str, list[QueuedPod]] = {}
        """Once it is accepted: by a failed pod's key, the equal pods that took its message untried."""
        self.reconciled = False
        """Whether a controller was due."""
        self.settled = 0
        """How many outside changes the controllers reacted to."""
        self._given_up = given_up
        self._deallocations: list[Change] = []
        """The unused claims that PostFilter took devices from in a group's trials."""
        self._state = context.cluster.state
        self._queue = queue

    def run(self, obstacle: str = "") -> None:
        """Tries the queue's pods in order. With an `obstacle`, each attempt fails with that message."""
        context = self.context
        may_streak = context.settings.mode is Mode.QUESTION and not context.hooks.explains
        while entry := self._queue.pop():
            self.popped.append(entry)
            pod = self._state.get(Pod, entry.key)
            if pod is None or not pod.pending:  # An earlier attempt removed or placed it.
                continue
            if obstacle:
                self._record(entry, Placement(pod, "error", message=obstacle), len(self.changes))
            elif entry.group and context.settings.groups:
                self._schedule_group(entry)
            else:
                victims = self._attempt(entry, pod, context.settings.preempt).victims
                if are_gone(self._state, victims):
                    # If the room is not there now, evicting again would not help either.
                    self._attempt(entry, self._state.get(Pod, pod.key) or pod, False).backs_off = True
            if context.hooks.should_stop(len(self.attempts)):
                break
            if may_streak and not len(self.attempts) % _STREAK_EVERY and not self._run_streak():
                break

    def _run_streak(self) -> bool:
        """Places the replicas that follow a run of them in the queue. Returns whether the cycle may go on."""
        recent = [each.placement for each in self.attempts[-_STREAK_EVERY:]]
        if not recent or not all(
            each.reservation and are_replicas(each.pod, recent[-1].pod) for each in recent
        ):
            return True
        model, position = recent[-1].pod, len(self.changes)

        def take() -> Pod | None:
            entry = self._queue.peek()
            pod = entry and not entry.group and self._state.get(Pod, entry.key)
            if not (entry and pod and are_replicas(pod, model)):
                return None
            self._queue.take(entry)
            self.popped.append(entry)
            return pod

        for placement in place_replicas(self.context, model, take):
            self._record(self.popped[-1], placement, position)
            position = len(self.changes)
            if self.context.hooks.should_stop(len(self.attempts)):
                return False
        return True

    def _attempt(self, entry: QueuedPod, pod: Pod, preempt: bool) -> Placement:
        context, position = self.context, len(self.changes)
        hooks = context.hooks
        began = hooks.clock()
        try:
            with hooks.timed(context.scheduler, pod.spec.scheduler_name):
                placement = place(context, pod, preempt=preempt)
        except Exception as error:
            if context.settings.mode is Mode.QUESTION:
                raise
            logger.exception("Cannot schedule %s", pod.key)
            context.cluster.undo(position)
            nominate(context, pod, "")
            placement = Placement(pod, "error", message=f"{type(error).__name__}: {error}")
        self._record(entry, placement, position).seconds = hooks.clock() - began
        return placement

    def _record(self, entry: QueuedPod, placement: Placement, position: int) -> AttemptRecord:
        earlier = self.last_attempts.get(entry.key)
        record = AttemptRecord(
            placement, entry, (earlier.number if earlier else entry.attempts) + 1, position
        )
        self.attempts.append(record)
        self.last_attempts[entry.key] = record
        return record

    def _schedule_group(self, first: QueuedPod) -> None:
        """Hands all waiting pods of the entry's group to their plugin, and carries out what it decides."""
        assert first.group is not None
        plugin = self.context.scheduler.profile_named(first.pod.spec.scheduler_name).plugins[first.group[0]]
        start, position, evictions = len(self.attempts), len(self.changes), len(self.evictions)
        began = self.context.hooks.clock()
        members = self._queue.members(first.group)
        untried = {key: entry for key, entry in members.items() if key not in self.last_attempts}
        ready = {key for key, entry in untried.items() if entry.queue in ("active", "backoff")}
        message = f"plugin {plugin.name} decided nothing for it in its group's turn"
        try:
            key = plugin.group_key(first.pod)
            preemptors = self._run_group(plugin, key, untried, ready)
            for _ in range(len(members)):
                if not preemptors:
                    break
                preemptors = self._run_group(plugin, key, members, preemptors)
        except Exception as error:
            message = str(fault(f'running group plugin "{plugin.name}"', error))
            self.context.cluster.undo(position)
            del self.attempts[start:], self.evictions[evictions:]
            self.last_attempts = {each.entry.key: each for each in self.attempts}
        if first.key not in self.last_attempts:
            self._record(first, Placement(first.pod, "error", message=message), len(self.changes))
        records, seconds = self.attempts[start:], self.context.hooks.clock() - began
        for record in records:
            record.seconds = seconds / len(records)
            if record.entry is not first and (entry := untried.pop(record.entry.key, None)):
                self._queue.take(entry)
                self.popped.append(entry)

    def _run_group(
        self, plugin: Plugin, key: Hashable, entries: dict[str, QueuedPod], ready: set[str]
    ) -> set[str]:
        """Returns the keys of the pods whose victims are gone already."""
        context, preemptors = self.context, set[str]()
        in_order = sorted(entries.values(), key=lambda entry: entry.position)
        pods = [pod for entry in in_order if (pod := self._state.get(Pod, entry.key)) and pod.pending]
        cycle = GroupCycle(key, pods, ready, self._state, context.scheduler, self.now, self._try)
        for decision in plugin.schedule_group(cycle) if pods else ():
            if decision.victims:
                decision = self._unless_it_may_not_evict(decision, plugin)
            self._carry_out(decision, plugin, entries)
            if are_gone(self._state, decision.victims):
                preemptors.update(each.pod.key for each in decision.placed)
        # A trial is thrown away, but without these its pods would fail in the same way for ever.
        deallocations, self._deallocations = self._deallocations, []
        context.cluster.apply(
            each for each in deallocations if self._state.catalog.find(each.subject.ref) is each.old
        )
        return preemptors

    def _unless_it_may_not_evict(self, decision: GroupDecision, plugin: Plugin) -> GroupDecision:
        pods = [each.pod for each in decision.placements]
        if not self.context.settings.preempt:
            return GroupDecision.refusal(pods, plugin.name, "it would have to evict pods")
        # A pod may evict again only if another has been placed since, which can change where it fits.
        placed_at = next((each.position for each in reversed(self.attempts) if each.placement.reservation), 0)
        earlier = filter(None, (self.last_attempts.get(pod.key) for pod in pods))
        if any(each.placement.outcome == "preempts" and each.position >= placed_at for each in earlier):
            decision = GroupDecision.refusal(
                pods, plugin.name, "the room that it evicted pods for was taken at once", GANG_NO_ROOM
            )
            for placement in decision.placements:
                placement.backs_off = True
        return decision

    def _try(self, fork: ClusterState, pod: Pod, within: Mask | None, preempt: bool) -> Placement:
        """Places a pod in a group plugin's trial, where victims leave at once."""
        if (last := self._given_up.get(pod.key)) and last.pod.metadata.uid == pod.metadata.uid:
            return Placement(pod, message=last.message)
        cluster = RecordingCluster(fork)
        context = PlacementContext(
            cluster, self.context.scheduler, self.now, _TRIAL, self.context.hooks, True
        )
        placement = place(context, pod, within=within, preempt=preempt)
        if placement.outcome == "unschedulable":
            self._deallocations += (each for each in cluster.changes if isinstance(each.old, ResourceClaim))
        elif placement.outcome == "preempts":
            after = place(context, pod.nominated_to(placement.node), within=within, preempt=False)
            placement.node, placement.reservation = after.node, after.reservation
            placement = placement if after.node and placement.victims else after
        if not placement.node:
            cluster.undo()
        return placement

    def _carry_out(self, decision: GroupDecision, plugin: Plugin, entries: dict[str, QueuedPod]) -> None:
        context, victims = self.context, decision.victims
        waits = any(each.waits for each in decision.placed)
        for obj in decision.updates:
            context.cluster.put(obj)
        for placement in decision.placements:
            key, position = placement.pod.key, len(self.changes)
            pod = self._state.get(Pod, key)
            if pod is None or not (placement.node or key in entries):
                continue
            placement.pod = pod
            self._record(entries.get(key) or QueuedPod(pod, 0), placement, position)
            if placement.node and not victims:
                placement.outcome = "scheduled"
                for obj in placement.writes:
                    context.cluster.put(obj)
                settle_placement(context, pod, position, start=not waits)
                continue
            placement.outcome = "preempts" if placement.node else "unschedulable"
            placement.cause = AWAITS_VICTIMS if placement.node else placement.cause
            placement.reservation = None
            placement.rejected_by = placement.rejected_by or frozenset([plugin.name])
            if not placement.node:
                context.hooks.on_failure(self._state, placement, None)
            nominate(context, pod, placement.node or placement.nomination)
        if victims:
            preemptor = next(each for each in decision.placements if each.victims)
            evict(context, victims, preemptor.pod, preemptor.node)
