"""A decision's table of nodes against plugins, detached from the arrays that later decisions reuse."""

from typing import Any

import numpy as np

from scheduler_core.framework.scoring import PluginScores
from scheduler_core.framework.verdicts import FEASIBLE, Verdicts
from scheduler_core.state.arrays import Column

Json = dict[str, Any]


class Explanation:
    """Each node's verdict or scores in one decision. It takes a few bytes a node until it is rendered."""

    def __init__(self, names: list[str], verdicts: Verdicts, scores: list[PluginScores]) -> None:
        self._names = names
        self._verdicts, index = verdicts.grouped
        self._index = _compact(index)
        self._scores = [(each.plugin, each.weight, _compact(np.asarray(each.scores))) for each in scores]

    def nodes(self) -> dict[str, Json]:
        """By node name, its scores or its reasons. Nodes with the same entry share one dict."""
        entries = [
            {
                "feasible": False,
                "plugin": plugin,
                "reasons": rejection.messages,
                "codes": [reason.code for reason in rejection.reasons],
            }
            for plugin, rejection in self._verdicts
        ]
        choice = self._index.astype(np.int64)
        feasible = np.flatnonzero(choice == FEASIBLE)
        plugins = [plugin for plugin, _, _ in self._scores]
        columns = [
            np.broadcast_to(scores.astype(np.int64) * weight, feasible.shape).tolist()
            for _, weight, scores in self._scores
        ]
        numbers: dict[tuple[int, ...], int] = {}
        rows = zip(*columns, strict=True) if columns else [()] * len(feasible)
        choice[feasible] = [numbers.setdefault(row, len(entries) + len(numbers)) for row in rows]
        entries += (
            {"feasible": True, "total": sum(row), "scores": dict(zip(plugins, row, strict=True))}
            for row in numbers
        )
        return dict(zip(self._names, map(entries.__getitem__, choice.tolist()), strict=True))


def _compact(values: Column) -> Column:
    fits_a_byte = not values.size or (values.min() >= -128 and values.max() <= 127)
    return values.astype(np.int8 if fits_a_byte else np.int64)
