"""Queue entries to rows and back."""

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from scheduler_core.framework import causes
from scheduler_core.objects.pod import Pod
from scheduler_core.scheduling.backlog import QueuedPod, SubQueue
from scheduler_core.store import bulk, models
from scheduler_core.store.models import QueueEntry

_SHARED = ("position", "attempts", "rejections", "errors", "failed_at", "backoff_until", "message", "cause")


def load(cluster_id: int, pods: Iterable[Pod]) -> list[QueuedPod]:
    """The stored entry of each of these pods that has one."""
    by_key = {pod.key: pod for pod in pods}
    rows = QueueEntry.objects.filter(cluster_id=cluster_id).values("pod", "queue", "rejected_by", *_SHARED)
    return [
        QueuedPod(
            pod=by_key[row.pop("pod")],
            queue=cast(SubQueue, row.pop("queue")),
            rejected_by=frozenset(row.pop("rejected_by")),
            **row,
        )
        for row in cast(Iterable[bulk.Row], rows.filter(bulk.OneOf("pod", by_key)) if by_key else ())
    ]


def save(
    cluster_id: int, entries: Sequence[QueuedPod], awaited: Callable[[Pod, Iterable[str]], list[str]]
) -> None:
    rows = [
        {
            "cluster_id": cluster_id,
            "pod": each.pod.key,
            "queue": each.queue,
            "rejected_by": sorted(each.rejected_by),
            "awaited": awaited(each.pod, each.rejected_by) if each.queue == "unschedulable" else [],
            **{name: getattr(each, name) for name in _SHARED},
        }
        for each in entries
    ]
    bulk.update(QueueEntry, rows, ["cluster_id", "pod"])
    show_states(cluster_id, [(each.pod.key, each.queue, each.message, _cause(each)) for each in entries])


def _cause(entry: QueuedPod) -> str:
    return causes.GATED if entry.queue == "gated" else entry.cause if entry.message else causes.NOT_TRIED


def show_states(cluster_id: int, states: Iterable[tuple[str, str, str, str]]) -> None:
    """Sets the state, message and cause of pods' rows, by key. This raises no revision."""
    rows = [
        {"cluster_id": cluster_id, "key": key, "state": state, "message": message, "cause": cause}
        for key, state, message, cause in states
    ]
    bulk.update(models.Pod, rows, ["cluster_id", "key"])
