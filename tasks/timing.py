"""Times plugins on a sample of the attempts. On the others the engine runs with no clock in its way."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter
from typing import Any, NamedTuple

from scheduler_core.framework.decision import Declined
from scheduler_core.framework.plugin import SKIP, Refused, Rejection, Wait
from scheduler_core.framework.profile import POINTS, Profile
from scheduler_core.scheduling.placement import LoopHooks
from tasks import measures

SAMPLED = 0.1

SCHEDULING = ("preFilter", "filter", "postFilter", "preScore", "score", "reserve", "permit")
BINDING = ("permit", "preBind", "bind", "postBind")

_UNTIMED = nullcontext()


class _Call(NamedTuple):
    point: str
    plugin: str
    status: str
    start: float
    end: float


class TimedHooks(LoopHooks):
    """Loop hooks that time attempts, and the plugins at some extension points."""

    def __init__(self, cluster_id: int, points: Sequence[str]) -> None:
        self._cluster_id = cluster_id
        self._points = points

    def clock(self) -> float:
        return perf_counter()

    def timed(self, profile: Profile) -> AbstractContextManager[None]:
        return sampled(self._cluster_id, profile, self._points)


def sampled(cluster_id: int, profile: Profile, points: Sequence[str]) -> AbstractContextManager[None]:
    return _timed(cluster_id, profile, points) if random.random() < SAMPLED else _UNTIMED


@contextmanager
def _timed(cluster_id: int, profile: Profile, points: Sequence[str]) -> Iterator[None]:
    """Shadows the plugins' methods for the length of the block."""
    calls: list[_Call] = []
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
        _report(cluster_id, profile.name, calls)


def _stopwatch(method: Callable[..., Any], point: str, plugin: str, calls: list[_Call]) -> Callable[..., Any]:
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
            calls[nested_from:] = [_Call(label, plugin, status, start, perf_counter())]

    return timed


def _status_of(result: object) -> str:
    if isinstance(result, Rejection):
        return "UnschedulableAndUnresolvable" if result.unresolvable else "Unschedulable"
    if isinstance(result, Declined):
        return "Unschedulable"
    return "Skip" if result is SKIP else "Wait" if isinstance(result, Wait) else "Success"


def _report(cluster_id: int, profile: str, calls: list[_Call]) -> None:
    by_point: dict[str, list[_Call]] = {}
    for call in calls:
        measures.observe(cluster_id, measures.PLUGIN, call[:3], call.end - call.start)
        by_point.setdefault(call.point, []).append(call)
    for point, own in by_point.items():
        status = next((each.status for each in own if each.status not in ("Success", "Skip")), "Success")
        seconds = own[-1].end - own[0].start
        measures.observe(cluster_id, measures.EXTENSION_POINT, (point, profile, status), seconds)
