"""Throughput and queue depth as stacked columns, ready for web/parts/chart.html."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from scheduler_core.store import samples
from scheduler_core.store.models import Cluster
from scheduler_core.store.samples import SampleValues
from web.dashboard.charts.bars import BarSlice, bar

SPANS = {
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "6h": timedelta(hours=6),
    "24h": timedelta(hours=24),
}
COLUMNS = 60

_ATTEMPTS = {"scheduled": "c0", "failed": "c1"}
_QUEUES = {"unschedulable": "c4", "backoff": "c1", "active": "c0", "gated": "c8"}


class ChartColumn(NamedTuple):
    title: str
    blocks: list[BarSlice]


class Chart(NamedTuple):
    series: list[tuple[str, str, int]]
    """Each with its name, its colour and the figure for the legend."""
    top: int
    columns: list[ChartColumn]
    times: list[datetime]


def charts(cluster: Cluster, span: timedelta, now: datetime) -> tuple[Chart, Chart]:
    """Attempts made in each interval, and the queues at their deepest in it."""
    step = span / COLUMNS
    # Whole intervals, so that the columns keep still from one refresh to the next.
    end = now - timedelta(seconds=now.timestamp() % step.total_seconds()) + step
    edges = [end - step * (COLUMNS - index) for index in range(COLUMNS + 1)]
    history = [*samples.since(cluster, edges[0]), (now, samples.current([cluster.pk])[cluster.pk])]
    if cluster.created_at > edges[0]:
        history.insert(0, (edges[0], SampleValues()))
    times = [time for time, _ in history]
    attempts, depths = [], []
    for start, stop in pairwise(edges):
        first, last = max(bisect_right(times, start) - 1, 0), bisect_right(times, stop)
        held = [figures for _, figures in history[first:last]] or [SampleValues()]
        attempts.append([getattr(held[-1], name) - getattr(held[0], name) for name in _ATTEMPTS])
        deepest = max(held, key=lambda figures: sum(getattr(figures, name) for name in _QUEUES))
        depths.append([getattr(deepest, name) for name in _QUEUES])
    return (
        _chart(_ATTEMPTS, attempts, edges, [sum(each) for each in zip(*attempts, strict=True)]),
        _chart(_QUEUES, depths, edges, [getattr(history[-1][1], name) for name in _QUEUES]),
    )


def _chart(
    series: dict[str, str], values: list[list[int]], edges: Sequence[datetime], legend: list[int]
) -> Chart:
    top = _round_up(max(map(sum, values)))
    columns = []
    for time, counts in zip(edges, values, strict=False):
        blocks = bar(top, zip(series.values(), counts, strict=True)).slices
        figures = ", ".join(f"{count:,} {name}" for name, count in zip(series, counts, strict=True))
        columns.append(ChartColumn(f"{time:%H:%M:%S} UTC: {figures}", blocks))
    named = [(name, colour, figure) for (name, colour), figure in zip(series.items(), legend, strict=True)]
    return Chart(named, top, columns, [edges[0], edges[COLUMNS // 2], edges[-1]])


def _round_up(peak: int) -> int:
    magnitude: int = 10 ** (len(str(peak)) - 1)
    return next(each * magnitude for each in (1, 2, 4, 6, 8, 10) if each * magnitude >= peak)
