"""The one way to change a cluster: under its row's lock, the log and the rows in the same transaction."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

from django.db import connection, transaction
from django.utils import timezone
from msgspec import UNSET, UnsetType

from scheduler_core.framework.causes import ON_ARRIVAL
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.queue import arrives, position_of
from scheduler_core.store import bulk, departures, log, models
from scheduler_core.store.columns import row_of
from scheduler_core.store.models import Cluster, LogEntry, QueueEntry, Reservation
from scheduler_core.store.models.objects import model_of

CONFIG_COLUMNS = ("config", "config_text", "config_revision")


@contextmanager
def locked(cluster_id: int, *, stall_seconds: float | None = None) -> Iterator[Cluster]:
    """A transaction that holds the cluster's row, freshly read.

    PostgreSQL ends it if the process freezes for `stall_seconds`, so that it cannot block the others.
    """
    with transaction.atomic(), _ended_if_frozen(stall_seconds):
        yield Cluster.objects.select_for_update(no_key=True).get(pk=cluster_id)


def commit(
    cluster: Cluster,
    changes: Sequence[Change],
    *,
    author: str = LogEntry.Author.USER,
    config: log.Config | UnsetType = UNSET,
    config_text: str = "",
    base_revision: int | None = None,
    reserved: Collection[str] = (),
) -> None:
    """Makes the changes the next revision of a `locked` cluster. `reserved` pods are not bound yet.

    A new config always replaces the old one's text, so that the text never says something else.
    """
    if not changes and config is UNSET:
        return
    LogEntry.objects.create(
        cluster=cluster,
        revision=cluster.revision + 1,
        base_revision=cluster.revision if base_revision is None else base_revision,
        author=author,
        size=len(changes),
        payload=log.pack(changes, config, config_text),
    )
    cluster.revision += 1
    cluster.changed_at = timezone.now()
    if config is not UNSET:
        cluster.config, cluster.config_text, cluster.config_revision = config, config_text, cluster.revision
    cluster.save(update_fields=["revision", "changed_at", *(() if config is UNSET else CONFIG_COLUMNS)])
    for kind, net_changes in _net_changes(changes).items():
        gone = [key for key, each in net_changes.items() if each.last is None]
        bulk.delete(models.rows_of(cluster.pk, kind), "key", gone)
        if kind == Pod.kind_id:
            _write_pods(cluster, net_changes, reserved)
        else:
            _write_objects(cluster, kind, [each.last for each in net_changes.values() if each.last])
    departures.record(cluster, changes)


@dataclass(slots=True)
class _NetChange:
    """All of a revision's changes to one object, combined into one."""

    first: KubeObject | None
    last: KubeObject | None = None
    moved: bool = False
    """For a pod: whether at some step it came, went, finished or changed node."""
    arrival: int | None = None
    """For a pod: the step at which it last began to wait for a node."""


def _net_changes(changes: Sequence[Change]) -> dict[str, dict[str, _NetChange]]:
    by_kind: dict[str, dict[str, _NetChange]] = defaultdict(dict)
    for step, change in enumerate(changes):
        subject = change.subject
        net = by_kind[subject.kind_id].setdefault(subject.key, _NetChange(change.old))
        net.last = change.new
        if isinstance(subject, Pod):
            net.moved |= _placement(change.old) != _placement(change.new)
            if arrives(change):
                net.arrival = step
    return by_kind


def _placement(pod: KubeObject | None) -> object:
    return (pod.metadata.uid, pod.spec.node_name, pod.pending, pod.finished) if isinstance(pod, Pod) else None


def _write_objects(cluster: Cluster, kind: str, objects: list[KubeObject]) -> None:
    model = model_of(kind)
    unique = ["cluster_id", "kind", "key"] if model is models.OtherObject else ["cluster_id", "key"]
    bulk.upsert(model, [row_of(each, cluster.pk, cluster.revision) for each in objects], unique)


def _write_pods(cluster: Cluster, net_changes: dict[str, _NetChange], reserved: Collection[str]) -> None:
    """Writes the pods' rows, and keeps the queue and the reservations in step with them."""
    moved, edited, arrivals, reranked = [], [], [], []
    dequeued: list[str] = []
    cancelled: list[str] = []
    for key, net in net_changes.items():
        old, new = cast(Pod | None, net.first), cast(Pod | None, net.last)
        if old is not None and net.moved:
            (cancelled if old.spec.node_name else dequeued).append(key)
        if new is None:
            continue
        row = row_of(new, cluster.pk, cluster.revision)
        if not net.moved:
            edited.append(row)
            if old is not None and old.priority != new.priority:
                reranked.append({"cluster_id": cluster.pk, "pod": key, "priority": new.priority})
            continue
        state = _state_of(new, key in reserved)
        moved.append(row | {"state": state, "message": "", "cause": ON_ARRIVAL.get(state, "")})
        if new.pending and net.arrival is not None and cluster.schedules(new.spec.scheduler_name):
            position = position_of(cluster.revision, net.arrival)
            arrivals.append({"pod": key, "queue": state, "priority": new.priority, "position": position})
    # These two go first, as they would empty a `WriteBuffer`.
    _cancel_reservations(cluster, cancelled)
    bulk.delete(QueueEntry.objects.filter(cluster=cluster), "pod", dequeued)
    bulk.upsert(models.Pod, moved, ["cluster_id", "key"])
    bulk.update(models.Pod, edited, ["cluster_id", "key"])
    bulk.insert(QueueEntry, arrivals, cluster_id=cluster.pk)
    bulk.update(QueueEntry, reranked, ["cluster_id", "pod"])


def _cancel_reservations(cluster: Cluster, pod_keys: list[str]) -> None:
    """The rows stay until a binding worker has run Unreserve for them."""
    if pod_keys:
        Reservation.objects.filter(bulk.OneOf("pod", pod_keys), cluster=cluster).update(
            stage=Reservation.Stage.CANCELLED, claim="", due_at=cluster.changed_at
        )


def _state_of(pod: Pod, reserved: bool) -> str:
    if pod.pending:
        return "gated" if pod.spec.scheduling_gates else "active"
    if pod.finished or not pod.spec.node_name:
        return "finished"
    return "binding" if reserved else "bound"


_PULSES_PER_STALL = 4
_MAX_PULSES = 80
"""A plugin that hangs must not keep the cluster locked for ever."""


@contextmanager
def _ended_if_frozen(seconds: float | None) -> Iterator[None]:
    """Has PostgreSQL end the transaction if this process is silent for so many seconds.

    A thread sends queries meanwhile, so that work which is only slow is not rolled back again and again.
    """
    if not seconds or connection.vendor != "postgresql":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {int(seconds * 1000)}")
    done = threading.Event()
    pulse = threading.Thread(target=_pulse, args=(connection.connection, seconds, done), daemon=True)
    pulse.start()
    try:
        yield
    finally:
        done.set()
        pulse.join()


def _pulse(session: Any, seconds: float, done: threading.Event) -> None:
    # Django's wrapper belongs to one thread, but psycopg's connection takes turns.
    with suppress(session.Error):
        for _ in range(_MAX_PULSES):
            if done.wait(seconds / _PULSES_PER_STALL):
                return
            session.execute("SELECT")
