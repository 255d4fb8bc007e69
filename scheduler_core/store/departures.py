"""Records each pod that leaves, and the pod that replaces it, in the revision in which that happens.

Kubernetes keeps no link between the two. Stowage's own controllers make a replacement in the step in which
its pod leaves, and a StatefulSet gives the replacement the same name. Any other link is a guess.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db.models import Q

from scheduler_core.controllers.daemons import node_of
from scheduler_core.controllers.naming import made_here
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod, is_preempted
from scheduler_core.store import bulk
from scheduler_core.store.columns import owner_column
from scheduler_core.store.models import Cluster, Departure

GUESS_WITHIN = timedelta(minutes=10)
"""A pod that its controller makes later than this is taken for a scale-up."""


def record(cluster: Cluster, changes: Sequence[Change]) -> None:
    """`cluster` is locked, and at the revision that holds the changes."""
    left: list[Pod] = []
    stayed: list[str] = []
    vacated: dict[str, list[Pod]] = defaultdict(list)
    made: list[tuple[Pod, Pod | None]] = []
    for old, new in changes:
        if isinstance(old, Pod):
            after = new if isinstance(new, Pod) else None
            leaves = after is None or (after.terminating and not old.terminating)
            if leaves and not old.terminating:
                left.append(after or old)
            elif old.terminating and after and not after.terminating:  # The API server refused to evict it.
                stayed.append(old.key)
            if (leaves and not old.finished) or (after and after.finished and not old.finished):
                vacated[_slot(old)].append(old)
        elif isinstance(new, Pod) and new.terminating:
            left.append(new)
        elif isinstance(new, Pod) and new.metadata.controller:
            earlier = vacated.get(_slot(new)) if vacated else None
            made.append((new, earlier.pop() if earlier else None))
    for key in stayed:
        cluster.departures.filter(pk__in=cluster.departures.filter(pod=key).order_by("-id")[:1]).delete()
    shared = {"cluster_id": cluster.pk, "revision": cluster.revision, "created_at": cluster.changed_at}
    bulk.insert(Departure, list(map(_row, left)), **shared)
    if made and cluster.departures.exists():
        bulk.update(Departure, _replacements(cluster, made), ["id"])


def mark_preempted(cluster: Cluster, victims: Iterable[Pod]) -> None:
    """A victim that has no grace period is gone before any condition shows why."""
    rows = [
        {"cluster_id": cluster.pk, "pod": each.key, "uid": each.metadata.uid, "preempted": True}
        for each in victims
    ]
    bulk.update(Departure, rows, ["cluster_id", "pod", "uid"])


def _row(pod: Pod) -> bulk.Row:
    return {
        "pod": pod.key,
        "uid": pod.metadata.uid,
        "node": pod.spec.node_name,
        "owner": owner_column(pod),
        "slot": _slot(pod),
        "finished": pod.finished,
        "preempted": is_preempted(pod),
    }


def _slot(pod: Pod) -> str:
    """Equal for a pod and any pod that could replace it. Empty if nothing controls it."""
    if (owner := pod.metadata.controller) is None:
        return ""
    place = pod.name if owner.kind == "StatefulSet" else node_of(pod) if owner.kind == "DaemonSet" else ""
    return f"{pod.namespace}/{owner.kind}/{owner.name}/{place}"


def _replacements(cluster: Cluster, made: list[tuple[Pod, Pod | None]]) -> list[bulk.Row]:
    """`made` has each new pod, with the last one that left its slot before it in this revision."""
    named = [each.key for pair in made for each in pair if each]
    slots = bulk.OneOf("slot", {_slot(pod) for pod, _ in made})
    recent_victim = Q(preempted=True, created_at__gte=cluster.changed_at - GUESS_WITHIN)
    related = cluster.departures.filter(slots, recent_victim | Q(bulk.OneOf("pod", named))).order_by("id")
    rows = related.values_list("id", "pod", "uid", "slot", "preempted", "replacement", named=True)
    newest = {row.pod: row for row in rows}
    newest = {key: row for key, row in newest.items() if not row.replacement}
    victims = grouped((row.slot, row.pod) for row in reversed(newest.values()) if row.preempted)
    found = []
    for pod, leaver in made:
        if pod.key in newest:
            key, guessed = pod.key, False
        elif leaver and not cluster.live and made_here(pod):
            key, guessed = leaver.key, False
        else:
            waiting = victims.get(_slot(pod), [])
            while waiting and waiting[-1] not in newest:
                waiting.pop()
            key, guessed = waiting[-1] if waiting else leaver.key if leaver else "", True
        # A pod that an undo brings back is not its own replacement.
        if (row := newest.pop(key, None)) and (row.pod, row.uid) != (pod.key, pod.metadata.uid):
            found.append({"id": row.id, "replacement": pod.key, "guessed": guessed})
    return found
