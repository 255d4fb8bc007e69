"""The queue's entries, and its unschedulable pods in sets that one hint or one attempt answers for."""

import heapq
from collections import Counter, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count, islice
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import msgspec

from scheduler_core.framework.causes import by_default
from scheduler_core.framework.plugin import Plugin, Reads
from scheduler_core.framework.profile import Profile
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, occupied_node
from scheduler_core.objects.storage import Volume
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo

T = TypeVar("T")
SubQueue = Literal["active", "backoff", "unschedulable", "gated"]

MAX_HINTS = 50_000
"""Pods that would need more queueing hints than this for one run of changes are retried without any."""
_HINTS_PER_ATTEMPT = 128
"""About how many hints cost as much as trying a pod."""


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
    equals: "EqualPods | None" = None
    """The set that it waits in, or that it is awake for."""
    cause: str = ""
    """The code of its last failure."""

    def __post_init__(self) -> None:
        self.key = self.pod.key

    def note_failure(
        self,
        scheduler: Scheduler,
        now: datetime,
        message: str,
        rejected_by: frozenset[str] | None,
        cause: str = "",
    ) -> None:
        """Counts a failed attempt: a rejection, or with None a fault."""
        self.attempts += 1
        self.errors = self.errors + 1 if rejected_by is None else 0
        self.rejections += rejected_by is not None
        self.queue = "backoff" if rejected_by is None else "unschedulable"
        self.failed_at, self.message, self.rejected_by = now, message, rejected_by or frozenset()
        self.cause = cause or by_default(rejected_by)
        ends = now + backoff(scheduler, self.errors or self.rejections)
        # Whole seconds, as upstream counts them: pods that failed together come back together.
        self.backoff_until = ends.replace(microsecond=0) + timedelta(seconds=1)


def backoff(scheduler: Scheduler, failures: int) -> timedelta:
    doubled = scheduler.initial_backoff_seconds * 2 ** min(failures - 1, 32)
    return timedelta(seconds=min(doubled, scheduler.max_backoff_seconds, 10**8))


class RankedHeap(Generic[T]):
    """Items by rank. A removed one stays in the list until it surfaces or the list is rebuilt."""

    def __init__(self) -> None:
        self._items: list[tuple[Any, int, T]] = []
        self._tickets: dict[T, int] = {}
        self._counter = count()

    def __len__(self) -> int:
        return len(self._tickets)

    def __contains__(self, item: T) -> bool:
        return item in self._tickets

    def __iter__(self) -> Iterator[T]:
        """In no particular order."""
        return iter(self._tickets)

    def push(self, item: T, rank: Any) -> None:
        ticket = self._tickets[item] = next(self._counter)
        heapq.heappush(self._items, (rank, ticket, item))
        if len(self._items) > 2 * len(self._tickets) + 64:
            self._items = sorted(each for each in self._items if self._tickets.get(each[2]) == each[1])

    def discard(self, item: T) -> None:
        self._tickets.pop(item, None)

    def head(self) -> tuple[Any, T] | None:
        while self._items:
            rank, ticket, item = self._items[0]
            if self._tickets.get(item) == ticket:
                return rank, item
            heapq.heappop(self._items)
        return None


class ClusterEvent(NamedTuple):
    """A change as waiting pods hear of it."""

    change: Change
    ceiling: int | None = None
    """The highest priority that it concerns."""


class Likeness(NamedTuple):
    """Equal for the pods of one `EqualPods`."""

    rejected_by: frozenset[str]
    fail_together: bool
    """Whether one's failure is every one's. If not, they only share their hints."""
    traits: Hashable


@dataclass(eq=False, slots=True)
class EqualPods:
    """Unschedulable pods that look the same to the plugins that rejected them.

    If they fail together, only the first in line is woken. It leads: the next is woken once it has a node.
    """

    likeness: Likeness
    pod: Pod
    """Stands for them all when a hint is asked."""
    message: str
    cause: str
    asleep: RankedHeap[QueuedPod] = field(default_factory=RankedHeap)
    leader: QueuedPod | None = None
    causes: deque[ClusterEvent] | None = None
    """The events that the leader is awake for. With None it is tried whatever the hints say."""

    @property
    def hints_worth_asking(self) -> int:
        return _HINTS_PER_ATTEMPT * (1 if self.likeness.fail_together else len(self.asleep))

    def helps(self, scheduler: Scheduler, state: ClusterState, event: ClusterEvent) -> bool:
        return (event.ceiling is None or self.pod.priority <= event.ceiling) and scheduler.could_help(
            state, self.pod, self.likeness.rejected_by, event.change
        )

    def is_worth_trying(self, scheduler: Scheduler, state: ClusterState) -> bool:
        """Asks the hints again at the leader's turn, as the pods before it may have taken the room."""
        while self.causes and not self.helps(scheduler, state, self.causes[0]):
            self.causes.popleft()
        return self.causes is None or bool(self.causes)


def likeness_of(scheduler: Scheduler, entry: QueuedPod, rejected_by: frozenset[str]) -> Likeness:
    pod, metadata, spec = entry.pod, entry.pod.metadata, entry.pod.spec
    profile, nomination = scheduler.profile_named(spec.scheduler_name), pod.status.nominated_node_name
    plugins = [profile.plugins.get(name) for name in sorted(rejected_by)]
    signed = [each for each in plugins if each and _is_signed(profile, each)]
    fail_together = not (entry.group or nomination or profile.extenders) and all(
        each and (each in signed or each.treats_replicas_alike) for each in plugins
    )
    # The claims of ephemeral volumes and of devices are named after their pod.
    name = metadata.name if spec.resource_claims or any(each.ephemeral for each in spec.volumes) else ""
    if spec.volumes and fail_together:  # A service account's token has another name in every pod.
        spec = msgspec.structs.replace(
            spec, volumes=tuple(v for v in spec.volumes if v != Volume(name=v.name))
        )
    told_by_signatures = fail_together and len(signed) == len(plugins)
    if not told_by_signatures:
        template = name, metadata.namespace, metadata.labels, metadata.annotations, metadata.owner_references
        return Likeness(rejected_by, fail_together, msgspec.json.encode((spec, nomination, template)))
    info = PodInfo(pod)
    return Likeness(
        rejected_by, True, (msgspec.json.encode(spec), *(each.signature(info) for each in signed))
    )


def _is_signed(profile: Profile, plugin: Plugin) -> bool:
    """Whether it rejects pods with one `signature` alike. By default that holds only for its filter."""
    if plugin.reads is Reads.CLUSTER or plugin in (*profile.post_filter, *profile.reserve, *profile.permit):
        return False
    return plugin.treats_replicas_alike or plugin not in profile.pre_filter


class Backlog:
    """The sets of equal pods, by the plugins that rejected them."""

    def __init__(self) -> None:
        self._sets: dict[frozenset[str], dict[Likeness, EqualPods]] = {}
        self._revision = 0
        self._hints: Counter[EqualPods] = Counter()

    def __iter__(self) -> Iterator[EqualPods]:
        return (each for sets in self._sets.values() for each in sets.values())

    def set_for(self, entry: QueuedPod, likeness: Likeness) -> EqualPods:
        sets = self._sets.setdefault(likeness.rejected_by, {})
        if (found := sets.get(likeness)) is None:
            found = sets[likeness] = EqualPods(likeness, entry.pod, entry.message, entry.cause)
        return found

    def drop(self, equals: EqualPods) -> None:
        plugins = equals.likeness.rejected_by
        if (sets := self._sets.get(plugins, {})).get(equals.likeness) is equals:
            del sets[equals.likeness]
            if not sets:
                del self._sets[plugins]

    def helped_by(
        self, scheduler: Scheduler, state: ClusterState, changes: Sequence[Change], revision: int
    ) -> list[tuple[EqualPods, list[ClusterEvent] | None]]:
        """Each set that the changes could help, with the events that could, or None if no hint was asked."""
        helped: list[tuple[EqualPods, list[ClusterEvent] | None]] = []
        if revision != self._revision:
            self._revision, self._hints = revision, Counter()
        events = [event for change in changes for event in _events(change)] if self._sets else []
        for plugins, sets in self._sets.items():
            listened = (each for each in events if _listens(scheduler, plugins, each.change))
            if not (heard := list(islice(listened, 1))):
                continue
            unsure = [each for each in sets.values() if not each.leader or each.causes is not None]
            # If there are more events than these, no set asks any hint.
            heard += islice(listened, max((each.hints_worth_asking for each in unsure), default=0))
            if not plugins or len(heard) * len(sets) > MAX_HINTS:
                helped += ((each, None) for each in unsure)
                continue
            for equals in interruptible(unsure):
                if self._is_cheaper_to_try(equals, len(heard)):
                    helped.append((equals, None))
                    continue
                for index, event in enumerate(heard):
                    if equals.helps(scheduler, state, event):
                        helped.append((equals, heard[index:]))
                        break
        return helped

    def _is_cheaper_to_try(self, equals: EqualPods, hints: int) -> bool:
        """Whether the set's hints for this revision, with these, would cost more than trying its pods."""
        self._hints[equals] += hints
        if cheaper := self._hints[equals] > equals.hints_worth_asking:
            del self._hints[equals]
        return cheaper


def _events(change: Change) -> list[ClusterEvent]:
    old, new = change
    if not isinstance(change.subject, Pod):
        return [ClusterEvent(change)]
    before, after = occupied_node(old), occupied_node(new)
    if before and before == after:
        return [ClusterEvent(change)]
    events = [ClusterEvent(Change(None, new))] if after else []
    if before:
        events.append(ClusterEvent(Change(old, None)))
    elif isinstance(old, Pod) and (nominated := old.status.nominated_node_name):
        kept = isinstance(new, Pod) and new.pending and new.status.nominated_node_name == nominated
        if not kept and after != nominated:
            events.append(ClusterEvent(Change(old, None), old.priority))
    elif isinstance(old, Pod) and new is None and old.pending:
        events.append(ClusterEvent(change))
    return events


def _listens(scheduler: Scheduler, plugins: frozenset[str], change: Change) -> bool:
    # No plugin rejects a pod when there are no nodes, or when no profile has its scheduler's name.
    return (
        scheduler.listens(plugins, change) if plugins else change.old is None and isinstance(change.new, Node)
    )
