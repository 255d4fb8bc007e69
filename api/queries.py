"""What the front doors read. The number of queries never depends on the number of rows."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet, Subquery, Sum, Window
from django.db.models.functions import RowNumber
from django.http import Http404

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.history import VICTIMS_SEEN_WITHIN
from scheduler_core.store.models import Attempt, Cluster, Departure, PodState, Preemption, QueueEntry, rows_of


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


def pending(cluster: Cluster) -> QuerySet[Any]:
    """The rows of all pods that wait for a node, whichever scheduler has them."""
    return cluster.pods.filter(state__in=QueueEntry.Queue.values).defer("document")


def left_to_others(cluster: Cluster) -> QuerySet[Any]:
    """A live cluster's pending pods that Stowage does not schedule, and so does not queue."""
    unqueued = pending(cluster).exclude(key__in=cluster.queue_entries.values("pod"))
    return unqueued if cluster.live else unqueued.none()


def queue(cluster: Cluster) -> QuerySet[Any]:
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


def preemptions_in(namespace: str) -> Q:
    """Those whose preemptor or one of whose victims is in the namespace. All, if it is empty."""
    start = f"{namespace}/"
    return Q(preemptor__startswith=start) | Q(victims__icontains=json.dumps(start)[:-1]) if namespace else Q()


def preemptions_of(cluster: Cluster, key: str) -> QuerySet[Preemption]:
    """By name, so a StatefulSet's pod shows the preemption that its predecessor fell to. Newest first."""
    return cluster.preemptions.filter(Q(preemptor=key) | has_victim(key)).order_by("-id")


def gone_pods(cluster: Cluster, *parts: str) -> QuerySet[Departure]:
    """The last departure of each name that holds one of the `parts`, and is free now. Newest first."""
    present = cluster.pods.filter(key=OuterRef("pod"))
    later = cluster.departures.filter(pod=OuterRef("pod"), id__gt=OuterRef("id"))
    named = Q(*(Q(pod__contains=each) for each in parts), _connector=Q.OR)
    return cluster.departures.filter(named, ~Exists(present), ~Exists(later)).order_by("-id")


def with_preemptions(cluster: Cluster, departures: Sequence[Any]) -> Sequence[Any]:
    """Gives each departure its `preemption`, or None."""
    victims = [each for each in departures if each.preempted]
    evicting = Q(*(has_victim(each.pod) for each in victims), _connector=Q.OR)
    found = list(cluster.preemptions.filter(evicting, _around(victims)).defer("report")) if victims else []
    for each in departures:
        each.preemption = _nearest(each, [one for one in found if each.preempted and each.pod in one.victims])
    return departures


def with_departures(preemptions: Sequence[Any]) -> Sequence[Any]:
    """Gives one cluster's preemptions `departures`: those of the victims that were seen to leave."""
    if not preemptions:
        return preemptions
    keys = {key for each in preemptions for key in each.victims}
    rows = Departure.objects.filter(OneOf("pod", keys), cluster=preemptions[0].cluster_id, preempted=True)
    by_pod = grouped((row.pod, row) for row in rows.filter(_around(preemptions)))
    for each in preemptions:
        each.departures = [row for key in each.victims if (row := _nearest(each, by_pod.get(key, [])))]
    return preemptions


def _around(rows: Sequence[Any]) -> Q:
    times = [each.created_at for each in rows]
    return Q(created_at__range=(min(times) - VICTIMS_SEEN_WITHIN, max(times) + VICTIMS_SEEN_WITHIN))


def _nearest(row: Any, others: Sequence[Any]) -> Any:
    """Pairs a preemption and a departure. Pods of one name can be preempted again and again."""
    near = (each for each in others if abs(each.created_at - row.created_at) <= VICTIMS_SEEN_WITHIN)
    return min(near, key=lambda each: (abs(each.revision - row.revision), each.pk), default=None)


def attempts_of(cluster: Cluster, pod: Pod) -> QuerySet[Attempt]:
    """Newest first."""
    return cluster.attempts.filter(pod=pod.key, uid=pod.metadata.uid).order_by("-id")


def events_of(cluster: Cluster, pod: Pod) -> QuerySet[Any]:
    """Repeats are folded into one with a count, as kubectl shows them. Newest first."""
    alike = cluster.events.filter(pod=pod.key, uid=pod.metadata.uid).values("type", "reason", "message")
    return alike.annotate(time=Max("created_at"), count=Sum("count"), last=Max("id")).order_by("-last")
