"""Choosing nodes for a long run of replicas whose plugins read only nodes and their totals.

What each node would score with one more replica, with two more, and so on, is worked out for all nodes at
once. A replica then costs one look-up and one search for the best node.
"""

import numpy as np

from scheduler_core.framework.cycle import Cycle, ViewWithReplicas
from scheduler_core.framework.filtering import evaluate_filter
from scheduler_core.framework.plugin import Reads
from scheduler_core.framework.profile import Profile, overrides
from scheduler_core.framework.scoring import PluginScores, best_of, break_tie, checked, total
from scheduler_core.state.arrays import Column

_UNFIT = -1


def reads_only_totals(profile: Profile, settled: set[str]) -> bool:
    """Whether, by a short profile, a placement changes nothing but its own node's verdict and scores."""
    scorers = [each for each in profile.score if each.name not in profile.known_scores]
    return (
        all(
            each.name in settled
            for each in (*profile.pre_filter, *profile.filter, *profile.pre_score, *scorers)
        )
        and all(each.reads in (Reads.NODES, Reads.TOTALS) for each in profile.filter)
        and all(
            each.reads is Reads.TOTALS and not overrides(type(each), "normalize_score") for each in scorers
        )
    )


class Streak:
    """Replicas that are placed one straight after the other. It lasts until anything else happens."""

    def __init__(self, cycle: Cycle) -> None:
        self._columns = cycle.state.columns
        self._taken = np.zeros(cycle.table.size, np.int64)
        """How many of the replicas each node has."""
        self._levels = [self._totals_with(cycle, 0)]
        """By the number of replicas that a node has, its total score for the next one."""
        self._totals = self._levels[0].copy()
        self._best = best_of(self._totals)
        self._last_row: int | None = None
        self._seen = self._columns.position

    def next_row(self, cycle: Cycle) -> int | None:
        """The node that a whole attempt would choose. None if none fits, or if the streak has been broken."""
        if cycle.state.columns is not self._columns or cycle.state.nominees:
            return None
        if (row := self._last_row) is not None:
            if self._columns.took_one_replica(self._seen, cycle.info.shape.usage) != row:
                return None
            self._follow(cycle, row)
        row = self._last_row = break_tie(cycle, self._best)
        self._seen = self._columns.position
        return None if self._totals.item(row) == _UNFIT else row

    def _follow(self, cycle: Cycle, row: int) -> None:
        """Takes note that a node has got a replica."""
        self._taken[row] = taken = self._taken.item(row) + 1
        if taken == len(self._levels):
            self._levels.append(self._totals_with(cycle, taken))
        before, after = self._totals.item(row), self._levels[taken].item(row)
        self._totals[row] = after
        if after < before and len(self._best) > 1:
            self._best = self._best[self._best != row]
        elif after != before:
            self._best = best_of(self._totals)

    def _totals_with(self, cycle: Cycle, replicas: int) -> Column:
        profile, size = cycle.profile, cycle.table.size
        nodes = ViewWithReplicas(
            cycle.state, cycle.table.all_rows, cycle.info.shape.usage, replicas - self._taken
        )
        scores = []
        for plugin in profile.score:
            if plugin.name not in profile.known_scores:
                column = checked(np.broadcast_to(plugin.score(cycle, nodes), size), size)
                scores.append(PluginScores(plugin.name, profile.weights[plugin.name], column))
        totals = total(scores, size).copy()
        for plugin in profile.filter:
            if (codes := evaluate_filter(cycle, plugin, nodes)) is not None:
                totals[codes != 0] = _UNFIT
        return totals
