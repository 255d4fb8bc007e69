"""Pods that are pending already get a cause, and the victims on record get a departure.

Nothing says what replaced those victims. It is guessed here, once, so that a record never changes later.
"""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db import migrations

from scheduler_core.framework import causes
from scheduler_core.inspection.pending import code_in

_QUEUES = ("gated", "active", "backoff", "unschedulable")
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
    pending = list(pods.filter(state__in=_QUEUES).defer("document"))
    for pod in pending:
        entry = entries.get((pod.cluster_id, pod.key))
        pod.cause = _cause(pod, entry)
        if entry:
            entry.cause = pod.cause
    pods.bulk_update(pending, ["cause"], batch_size=200)
    queue.bulk_update(entries.values(), ["cause"], batch_size=200)


def _stem(key: str) -> str:
    """What a controller's pods share: it adds five characters to make each name."""
    return key[:-5]


def _made_pods(cluster: Any, stems: set[str]) -> dict[str, list[tuple[datetime, str, str]]]:
    """By stem, the time, key and controller of each pod that a controller made, oldest first."""
    found = defaultdict(list)
    for key, owner, document in cluster.pods.exclude(owner="").values_list("key", "owner", "document"):
        if _stem(key) in stems and (made := json.loads(document)["metadata"].get("creationTimestamp")):
            found[_stem(key)].append((datetime.fromisoformat(made), key, owner))
    return {stem: sorted(each) for stem, each in found.items()}


def _add_departures(apps: Any, schema_editor: Any) -> None:
    departure = apps.get_model("store", "Departure")
    for cluster in apps.get_model("store", "Cluster").objects.all():
        records = list(cluster.preemptions.defer("report").order_by("-id"))
        made = (
            _made_pods(cluster, {_stem(key) for each in records for key in each.victims}) if records else {}
        )
        rows, named = [], set[str]()
        # The newest choose first: an older victim's replacement may have been preempted in its turn.
        for record in records:
            since = record.created_at.replace(microsecond=0)
            for victim in record.victims:
                fellows = (
                    key
                    for time, key, owner in made.get(_stem(victim), ())
                    if since <= time <= since + _GUESS_WITHIN
                    and key not in named
                    and (key == victim or not owner.startswith("StatefulSet/"))
                )
                named.add(guess := next(fellows, ""))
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
        departure.objects.bulk_create(reversed(rows), batch_size=200)


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0013_causes_and_departures"),
    ]

    operations = [
        migrations.RunPython(_set_causes, migrations.RunPython.noop),
        migrations.RunPython(_add_departures, migrations.RunPython.noop),
    ]
