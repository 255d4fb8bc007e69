"""The scheduling queue: active, backoff, unschedulable and gated pods. Time is an argument."""

import heapq
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import count
from typing import Any, Literal

import msgspec

from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, occupied_node
from scheduler_core.state import ClusterState

SubQueue = Literal["active", "backoff", "unschedulable", "gated"]

MAX_UNSCHEDULABLE = timedelta(minutes=5)
FLUSH_SECONDS = 30
MAX_HINTS = 50_000
"""Pods that would need more queueing hints than this for one run of changes are retried without any."""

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


class QueuedPod(msgspec.Struct, eq=False):
    """A pending pod, with its place in the queue and the record of its failed attempts."""

    pod: Pod
    position: int
    queue: SubQueue = "active"
    attempts: int = 0
    rejections: int = 0
    errors: int = 0
    """How many of the last attempts in a row were faults."""
    failed_at: datetime | None = None
    backoff_until: datetime | None = None
    rejected_by: frozenset[str] = frozenset()
    message: str = ""
    group: tuple[str, Hashable] | None = None
    """Set for a pod that a plugin schedules together with others."""
    filed: bool = False
    """False while it is popped."""
    key: str = ""
    """The pod's key, kept because it is read so often."""

    def __post_init__(self) -> None:
        self.key = self.pod.key

    def note_failure(
        self, scheduler: Scheduler, now: datetime, message: str, rejected_by: frozenset[str] | None
    ) -> None:
        """Counts a failed attempt: a rejection, or with None a fault."""
        self.attempts += 1
        self.errors = self.errors + 1 if rejected_by is None else 0
        self.rejections += rejected_by is not None
        self.queue = "backoff" if rejected_by is None else "unschedulable"
        self.failed_at, self.message, self.rejected_by = now, message, rejected_by or frozenset()
        ends = now + backoff(scheduler, self.errors or self.rejections)
        # Whole seconds, as upstream counts them: pods that failed together come back together.
        self.backoff_until = ends.replace(microsecond=0) + timedelta(seconds=1)


def backoff(scheduler: Scheduler, failures: int) -> timedelta:
    doubled = scheduler.initial_backoff_seconds * 2 ** min(failures - 1, 32)
    return timedelta(seconds=min(doubled, scheduler.max_backoff_seconds, 10**8))


class _Heap:
    """Queued pods by rank. A removed one stays in the list until it surfaces or the list is rebuilt."""

    def __init__(self) -> None:
        self._items: list[tuple[Any, int, QueuedPod]] = []
        self._tickets: dict[QueuedPod, int] = {}
        self._counter = count()

    def push(self, entry: QueuedPod, rank: Any) -> None:
        ticket = self._tickets[entry] = next(self._counter)
        heapq.heappush(self._items, (rank, ticket, entry))
        if len(self._items) > 2 * len(self._tickets) + 64:
            self._items = sorted(item for item in self._items if self._tickets.get(item[2]) == item[1])

    def discard(self, entry: QueuedPod) -> None:
        self._tickets.pop(entry, None)

    def head(self) -> tuple[Any, QueuedPod] | None:
        while self._items:
            rank, ticket, entry = self._items[0]
            if self._tickets.get(entry) == ticket:
                return rank, entry
            heapq.heappop(self._items)
        return None


class _UnschedulablePods:
    """Unschedulable pods by the plugins that rejected them, then by shape: one hint answers for replicas."""

    def __init__(self) -> None:
        self._groups: dict[frozenset[str], dict[bytes, dict[QueuedPod, None]]] = {}
        self._filed: dict[QueuedPod, tuple[frozenset[str], bytes]] = {}

    def add(self, entry: QueuedPod) -> None:
        plugins, shape = self._filed[entry] = entry.rejected_by, _shape(entry.pod)
        self._groups.setdefault(plugins, {}).setdefault(shape, {})[entry] = None

    def discard(self, entry: QueuedPod) -> None:
        if entry in self._filed:
            plugins, shape = self._filed.pop(entry)
            shapes = self._groups[plugins]
            del shapes[shape][entry]
            if not shapes[shape]:
                del shapes[shape]
            if not shapes:
                del self._groups[plugins]

    def helped_by(
        self, scheduler: Scheduler, state: ClusterState, changes: Sequence[Change]
    ) -> list[QueuedPod]:
        helped: list[QueuedPod] = []
        events = [event for change in changes for event in _events(change)] if self._groups else []
        for plugins, shapes in self._groups.items():
            heard = [each for each in events if _listens(scheduler, plugins, each[0])]
            unasked = not plugins or len(heard) * len(shapes) > MAX_HINTS
            for alike in shapes.values() if heard else ():
                pod = next(iter(alike)).pod
                if unasked or any(
                    (ceiling is None or pod.priority <= ceiling)
                    and scheduler.could_help(state, pod, plugins, event)
                    for event, ceiling in heard
                ):
                    helped += alike
        return helped


def _shape(pod: Pod) -> bytes:
    metadata = pod.metadata
    # The claims of ephemeral volumes and of devices are named after their pod.
    name = metadata.name if pod.spec.volumes or pod.spec.resource_claims else ""
    told_apart_by = metadata.namespace, metadata.labels, metadata.annotations, metadata.owner_references
    return msgspec.json.encode((name, told_apart_by, pod.spec, pod.status.nominated_node_name))


def _events(change: Change) -> list[tuple[Change, int | None]]:
    """A change as other pods should hear of it, with the highest priority that it concerns."""
    old, new = change
    if not isinstance(change.subject, Pod):
        return [(change, None)]
    before, after = occupied_node(old), occupied_node(new)
    if before and before == after:
        return [(change, None)]
    events: list[tuple[Change, int | None]] = [(Change(None, new), None)] if after else []
    if before:
        events.append((Change(old, None), None))
    elif isinstance(old, Pod) and (nominated := old.status.nominated_node_name):
        kept = isinstance(new, Pod) and new.pending and new.status.nominated_node_name == nominated
        if not kept and after != nominated:
            events.append((Change(old, None), old.priority))
    elif isinstance(old, Pod) and new is None and old.pending:
        events.append((change, None))
    return events


def _listens(scheduler: Scheduler, plugins: frozenset[str], change: Change) -> bool:
    # No plugin rejects a pod when there are no nodes, or when no profile has its scheduler's name.
    return (
        scheduler.listens(plugins, change) if plugins else change.old is None and isinstance(change.new, Node)
    )


class SchedulingQueue:
    """Every pending pod of one cluster. A popped pod stays known until it is `remove`d or put back."""

    def __init__(self, scheduler: Scheduler, serves: Callable[[Pod], bool] = lambda _: True) -> None:
        """`serves` tells whether a pod belongs here."""
        self._scheduler = scheduler
        self._serves = serves
        self._entries: dict[str, QueuedPod] = {}
        self._active, self._backoff, self._early, self._overdue = _Heap(), _Heap(), _Heap(), _Heap()
        self._pool = _UnschedulablePods()
        self._groups: dict[Hashable, dict[str, QueuedPod]] = {}
        self._last_position = 0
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
        head = self._active.head() or self._early.head()
        if head is None:
            return None
        self._unfile(head[1])
        return head[1]

    def take(self, entry: QueuedPod) -> None:
        """Pops a given pod, out of turn: a group's pods are tried together."""
        self._unfile(entry)

    def put_back(self, entry: QueuedPod) -> None:
        """Returns a popped pod as if it had not been tried."""
        self._file(entry)

    def fail(
        self, key: str, now: datetime, message: str, rejected_by: frozenset[str] | None, attempt: int = 0
    ) -> None:
        """Returns a popped pod after a rejection, or with None a fault, behind those yet to be tried."""
        if (entry := self._entries.get(key)) is None:
            return
        self._unfile(entry)
        entry.attempts = max(entry.attempts, attempt - 1)
        entry.note_failure(self._scheduler, now, message, rejected_by)
        entry.position = self._last_position = self._last_position + 1
        self._changed[entry] = None
        self._file(entry)

    def observe(
        self,
        state: ClusterState,
        changes: Sequence[Change],
        now: datetime,
        revision: int,
        first_step: int = 0,
    ) -> None:
        """Follows changes that the state already holds, and requeues the pods that they could help."""
        for step, change in enumerate(changes, first_step):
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
                self._update(entry, pod, now)
        for entry in self._pool.helped_by(self._scheduler, state, changes):
            self._requeue(entry, now)

    def flush(self, now: datetime) -> None:
        """Requeues pods that have been unschedulable for long, and activates those whose backoff is over."""
        for heap in (self._overdue, self._backoff):
            while (head := heap.head()) and head[0] <= now:
                self._requeue(head[1], now)

    def reconfigure(self, scheduler: Scheduler) -> None:
        """With a new scheduler any pod may fit, and the order may differ."""
        self._scheduler = scheduler
        self._active, self._early = _Heap(), _Heap()  # Ranks from different schedulers may not compare.
        for entry in self._entries.values():
            self._unfile(entry)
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
        changed, self._changed = list(self._changed), {}
        return changed

    def _update(self, entry: QueuedPod, pod: Pod, now: datetime) -> None:
        old, entry.pod = entry.pod, pod
        if (old.spec, old.metadata) != (pod.spec, pod.metadata):
            self._requeue(entry, now)
        elif entry.filed and entry.queue == "unschedulable":
            self._pool.discard(entry)
            self._pool.add(entry)

    def _requeue(self, entry: QueuedPod, now: datetime) -> None:
        self._unfile(entry)
        blameless = entry.queue == "unschedulable" and not entry.rejected_by
        backing_off = entry.backoff_until is not None and entry.backoff_until > now and not blameless
        self._admit(entry, "backoff" if backing_off else "active")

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
        if (entry.queue, entry.message) != was:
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
            self._pool.add(entry)
            overdue = entry.failed_at.replace(microsecond=0) + MAX_UNSCHEDULABLE
            self._overdue.push(
                entry, overdue + timedelta(seconds=FLUSH_SECONDS - overdue.second % FLUSH_SECONDS)
            )

    def _unfile(self, entry: QueuedPod) -> None:
        entry.filed = False
        if entry.queue == "active":
            self._active.discard(entry)
        else:
            for each in (self._backoff, self._early, self._overdue, self._pool):
                each.discard(entry)
