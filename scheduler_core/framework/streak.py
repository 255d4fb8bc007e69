"""Choosing nodes for a long run of replicas whose plugins read only nodes and their totals.

What each node would score with one more replica, with two more, and so on, is worked out for all nodes at
once. A replica then costs one look-up and one search for the best node.
"""

from collections.abc import Iterable

import numpy as np

from scheduler_core.framework.cycle import Cycle, ViewWithReplicas
from scheduler_core.framework.filtering import evaluate_filter
from scheduler_core.framework.plugin import Reads
from scheduler_core.framework.profile import Profile, overrides
from scheduler_core.framework.scoring import PluginScores, best_of, checked, scrambled, total
from scheduler_core.state.arrays import Column

_UNFIT = -1


def reads_only_totals(profile: Profile, settled: set[str]) -> bool:
    """Whether, by a short profile, a placement changes nothing but its own node's totals and scores."""
    if profile.reserve or profile.permit:
        return False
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
    """Chooses nodes for replicas of a cycle's pod. Nothing may change but that they go there."""

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._taken = np.zeros(cycle.table.size, np.int64)
        """How many of the replicas each node has."""
        self._levels: list[Column] = []
        """By the number of replicas that a node has, its total score for the next one."""
        self._faulty = False
        self._totals = self._level(0).copy()
        self._best: list[int] = []
        self._hashes = cycle.table.name_hashes[:0]
        """The rows that tie for the best total, and the hashes of their names."""
        self._chosen: int | None = None
        """The position among them of the last pod's node, until its total has been updated."""

    def could_choose(self, nodes: Iterable[str]) -> bool:
        return bool((self._totals[self._cycle.table.named(nodes)] != _UNFIT).any())

    def has_room(self) -> bool:
        """Ask before each `choose`, once the last pod is on its node."""
        if self._chosen is not None:
            self._follow(self._chosen)
            self._chosen = None
        if not self._best:
            best = best_of(self._totals)
            self._best, self._hashes = best.tolist(), self._cycle.table.name_hashes[best]
        return not self._faulty and self._totals.item(self._best[0]) != _UNFIT

    def choose(self, key: str) -> str:
        """The node that a whole attempt would choose for the replica with this key."""
        self._chosen = int(scrambled(self._hashes, self._cycle.seed, key).argmax())
        return self._cycle.table.names[self._best[self._chosen]]

    def _follow(self, position: int) -> None:
        row = self._best[position]
        self._taken[row] = taken = self._taken.item(row) + 1
        before, after = self._totals.item(row), self._level(taken).item(row)
        self._totals[row] = after
        if after < before:
            del self._best[position]
            self._hashes[position:-1] = self._hashes[position + 1 :]
            self._hashes = self._hashes[:-1]
        elif after > before:
            self._best, self._hashes = [row], self._hashes[position : position + 1]

    def _level(self, replicas: int) -> Column:
        if replicas == len(self._levels):
            try:
                self._levels.append(self._totals_with(replicas))
            except Exception:  # The next pod's own attempt reports a plugin's fault.
                self._faulty = True
                return np.full(len(self._taken), _UNFIT)
        return self._levels[replicas]

    def _totals_with(self, replicas: int) -> Column:
        cycle = self._cycle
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
