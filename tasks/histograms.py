"""kube-scheduler's histograms. Each process gathers its own, and adds them to the database every second.

Plugins are timed on a sample of the attempts, so that reading the clock does not slow the others.
"""

import random
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import msgspec
from django import db

from scheduler_core.framework.decision import Declined
from scheduler_core.framework.plugin import SKIP, Refused, Rejection, Wait
from scheduler_core.framework.profile import POINTS, Profile
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.grouping import grouped
from scheduler_core.scheduling.placement import LoopHooks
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
SAMPLED = 0.1

SCHEDULING = ("preFilter", "filter", "postFilter", "preScore", "score", "reserve", "permit")
BINDING = ("permit", "preBind", "bind", "postBind")


@dataclass(frozen=True, eq=False)
class HistogramSpec:
    """The name, help text, labels and bucket bounds of one Prometheus histogram."""

    name: str
    meaning: str
    labels: tuple[str, ...]
    bounds: tuple[float, ...]


def _exponential(first: float, factor: float, count: int) -> tuple[float, ...]:
    return tuple(first * factor**step for step in range(count))


ATTEMPT = HistogramSpec(
    "scheduler_scheduling_attempt_duration_seconds",
    "One attempt, from PreFilter to Reserve or PostFilter.",
    ("profile", "result"),
    _exponential(0.001, 2, 15),
)
EXTENSION_POINT = HistogramSpec(
    "scheduler_framework_extension_point_duration_seconds",
    "All plugins of an extension point, on a sample of the attempts.",
    ("extension_point", "profile", "status"),
    _exponential(0.0001, 2, 12),
)
PLUGIN = HistogramSpec(
    "scheduler_plugin_execution_duration_seconds",
    "One plugin at one extension point, on a sample of the attempts.",
    ("extension_point", "plugin", "status"),
    _exponential(0.00001, 1.5, 20),
)
VICTIMS = HistogramSpec("scheduler_preemption_victims", "Victims of a preemption.", (), _exponential(1, 2, 7))
POD_ATTEMPTS = HistogramSpec(
    "scheduler_pod_scheduling_attempts", "Attempts that a bound pod took.", (), _exponential(1, 2, 5)
)
HISTOGRAMS = (ATTEMPT, EXTENSION_POINT, PLUGIN, VICTIMS, POD_ATTEMPTS)

_Gathered = defaultdict[tuple[HistogramSpec, tuple[str, ...]], list[float]]

_gathered: dict[int, _Gathered] = defaultdict(lambda: defaultdict(list))
_lock = threading.Lock()


def observe(cluster_id: int, spec: HistogramSpec, labels: tuple[str, ...], value: float) -> None:
    with _lock:
        _gathered[cluster_id][spec, labels].append(value)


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
    for (spec, label_values), values in series.items():
        labels = msgspec.json.encode(label_values).decode()
        counts, total = stored.get((spec.name, labels), ([0] * (len(spec.bounds) + 1), 0))
        for value in values:
            counts[bisect_left(spec.bounds, value)] += 1
        key = {"cluster_id": cluster_id, "name": spec.name, "labels": labels}
        rows.append(key | {"counts": counts, "total": total + sum(values)})
    bulk.upsert(Histogram, rows, ["cluster_id", "name", "labels"])


class _PluginCall(NamedTuple):
    """One timed call of a plugin at an extension point."""

    point: str
    plugin: str
    status: str
    start: float
    end: float


class TimedHooks(LoopHooks):
    """Loop hooks that time attempts, and the plugins at some extension points."""

    fatal = (db.Error,)

    def __init__(self, cluster_id: int, points: Sequence[str]) -> None:
        self._cluster_id = cluster_id
        self._points = points

    def clock(self) -> float:
        return perf_counter()

    def timed(self, scheduler: Scheduler, profile: str) -> AbstractContextManager[None]:
        if random.random() >= SAMPLED:
            return super().timed(scheduler, profile)
        return _timed(self._cluster_id, scheduler.profile_named(profile), self._points)


@contextmanager
def _timed(cluster_id: int, profile: Profile, points: Sequence[str]) -> Iterator[None]:
    """Wraps the plugins' methods in stopwatches for the length of the block."""
    calls: list[_PluginCall] = []
    methods = [
        (point, plugin, POINTS[point]) for point in points for plugin in getattr(profile, POINTS[point])
    ]
    for point, plugin, method in methods:
        setattr(plugin, method, _stopwatch(getattr(plugin, method), point, plugin.name, calls))
    try:
        yield
    finally:
        for _, plugin, method in methods:
            delattr(plugin, method)
        _observe_calls(cluster_id, profile.name, calls)


def _stopwatch(
    method: Callable[..., Any], point: str, plugin: str, calls: list[_PluginCall]
) -> Callable[..., Any]:
    label = point[0].upper() + point[1:]

    def timed(*arguments: object) -> object:
        status, start, nested_from = "Error", perf_counter(), len(calls)
        try:
            result = method(*arguments)
            status = _status_of(result)
            return result
        except Refused as refusal:
            status = "Error" if refusal.retriable else "Unschedulable"
            raise
        finally:
            # The filters that preemption runs are part of PostFilter's time.
            calls[nested_from:] = [_PluginCall(label, plugin, status, start, perf_counter())]

    return timed


def _status_of(result: object) -> str:
    if isinstance(result, Rejection):
        return "UnschedulableAndUnresolvable" if result.unresolvable else "Unschedulable"
    if isinstance(result, Declined):
        return "Unschedulable"
    return "Skip" if result is SKIP else "Wait" if isinstance(result, Wait) else "Success"


def _observe_calls(cluster_id: int, profile: str, calls: list[_PluginCall]) -> None:
    for call in calls:
        observe(cluster_id, PLUGIN, call[:3], call.end - call.start)
    for point, own in grouped((call.point, call) for call in calls).items():
        status = next((each.status for each in own if each.status not in ("Success", "Skip")), "Success")
        seconds = own[-1].end - own[0].start
        observe(cluster_id, EXTENSION_POINT, (point, profile, status), seconds)
