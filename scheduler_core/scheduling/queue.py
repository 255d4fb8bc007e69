"""The scheduling queue: active, backoff, unschedulable and gated pods. Time is an argument."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime, timedelta

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import without_counts
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.backlog import (
    Backlog,
    ClusterEvent,
    EqualPods,
    QueuedPod,
    RankedHeap,
    SubQueue,
    likeness_of,
)
from scheduler_core.state import ClusterState

MAX_UNSCHEDULABLE = timedelta(minutes=5)
FLUSH_SECONDS = 30
FLUSHED_AT_ONCE = 100
"""How many sets of equal pods one flush wakes, so that a new pod never waits behind them all."""

_STEPS_PER_REVISION = 2**24


def position_of(revision: int, step: int) -> int:
    """A pod's place in line follows from where the log has it, so every process finds the same."""
    return revision * _STEPS_PER_REVISION + step


def arrives(change: Change) -> bool:
    """Whether a pod starts to wait for a node."""
    old, new = change
    if not (isinstance(new, Pod) and new.pending):
        return False
    return not (isinstance(old, Pod) and old.pending and old.metadata.uid == new.metadata.uid)


class SchedulingQueue:
    """Every pending pod of one cluster. A popped pod stays known until it is `remove`d or put back."""

    def __init__(
        self,
        state: ClusterState,
        scheduler: Scheduler,
        serves: Callable[[Pod], bool] = lambda _: True,
        max_recounted: int | None = None,
    ) -> None:
        """`serves` tells whether a pod belongs here.

        More than `max_recounted` equal pods keep their message when only its counts have changed.
        """
        self._state = state
        self._max_recounted = max_recounted
        self._scheduler = scheduler
        self._serves = serves
        self._entries: dict[str, QueuedPod] = {}
        self._active, self._backoff, self._early = (RankedHeap[QueuedPod]() for _ in range(3))
        self._backlog, self._overdue = Backlog(), RankedHeap[EqualPods]()
        self._last_leader: QueuedPod | None = None
        self._passed_over: list[QueuedPod] = []
        """The leaders that this cycle did not try, as the room that woke them was taken."""
        self._groups: dict[Hashable, dict[str, QueuedPod]] = {}
        self._last_position = 0
        self._now: datetime | None = None
        """The last time that it was told."""
        self._changed: dict[QueuedPod, None] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: str) -> QueuedPod | None:
        return self._entries.get(key)

    def __iter__(self) -> Iterator[QueuedPod]:
        return iter(self._entries.values())

    def keys_in_order(self) -> list[str]:
        """All pods' keys, in the order in which they would be popped if all were active."""
        sort_key = self._scheduler.sort_key
        return [key for _, key in sorted([(sort_key(each.pod, each.position), each.key) for each in self])]

    def members(self, group: Hashable) -> dict[str, QueuedPod]:
        """A group's pods by key, in whichever sub-queue they are."""
        return self._groups.get(group, {})

    def add(self, entry: QueuedPod) -> None:
        """Files a new or restored entry in its own sub-queue, unless PreEnqueue says otherwise."""
        if entry.key in self._entries:
            self.remove(entry.key)
        if not self._serves(entry.pod):
            return
        self._entries[entry.key] = entry
        self._last_position = max(self._last_position, entry.position)
        self._admit(entry, "active" if entry.queue == "gated" else entry.queue)

    def remove(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            if entry.filed:
                self._unfile(entry)
            if entry.equals:
                self._hand_over(entry)
            if entry.group:
                self._regroup(entry, None)
            self._changed.pop(entry, None)

    def rearrange(self, state: ClusterState) -> None:
        """Lets plugins trade the positions of active pods. Call it while no pod is popped."""
        moved = self._scheduler.rearrange(
            state,
            lambda: ((each.pod, each.position) for each in self._entries.values() if each.queue == "active"),
        )
        for key, position in moved.items():
            entry = self._entries[key]
            entry.position = position
            self._changed[entry] = None
            self._file(entry)

    def pop(self) -> QueuedPod | None:
        """The next pod to try. When none is active, a rejected pod need not sit out its backoff."""
        if (leader := self._last_leader) and leader.equals:
            pod = self._state.get(Pod, leader.key)
            if pod is None or not pod.pending or pod.status.nominated_node_name:
                self._hand_over(leader)
        self._last_leader = None
        while head := self._active.head() or self._early.head():
            entry = head[1]
            self._unfile(entry)
            if entry.equals is None:
                return entry
            if entry.equals.is_worth_trying(self._scheduler, self._state):
                self._last_leader = entry
                return entry
            self._passed_over.append(entry)
        return None

    def peek(self) -> QueuedPod | None:
        """The pod that `pop` would give, if it is active and no set of equal pods has a say in that."""
        head = None if self._last_leader else self._active.head()
        return head[1] if head and head[1].equals is None else None

    def end_cycle(self, *, kept: bool) -> None:
        """Call it after the last `pop` of a cycle, and before the queue hears of the cycle's changes."""
        passed_over, self._passed_over, self._last_leader = self._passed_over, [], None
        for entry in passed_over:
            if self._entries.get(entry.key) is not entry:  # It was deleted while the cycle was being stored.
                continue
            if kept and entry.equals:
                entry.queue, entry.equals.leader = "unschedulable", None
                self._sleep(entry, entry.equals)
            else:
                self._file(entry)
        for equals in () if kept else self._backlog:
            equals.causes = None  # The hints were asked about a state that has been undone.

    def take(self, entry: QueuedPod) -> None:
        """Pops a given pod, out of turn: a group's pods are tried together."""
        self._unfile(entry)

    def put_back(self, entry: QueuedPod) -> None:
        """Returns a popped pod as if it had not been tried."""
        self._file(entry)

    def fail(
        self,
        key: str,
        now: datetime,
        message: str,
        rejected_by: frozenset[str] | None,
        attempt: int = 0,
        cause: str = "",
    ) -> list[QueuedPod]:
        """Returns a popped pod after a rejection, or with None a fault, behind those yet to be tried.

        A leader keeps its place, and its failure is that of its equals. Gives those whose message it changed.
        """
        if (entry := self._entries.get(key)) is None:
            return []
        self._unfile(entry)
        entry.attempts = max(entry.attempts, attempt - 1)
        entry.note_failure(self._scheduler, now, message, rejected_by, cause)
        if (led := entry.equals) is None:
            entry.position = self._last_position = self._last_position + 1
        else:
            led.leader = entry.equals = None
            self._overdue.discard(led)
        self._changed[entry] = None
        self._file(entry)
        return self._answer_for(led, entry, now) if led else []

    def observe(
        self,
        changes: Sequence[Change],
        now: datetime,
        revision: int,
        first_step: int = 0,
    ) -> None:
        """Follows changes that the state already holds, and requeues the pods that they could help."""
        self._now = now
        for step, change in enumerate(interruptible(changes), first_step):
            pod = change.new or change.old
            if not isinstance(pod, Pod):
                continue
            if change.new is None or not pod.pending:
                self.remove(pod.key)
            elif change.old is None or arrives(change):
                self.add(
                    QueuedPod(
                        pod, position_of(revision, step), "gated" if pod.spec.scheduling_gates else "active"
                    )
                )
            elif entry := self._entries.get(pod.key):
                self._update(entry, pod)
        for equals, causes in self._backlog.helped_by(self._scheduler, self._state, changes, revision):
            self._wake(equals, causes)

    def flush(self, now: datetime) -> None:
        """Requeues pods that have been unschedulable for long, and activates those whose backoff is over."""
        self._now, woken = now, 0
        while (overdue := self._overdue.head()) and overdue[0] <= now and woken < FLUSHED_AT_ONCE:
            self._overdue.discard(equals := overdue[1])
            woken += equals.likeness.fail_together
            self._wake(equals, None)
        while (head := self._backoff.head()) and head[0] <= now:
            self._requeue(head[1])

    def wake_leaders(self, now: datetime) -> None:
        """Wakes one pod of each set that fails together. A restored queue does not know which were awake."""
        self._now = now
        for equals in [each for each in self._backlog if each.likeness.fail_together]:
            self._wake(equals, None)

    def reconfigure(self, scheduler: Scheduler) -> None:
        """With a new scheduler any pod may fit, and the order may differ."""
        self._scheduler = scheduler
        # Ranks from different schedulers may not compare.
        self._active, self._backoff, self._early = (RankedHeap[QueuedPod]() for _ in range(3))
        self._backlog, self._overdue = Backlog(), RankedHeap()
        for entry in self._entries.values():
            if entry.equals:
                entry.queue, entry.equals = "unschedulable", None  # As it is stored, even for a leader.
            self._admit(entry, "active")

    def has_ready(self) -> bool:
        """Whether `pop` would give a pod."""
        return bool(self._active.head() or self._early.head())

    def next_retry_at(self) -> datetime | None:
        """When `flush` will next move a pod."""
        heads = (heap.head() for heap in (self._backoff, self._overdue))
        return min((head[0] for head in heads if head), default=None)

    def take_changed(self) -> list[QueuedPod]:
        """The entries that differ from how they were added, or from the last call: what there is to store."""
        changed = list(self._changed)
        # A leader that is stored awake must be stored again if it goes back to sleep untried.
        self._changed = {each: None for each in changed if each.equals and each.equals.leader is each}
        return changed

    def _update(self, entry: QueuedPod, pod: Pod) -> None:
        old, entry.pod = entry.pod, pod
        edited = (old.spec, old.metadata) != (pod.spec, pod.metadata)
        # A real cluster's controller names the claims that it has made for the pod here.
        edited |= old.status.resource_claim_statuses != pod.status.resource_claim_statuses
        if not edited and old.status.nominated_node_name == pod.status.nominated_node_name:
            return
        if entry.equals and entry.equals.leader is entry:
            self._hand_over(entry)
            self._changed[entry] = None
        if edited:
            self._requeue(entry)
        elif entry.filed and entry.queue == "unschedulable":
            self._unfile(entry)
            self._file(entry)

    def _requeue(self, entry: QueuedPod) -> None:
        self._unfile(entry)
        self._admit(entry, self._queue_after_waking(entry))

    def _queue_after_waking(self, entry: QueuedPod) -> SubQueue:
        blameless = entry.queue == "unschedulable" and not entry.rejected_by
        backing_off = entry.backoff_until and self._now and entry.backoff_until > self._now and not blameless
        return "backoff" if backing_off else "active"

    def _wake(self, equals: EqualPods, causes: list[ClusterEvent] | None) -> None:
        if not equals.likeness.fail_together:
            for entry in list(equals.asleep):
                self._requeue(entry)
        elif equals.leader is None:
            equals.causes = None if causes is None else deque(causes)
            self._wake_next(equals)
        elif causes is None or equals.causes is None:
            equals.causes = None
        else:
            equals.causes += causes

    def _wake_next(self, equals: EqualPods) -> None:
        """Makes the first in line the leader. That is not stored, as most leaders go back to sleep."""
        if head := equals.asleep.head():
            equals.leader = leader = head[1]
            equals.asleep.discard(leader)
            leader.queue = self._queue_after_waking(leader)
            self._file(leader)
        self._drop_if_empty(equals)

    def _hand_over(self, leader: QueuedPod) -> None:
        if equals := leader.equals:
            equals.leader = leader.equals = None
            self._wake_next(equals)

    def _answer_for(self, equals: EqualPods, failed: QueuedPod, now: datetime) -> list[QueuedPod]:
        """Passes a leader's failure on to its equals, and wakes those for which it does not hold."""
        joined, message, answered = failed.equals, failed.message, list[QueuedPod]()
        if joined is equals:
            many = self._max_recounted is not None and len(equals.asleep) > self._max_recounted
            reworded = without_counts(equals.message) != without_counts(message)
            if not many or reworded or equals.cause != failed.cause:
                equals.message, equals.cause = told = message, failed.cause
                answered = [each for each in equals.asleep if (each.message, each.cause) != told]
        else:
            shared = joined.likeness if joined and joined.likeness.fail_together else None
            for entry in list(equals.asleep):
                if joined and shared and likeness_of(self._scheduler, entry, shared.rejected_by) == shared:
                    equals.asleep.discard(entry)
                    self._sleep(entry, joined)
                    answered.append(entry)
                else:
                    self._requeue(entry)
            self._drop_if_empty(equals)
        for entry in answered:
            entry.message, entry.rejected_by, entry.failed_at = message, failed.rejected_by, now
            entry.cause = failed.cause
            self._changed[entry] = None
        return answered

    def _sleep(self, entry: QueuedPod, equals: EqualPods) -> None:
        entry.filed, entry.equals = True, equals
        equals.asleep.push(entry, self._scheduler.sort_key(entry.pod, entry.position))

    def _drop_if_empty(self, equals: EqualPods) -> None:
        if not (equals.leader or equals.asleep):
            self._backlog.drop(equals)
            self._overdue.discard(equals)

    def _regroup(self, entry: QueuedPod, group: tuple[str, Hashable] | None) -> None:
        if entry.group:
            del self._groups[entry.group][entry.key]
            if not self._groups[entry.group]:
                del self._groups[entry.group]
        entry.group = group
        if group:
            self._groups.setdefault(group, {})[entry.key] = entry

    def _admit(self, entry: QueuedPod, queue: SubQueue) -> None:
        if (group := self._scheduler.group_of(entry.pod)) != entry.group:
            self._regroup(entry, group)
        was = entry.queue, entry.message
        if (gate := self._scheduler.gate(entry.pod)) is not None:
            entry.queue, entry.message = "gated", gate
        else:
            entry.queue, entry.message = queue, "" if entry.queue == "gated" else entry.message
        if entry.queue == "gated":
            self._hand_over(entry)
        if (entry.queue, entry.message) != was and not entry.equals:
            self._changed[entry] = None
        self._file(entry)

    def _file(self, entry: QueuedPod) -> None:
        entry.filed = True
        if entry.queue == "active":
            self._active.push(entry, self._scheduler.sort_key(entry.pod, entry.position))
        elif entry.queue == "backoff":
            self._backoff.push(entry, entry.backoff_until)
            if entry.rejected_by:
                rank = entry.backoff_until, self._scheduler.sort_key(entry.pod, entry.position)
                self._early.push(entry, rank)
        elif entry.queue == "unschedulable" and entry.failed_at:
            equals = self._backlog.set_for(entry, likeness_of(self._scheduler, entry, entry.rejected_by))
            self._sleep(entry, equals)
            if equals not in self._overdue:
                overdue = entry.failed_at.replace(microsecond=0) + MAX_UNSCHEDULABLE
                flush_at = overdue + timedelta(seconds=FLUSH_SECONDS - overdue.second % FLUSH_SECONDS)
                self._overdue.push(equals, flush_at)

    def _unfile(self, entry: QueuedPod) -> None:
        entry.filed = False
        if entry.queue == "active":
            self._active.discard(entry)
        elif entry.queue == "backoff":
            self._backoff.discard(entry)
            self._early.discard(entry)
        elif equals := entry.equals:
            entry.equals = None
            equals.asleep.discard(entry)
            self._drop_if_empty(equals)
