"""kube-scheduler's histograms. Each process gathers its own, and adds them to the database's every second."""

import threading
from bisect import bisect_left
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from scheduler_core.store import bulk, leases
from scheduler_core.store.models import Cluster, Histogram

FLUSH_SECONDS = 1
RESULTS = {
    "scheduled": "scheduled",
    "unschedulable": "unschedulable",
    "preempts": "unschedulable",
    "error": "error",
}
"""To kube-scheduler, an attempt that ends in preemption is one more that did not schedule."""


@dataclass(frozen=True, eq=False)
class Measure:
    name: str
    meaning: str
    labels: tuple[str, ...]
    bounds: tuple[float, ...]


def _exponential(first: float, factor: float, count: int) -> tuple[float, ...]:
    return tuple(first * factor**step for step in range(count))


ATTEMPT = Measure(
    "scheduler_scheduling_attempt_duration_seconds",
    "One attempt, from PreFilter to Reserve or PostFilter.",
    ("profile", "result"),
    _exponential(0.001, 2, 15),
)
EXTENSION_POINT = Measure(
    "scheduler_framework_extension_point_duration_seconds",
    "All plugins of an extension point, on a sample of the attempts.",
    ("extension_point", "profile", "status"),
    _exponential(0.0001, 2, 12),
)
PLUGIN = Measure(
    "scheduler_plugin_execution_duration_seconds",
    "One plugin at one extension point, on a sample of the attempts.",
    ("extension_point", "plugin", "status"),
    _exponential(0.00001, 1.5, 20),
)
VICTIMS = Measure("scheduler_preemption_victims", "Victims of a preemption.", (), _exponential(1, 2, 7))
POD_ATTEMPTS = Measure(
    "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", (), _exponential(1, 2, 5)
)
MEASURES = (ATTEMPT, EXTENSION_POINT, PLUGIN, VICTIMS, POD_ATTEMPTS)

_Gathered = defaultdict[tuple[Measure, tuple[str, ...]], list[float]]

_gathered: dict[int, _Gathered] = defaultdict(lambda: defaultdict(list))
_lock = threading.Lock()


def observe(cluster_id: int, measure: Measure, labels: tuple[str, ...], value: float) -> None:
    with _lock:
        _gathered[cluster_id][measure, labels].append(value)


def flush() -> None:
    with _lock:
        taken = dict(_gathered)
        _gathered.clear()
    for cluster_id, series in taken.items():
        with suppress(Cluster.DoesNotExist), leases.locked(cluster_id):
            _add(cluster_id, series)


def _add(cluster_id: int, series: _Gathered) -> None:
    columns = Histogram.objects.filter(cluster_id=cluster_id).values_list("name", "labels", "counts", "total")
    stored = {(name, labels): (counts, total) for name, labels, counts, total in columns}
    rows = []
    for (measure, label_values), values in series.items():
        labels = msgspec.json.encode(label_values).decode()
        counts, total = stored.get((measure.name, labels), ([0] * (len(measure.bounds) + 1), 0))
        for value in values:
            counts[bisect_left(measure.bounds, value)] += 1
        key = {"cluster_id": cluster_id, "name": measure.name, "labels": labels}
        rows.append(key | {"counts": counts, "total": total + sum(values)})
    bulk.upsert(Histogram, rows, ["cluster_id", "name", "labels"])
