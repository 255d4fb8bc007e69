"""The GPUPacking plugin, and how GPU scores are normalised."""

from collections.abc import Mapping

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import MAX_SCORE, Plugin
from scheduler_core.plugins.gpus.layout import DeviceLayout, Devices
from scheduler_core.plugins.gpus.waste import (
    ROOMS,
    TypicalRequest,
    WasteModel,
    demand_of,
    distinct,
    scale_of,
    vacancies,
    vacancy,
    waste_in,
)
from scheduler_core.state.arrays import Ints, Rows
from scheduler_core.state.nodes import NodeInfo
from scheduler_core.state.view import NodeView

# With fewer nodes than this, finding the equal ones takes longer than evaluating them all.
_WORTH_SHARING = 64
RESOLUTION = 10**9
"""Raw scores are in billionths."""


class GPUPacking(Plugin):
    """Prefers the node, and the device, where a pod adds least to the GPU capacity that is wasted.

    It scores pods without GPUs too: the cpu and memory that they take can strand a node's GPUs.
    """

    name = "GPUPacking"
    idle_at = ("preScore", "reserve")

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
        state, demand = cycle.state, demand_of(cycle.info)
        waste = waste_in(state)

        def compute(rows: Rows) -> Ints:
            found = vacancies(state)[rows]
            if len(found) < _WORTH_SHARING:
                return _raw_scores(waste, found, demand)
            found, which = distinct(found)
            return _raw_scores(waste, found, demand)[which]

        return nodes.take(state.columns.per_row((self.name, waste, demand), compute))

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return normalize_with_one_winner(scores)

    def device(
        self, cycle: Cycle, node: NodeInfo, requested: Mapping[str, int], layout: DeviceLayout
    ) -> Devices:
        """Picks the device that the node was scored for, when a share fits on several."""
        found = np.array([vacancy(node, requested, layout, scale_of(cycle.table).devices)], np.int64)
        rises = waste_in(cycle.state).rises(found, demand_of(cycle.info))[0]
        return (layout.free.index(found[0, ROOMS][np.rint(rises * RESOLUTION).argmin()]),)


def _raw_scores(waste: WasteModel, found: Ints, demand: TypicalRequest) -> Ints:
    least = waste.rises(found, demand).min(axis=1)
    scores: Ints = np.rint(np.where(np.isfinite(least), least, 0) * -RESOLUTION).astype(np.int64)
    return scores


def normalize_with_one_winner(scores: Ints) -> Ints:
    """The lowest becomes 0 and the highest 100. Rounding down keeps a near miss from tying with the best."""
    lowest, highest = int(scores.min()), int(scores.max())
    if lowest == highest:
        return scores - lowest + MAX_SCORE
    return (scores - lowest) * MAX_SCORE // (highest - lowest)
