"""Pods that are pending already get a cause, and the victims on record get a departure.

Nothing says what replaced those victims. It is guessed here, once, so that a record never changes later.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db import migrations

from scheduler_core.framework import causes
from scheduler_core.inspection.pending import code_in

_QUEUES = ("gated", "active", "backoff", "unschedulable")
_BATCH = 500
_GUESS_WITHIN = timedelta(minutes=10)
# Earlier releases stored only these sentences. The pod's next attempt gives it a code of its own.
_PHRASES = {
    "no profile is named": causes.NO_SCHEDULER,
    "waits for terminating pods": causes.AWAITS_VICTIMS,
    "is ahead": causes.BEHIND_IN_LINE,
    "pods at once and has only": causes.GANG_INCOMPLETE,
    " left under ": causes.OVER_SHARE,
    " waits at position ": causes.NOT_ADMITTED,
}


def _cause(pod: Any, entry: Any) -> str:
    if pod.state == "gated" or not pod.message:
        return causes.GATED if pod.state == "gated" else causes.NOT_TRIED
    if pod.nominated_node:
        return causes.AWAITS_VICTIMS
    code = code_in(pod.message)
    if code != causes.OTHER or entry is None:
        return code
    fallback = causes.by_default(None if entry.errors else frozenset(entry.rejected_by))
    return next((code for words, code in _PHRASES.items() if words in pod.message), fallback)


def _set_causes(apps: Any, schema_editor: Any) -> None:
    pods, queue = (apps.get_model("store", name).objects for name in ("Pod", "QueueEntry"))
    entries = {(each.cluster_id, each.pod): each for each in queue.all()}
    by_cause = defaultdict(list)
    for pod in pods.filter(state__in=_QUEUES).defer("document"):
        entry = entries.get((pod.cluster_id, pod.key))
        cause = _cause(pod, entry)
        by_cause[pods, cause].append(pod.pk)
        if entry:
            by_cause[queue, cause].append(entry.pk)
    for (rows, cause), ids in by_cause.items():
        for start in range(0, len(ids), _BATCH):
            rows.filter(pk__in=ids[start : start + _BATCH]).update(cause=cause)


def _family(key: str) -> str:
    """What a controller's pods share: it adds five characters to make each name."""
    return key[:-5]


def _made_pods(cluster: Any) -> dict[str, list[tuple[datetime, str]]]:
    """The time and key of each pod that a controller made, oldest first.

    They are listed by family. A StatefulSet's pod replaces only its namesake, and is listed by its key.
    """
    found = defaultdict(list)
    for key, owner, document in cluster.pods.exclude(owner="").values_list("key", "owner", "document"):
        if made := json.loads(document)["metadata"].get("creationTimestamp"):
            slot = key if owner.startswith("StatefulSet/") else _family(key)
            found[slot].append((datetime.fromisoformat(made), key))
    return {slot: sorted(each) for slot, each in found.items()}


def _take_first(made: list[tuple[datetime, str]], since: datetime) -> str:
    """Removes the first pod that was made soon after this time, and returns its key."""
    index = bisect_left(made, (since, ""))
    return made.pop(index)[1] if index < len(made) and made[index][0] <= since + _GUESS_WITHIN else ""


def _add_departures(apps: Any, schema_editor: Any) -> None:
    departure = apps.get_model("store", "Departure")
    for cluster in apps.get_model("store", "Cluster").objects.all():
        records = list(cluster.preemptions.defer("report").order_by("-id"))
        made, rows = _made_pods(cluster) if records else {}, []
        # The newest choose first: an older victim's replacement may have been preempted in its turn.
        for record in records:
            since = record.created_at.replace(microsecond=0)
            for victim in record.victims:
                guess = _take_first(made.get(victim) or made.get(_family(victim), []), since)
                rows.append(
                    departure(
                        cluster=cluster,
                        pod=victim,
                        preempted=True,
                        replacement=guess,
                        guessed=bool(guess),
                        revision=record.revision,
                        created_at=record.created_at,
                    )
                )
        departure.objects.bulk_create(reversed(rows), batch_size=_BATCH)


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0013_causes_and_departures"),
    ]

    operations = [
        migrations.RunPython(_set_causes, migrations.RunPython.noop),
        migrations.RunPython(_add_departures, migrations.RunPython.noop),
    ]
