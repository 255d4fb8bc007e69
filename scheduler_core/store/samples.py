"""Throughput and queue depths over time. A sample is stored only when it differs from the last."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, OuterRef, Subquery

from scheduler_core.store.models import Attempt, Cluster, QueueEntry, Sample, Tally

KEPT = timedelta(hours=24)


class SampleValues(NamedTuple):
    """The numbers of one Sample."""

    scheduled: int = 0
    failed: int = 0
    active: int = 0
    backoff: int = 0
    unschedulable: int = 0
    gated: int = 0


def current(cluster_ids: Collection[int]) -> dict[int, SampleValues]:
    counts: dict[int, defaultdict[str, int]] = {each: defaultdict(int) for each in cluster_ids}
    tallies = Tally.objects.filter(cluster_id__in=cluster_ids, name__in=Attempt.Outcome.values)
    for cluster_id, outcome, value in tallies.values_list("cluster_id", "name", "value"):
        counts[cluster_id]["scheduled" if outcome == Attempt.Outcome.SCHEDULED else "failed"] += value
    entries = QueueEntry.objects.filter(cluster_id__in=cluster_ids).values_list("cluster_id", "queue")
    for cluster_id, queue, depth in entries.annotate(Count("id")).order_by():
        counts[cluster_id][queue] = depth
    return {cluster_id: SampleValues(**each) for cluster_id, each in counts.items()}


def take(now: datetime) -> None:
    newest = Sample.objects.filter(cluster=OuterRef("pk")).order_by("-time").values("pk")[:1]
    last_ids = dict(Cluster.objects.annotate(last=Subquery(newest)).values_list("pk", "last"))
    stored = Sample.objects.filter(pk__in=last_ids.values()).values_list("cluster_id", *SampleValues._fields)
    last = {cluster_id: SampleValues(*figures) for cluster_id, *figures in stored}
    Sample.objects.bulk_create(
        Sample(cluster_id=cluster_id, time=now, **figures._asdict())
        for cluster_id, figures in current(list(last_ids)).items()
        if figures != last.get(cluster_id)
    )


def since(cluster: Cluster, start: datetime) -> list[tuple[datetime, SampleValues]]:
    """The samples from `start` on, oldest first, with the one that was current at `start`."""
    rows = cluster.samples.values_list("time", *SampleValues._fields)
    found = [
        *rows.filter(time__lte=start).order_by("-time")[:1],
        *rows.filter(time__gt=start).order_by("time"),
    ]
    return [(time, SampleValues(*figures)) for time, *figures in found]


def trim(cluster: Cluster, now: datetime) -> None:
    old = cluster.samples.filter(time__lte=now - KEPT)
    if still_holding := old.order_by("-time").first():
        old.exclude(pk=still_holding.pk).delete()
