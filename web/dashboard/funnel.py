"""A decision's summary as two pictures: the nodes that each filter left, and the top nodes' scores."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from scheduler_core.engine import Scheduler

Json = Mapping[str, Any]

_COLOURS = 8
_GIVE_SEVERAL_REASONS = ("NodeResourcesFit", "VolumeBinding")


class Stage(NamedTuple):
    plugin: str
    reasons: list[Json]
    rejected: int
    left: int


class ScoreSegment(NamedTuple):
    plugin: str
    colour: str
    score: int
    x: str
    width: str


class ScoreBar(NamedTuple):
    node: str
    total: int
    segments: list[ScoreSegment]


def filter_rank(scheduler: Scheduler, profile: str) -> Callable[[str], int]:
    """A plugin's place among the filters. What is not among them, such as an extender, runs last."""
    order = {plugin.name: index for index, plugin in enumerate(scheduler.profile_named(profile).filter)}
    return lambda plugin: order.get(plugin, len(order))


def stages(summary: Json, rank: Callable[[str], int]) -> list[Stage]:
    ordered = sorted(summary.get("reasons", ()), key=lambda each: (rank(each["plugin"]), each["plugin"]))
    reasons = {plugin: list(group) for plugin, group in groupby(ordered, lambda each: each["plugin"])}
    rejected = _rejected(summary, reasons)
    found, left = [], summary.get("evaluated", 0)
    for plugin, its_reasons in reasons.items():
        left -= rejected[plugin]
        found.append(Stage(plugin, its_reasons, rejected[plugin], left))
    return found


def _rejected(summary: Json, reasons: dict[str, list[Json]]) -> dict[str, int]:
    """A summary counts reasons, and a node short of both CPU and memory gives two. This counts nodes."""
    if "nodes" in summary:
        return Counter(entry.get("plugin") for entry in summary["nodes"].values())
    counts = {plugin: [each["nodes"] for each in group] for plugin, group in reasons.items()}
    rejected = {plugin: sum(each) for plugin, each in counts.items()}
    surplus = sum(rejected.values()) - (summary.get("evaluated", 0) - summary.get("feasible", 0))
    for plugin in sorted(counts, key=lambda name: name not in _GIVE_SEVERAL_REASONS):
        overlap = max(min(surplus, rejected[plugin] - max(counts[plugin])), 0)
        rejected[plugin] -= overlap
        surplus -= overlap
    return rejected


def stacked(summary: Json) -> list[ScoreBar]:
    """Plugins that score the nodes alike come first, so that what decided is at the bars' ends."""
    top = summary.get("top", ())
    plugins = sorted({plugin for each in top for plugin, score in each["scores"].items() if score})
    plugins.sort(key=lambda plugin: len({each["scores"].get(plugin, 0) for each in top}) > 1)
    widest = max((each["total"] for each in top), default=0) or 1
    rows = []
    for each in top:
        segments, start = [], 0.0
        for index, plugin in enumerate(plugins):
            score = each["scores"].get(plugin, 0)
            width = 100 * max(score, 0) / widest
            segments.append(
                ScoreSegment(plugin, f"c{min(index, _COLOURS)}", score, f"{start:.2f}", f"{width:.2f}")
            )
            start += width
        rows.append(ScoreBar(each["node"], each["total"], segments))
    return rows
