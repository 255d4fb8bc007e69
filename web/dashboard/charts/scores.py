"""The best nodes' scores, as bars stacked by plugin."""

from typing import NamedTuple

from scheduler_core.inspection.causes import TopNode

_COLOURS = 8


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


def score_bars(top: list[TopNode]) -> list[ScoreBar]:
    """Plugins that score the nodes alike come first, so that what decided is at the bars' ends."""
    plugins = sorted({plugin for each in top for plugin, score in each.scores.items() if score})
    plugins.sort(key=lambda plugin: len({each.scores.get(plugin, 0) for each in top}) > 1)
    widest = max((each.total for each in top), default=0) or 1
    rows = []
    for each in top:
        segments, start = [], 0.0
        for index, plugin in enumerate(plugins):
            score = each.scores.get(plugin, 0)
            width = 100 * max(score, 0) / widest
            segments.append(
                ScoreSegment(plugin, f"c{min(index, _COLOURS)}", score, f"{start:.2f}", f"{width:.2f}")
            )
            start += width
        rows.append(ScoreBar(each.node, each.total, segments))
    return rows
