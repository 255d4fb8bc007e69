"""What the front doors read. The number of queries never depends on the number of rows."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db.models import Count, F, Max, OuterRef, Q, QuerySet, Subquery, Sum, Window
from django.db.models.functions import RowNumber
from django.http import Http404

from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.store.models import Attempt, Cluster, PodState, Preemption, QueueEntry, rows_of


def cluster_named(name: str) -> Cluster:
    if cluster := Cluster.objects.filter(name=name).first():
        return cluster
    raise Http404(f"There is no cluster {name}.")


def row_of(cluster: Cluster, ref: Ref) -> Any:
    if row := rows_of(cluster.pk, ref.kind).filter(key=ref.key).first():
        return row
    raise Http404(f"There is no {ref}.")


def with_requested(cluster: Cluster, nodes: Sequence[Any]) -> Sequence[Any]:
    """Gives each node `requested`: what its pods request in all, and their number under `pods`.

    It sums rows where `inspection.load` sums a snapshot, so that a page of nodes never loads a whole cluster.
    """
    totals = {node.name: Counter(cpu=0, memory=0, pods=0) for node in nodes}
    holding_room = cluster.pods.filter(node__in=list(totals)).exclude(state=PodState.FINISHED)
    for name, requests, pods in holding_room.values_list("node", "requests").annotate(Count("id")).order_by():
        totals[name].update({resource: amount * pods for resource, amount in requests.items()}, pods=pods)
    for node in nodes:
        node.requested = totals[node.name]
    return nodes


def queue(cluster: Cluster) -> QuerySet[QueueEntry]:
    """Queue by queue, each entry with its `place` from 1. Filter it only by queue, or the places shift."""
    order = (F("priority").desc(), F("position"))
    place = Window(RowNumber(), partition_by="queue", order_by=order)
    return cluster.queue_entries.annotate(place=place).order_by("queue", *order)


def with_places(entries: QuerySet[QueueEntry]) -> QuerySet[Any]:
    """Gives each entry its `place` in its whole queue. It counts for each, so it is for a few entries."""
    cluster, queue, priority, position = map(OuterRef, ("cluster", "queue", "priority", "position"))
    ahead = Q(priority__gt=priority) | Q(priority=priority, position__lte=position)
    line = QueueEntry.objects.filter(ahead, cluster=cluster, queue=queue).values("queue")
    return entries.annotate(place=Subquery(line.annotate(count=Count("id")).values("count")))


def queue_entry(cluster: Cluster, pod: str) -> QueueEntry | None:
    return with_places(cluster.queue_entries.filter(pod=pod)).first()


def has_victim(pod: str) -> Q:
    # Searches the list's text, because SQLite cannot test JSON for containment.
    return Q(victims__icontains=json.dumps(pod))


def preemptions_of(cluster: Cluster, pod: Pod) -> QuerySet[Preemption]:
    """By name, so a StatefulSet's pod shows the preemption that its predecessor fell to. Newest first."""
    return cluster.preemptions.filter(Q(preemptor=pod.key) | has_victim(pod.key)).order_by("-id")


def attempts_of(cluster: Cluster, pod: Pod) -> QuerySet[Attempt]:
    """Newest first."""
    return cluster.attempts.filter(pod=pod.key, uid=pod.metadata.uid).order_by("-id")


def events_of(cluster: Cluster, pod: Pod) -> QuerySet[Any]:
    """Repeats are folded into one with a count, as kubectl shows them. Newest first."""
    alike = cluster.events.filter(pod=pod.key, uid=pod.metadata.uid).values("type", "reason", "message")
    return alike.annotate(time=Max("created_at"), count=Sum("count"), last=Max("id")).order_by("-last")
