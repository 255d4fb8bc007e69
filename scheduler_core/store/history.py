"""Events, and the limit on how much history a cluster keeps."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

import msgspec
from django.db.models import Q, QuerySet

from scheduler_core.framework.verdicts import without_counts
from scheduler_core.objects.pod import Pod
from scheduler_core.store import bulk
from scheduler_core.store.models import Attempt, Check, Departure, Event, Preemption, Tally, Write

VICTIMS_SEEN_WITHIN = timedelta(minutes=10)
"""How far a victim's departure may be from the record of its preemption. A mirror sees the two apart."""

_MAX_MESSAGE = 1024


class PodEvent(NamedTuple):
    """A Kubernetes event about a pod, before it is stored or sent."""

    pod: Pod
    reason: Literal["Scheduled", "FailedScheduling", "Preempted"]
    message: str

    @classmethod
    def scheduled(cls, pod: Pod) -> "PodEvent":
        return cls(pod, "Scheduled", f"Successfully assigned {pod.key} to {pod.spec.node_name}")


def shortened(message: str) -> str:
    """The message, cut to the length that an event can hold."""
    encoded = message.encode(errors="replace")
    if len(encoded) <= _MAX_MESSAGE:
        return message
    return f"{encoded[: _MAX_MESSAGE - 4].decode(errors='ignore')} ..."


def add_events(cluster_id: int, notices: Iterable[PodEvent], now: datetime) -> None:
    """A FailedScheduling event replaces the pod's earlier one with the same reasons, and counts it."""
    rows: list[bulk.Row] = [
        {
            "pod": pod.key,
            "uid": pod.metadata.uid,
            "type": "Warning" if reason == "FailedScheduling" else "Normal",
            "reason": reason,
            "message": shortened(message),
            "count": 1,
        }
        for pod, reason, message in notices
    ]
    failures = [row for row in rows if row["reason"] == "FailedScheduling"]
    earlier = Event.objects.filter(cluster_id=cluster_id, reason="FailedScheduling")
    for row, replaced in _fold(earlier, failures, "count"):
        row["count"] += replaced
    bulk.insert(Event, rows, cluster_id=cluster_id, created_at=now)


def add_attempts(cluster_id: int, rows: list[bulk.Row], **shared: object) -> None:
    """A failed attempt replaces the pod's earlier one with the same reasons. Its number counts them all."""
    failed = (Attempt.Outcome.UNSCHEDULABLE, Attempt.Outcome.ERROR)
    repeats = [row for row in rows if row["number"] > 1 and row["outcome"] in failed]
    _fold(Attempt.objects.filter(cluster_id=cluster_id, outcome__in=failed), repeats, "number")
    bulk.insert(Attempt, rows, cluster_id=cluster_id, **shared)


def _fold(stored: QuerySet[Any], rows: list[bulk.Row], column: str) -> list[tuple[bulk.Row, int]]:
    """Deletes the stored rows that new ones repeat. Gives each new row with the old one's `column`."""
    if not rows:
        return []
    new = {(row["pod"], row["uid"], without_counts(row["message"])): row for row in rows}
    of_these_pods = stored.filter(bulk.OneOf("pod", [row["pod"] for row in rows]))
    found = {
        id_: (row, value)
        for id_, pod, uid, message, value in of_these_pods.values_list("id", "pod", "uid", "message", column)
        if (row := new.get((pod, uid, without_counts(message))))
    }
    bulk.delete(stored, "id", list(found))
    return list(found.values())


def preemption_row(preemptor: Pod, node: str | None, victims: list[str], report: object) -> bulk.Row:
    return {
        "preemptor": preemptor.key,
        "uid": preemptor.metadata.uid,
        "priority": preemptor.priority,
        "node": node,
        "victims": victims,
        "report": msgspec.to_builtins(report),
    }


def add_tallies(cluster_id: int, counts: Counter[tuple[str, str]]) -> None:
    """Raises a locked cluster's totals, given by name and profile."""
    rows = [
        {"cluster_id": cluster_id, "name": name, "profile": profile, "value": value}
        for (name, profile), value in (+counts).items()
    ]
    bulk.upsert(Tally, rows, ["cluster_id", "name", "profile"], add=True)


def trim(cluster_id: int, keep: int) -> None:
    """Keeps the newest attempts, events, preemptions, checks, writes and departures: `keep` of each."""
    written = Write.objects.exclude(result=Write.Result.PENDING)
    # A victim's departure lasts as long as its preemption does, however many other pods leave.
    preemptions = Preemption.objects.filter(cluster_id=cluster_id).order_by("id")
    oldest = preemptions.values_list("created_at", flat=True).first()
    victims = Q(preempted=True, created_at__gte=oldest - VICTIMS_SEEN_WITHIN) if oldest else Q()
    departed = Departure.objects.exclude(victims)
    for kind in (Attempt.objects, Event.objects, Preemption.objects, Check.objects, written, departed):
        rows = kind.filter(cluster_id=cluster_id)
        for newest_dropped in rows.order_by("-id").values_list("id", flat=True)[keep : keep + 1]:
            rows.filter(id__lte=newest_dropped).delete()
