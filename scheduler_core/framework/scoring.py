"""PreScore, Score, NormalizeScore, and picking the winner."""

from functools import partial
from zlib import crc32

import numpy as np
from msgspec import Struct

from scheduler_core.framework.cycle import Cycle, collapsed
from scheduler_core.framework.plugin import MAX_SCORE, SKIP, Plugin, PluginError, Reads
from scheduler_core.framework.profile import fault, overrides
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.view import NodeView

_INT64 = np.dtype(np.int64)
_FINAL = np.dtype(np.int16)
"""The type of scores that are normalised and checked. Narrow arrays are summed and searched faster."""
_MAX_NARROW_WEIGHT = np.iinfo(np.int16).max // MAX_SCORE
_NODES, _CLUSTER = Reads.NODES, Reads.CLUSTER
_SCRAMBLE = np.uint32(0x9E3779B1)


class PluginScores(Struct):
    """One plugin's scores for the feasible nodes."""

    plugin: str
    weight: int
    scores: Column | int
    """Normalised but not weighted: per feasible node, or one for all."""

    def weighted(self, position: int) -> int:
        """The score that counts for the feasible node at this position."""
        return self.weight * (self.scores if isinstance(self.scores, int) else int(self.scores[position]))


class _BareNodes(NodeView):
    """A view of nodes with no pods, which is how upstream scores the nodes that an extender sends back."""

    def requested(self, resource: str) -> Ints:
        return np.zeros(len(self), np.int64)


def run_scores(cycle: Cycle, feasible: NodeView) -> list[PluginScores]:
    profile = cycle.profile
    skipped = set()
    for plugin in profile.pre_score:
        try:
            if plugin.pre_score(cycle, feasible) is SKIP:
                skipped.add(plugin.name)
        except Exception as error:
            raise fault(f'running PreScore plugin "{plugin.name}"', error) from error
    results = []
    for plugin in profile.score:
        if plugin.name in profile.known_scores:
            results.append(profile.known_scores[plugin.name])
        elif plugin.name not in skipped:
            try:
                scores = _score(cycle, plugin, feasible)
            except Exception as error:
                raise fault(f'running Score plugins: plugin "{plugin.name}" failed with', error) from error
            results.append(PluginScores(plugin.name, profile.weights[plugin.name], scores))
    return results


def _score(cycle: Cycle, plugin: Plugin, feasible: NodeView) -> Column | int:
    if plugin.name in cycle.profile.unprepared_scores:
        raise PluginError(cycle.profile.unprepared_scores[plugin.name])
    if cycle.bare_nodes:
        raw = plugin.score(cycle, _BareNodes(cycle.state, feasible.rows))
    elif plugin.reads is _CLUSTER or plugin.name in cycle.uncached:
        raw = plugin.score(cycle, feasible)
    else:
        raw = cycle.reuse(plugin, "score", partial(_reusable_scores, plugin))
        if isinstance(raw, int):
            return raw
        raw = feasible.take(raw)
        if raw.dtype is _FINAL:
            return raw
    if not isinstance(raw, np.ndarray):
        return _normalized_constant(cycle, plugin, raw)
    return checked(plugin.normalize_score(cycle, raw), len(feasible))


def checked(scores: Ints, size: int) -> Column:
    """Final scores in their narrow type. Raises PluginError unless each node has one that is in range."""
    if scores.dtype != _INT64:
        scores = scores.astype(_INT64, casting="safe")
    if scores.shape != (size,):
        raise PluginError(f"returned {scores.size} scores for {size} nodes")
    if not 0 <= (worst := _worst(scores)) <= MAX_SCORE:
        raise _out_of_range(worst)
    return scores.astype(_FINAL)


def _reusable_scores(plugin: Plugin, cycle: Cycle, nodes: NodeView) -> Column | int:
    """Raw scores, or final ones if it does not matter which nodes are feasible."""
    raw = plugin.score(cycle, nodes)
    if plugin.reads is _NODES and isinstance(raw := collapsed(raw), int):
        return _normalized_constant(cycle, plugin, raw)
    if not isinstance(raw, np.ndarray):
        return raw
    if raw.dtype is not _INT64:
        return raw.astype(_INT64) if raw.dtype is _FINAL else raw
    is_final = raw.shape == (len(nodes),) and not overrides(type(plugin), "normalize_score")
    return raw.astype(_FINAL) if is_final and 0 <= _worst(raw) <= MAX_SCORE else raw


def _worst(scores: Ints) -> int:
    """One that is out of range, if any is. Read as unsigned, a negative score is huge."""
    return scores.item(scores.view(np.uint64).argmax())


def _normalized_constant(cycle: Cycle, plugin: Plugin, raw: int) -> int:
    score = int(plugin.normalize_score(cycle, np.array([raw], np.int64))[0])
    if not 0 <= score <= MAX_SCORE:
        raise _out_of_range(score)
    return score


def _out_of_range(score: int) -> PluginError:
    return PluginError(f"returns an invalid score {score}, it should be in the range of [0, {MAX_SCORE}]")


def total(results: list[PluginScores], size: int) -> Column:
    """Each node's weighted sum, less what all nodes get alike. It may be a plugin's own array."""
    totals, weights = None, 0
    for each in results:
        if not isinstance(each.scores, int):
            weights += abs(each.weight)
            scores = each.scores if weights <= _MAX_NARROW_WEIGHT else each.scores.astype(_INT64)
            weighted = scores if each.weight == 1 else scores * each.weight
            totals = weighted if totals is None else totals + weighted
    return np.zeros(size, np.int64) if totals is None else totals


def best_of(totals: Column) -> Ints:
    """The positions of the highest totals. Indexing by a mask would be several times slower."""
    best: Ints = (totals == totals[totals.argmax()]).nonzero()[0]
    return best


def break_tie(cycle: Cycle, rows: Ints) -> int:
    """Picks one of some equally good rows. Upstream picks at random; here the seed and the names decide."""
    return rows.item(0 if len(rows) == 1 else tie_breakers(cycle, rows).argmax())


def tie_breakers(cycle: Cycle, rows: Ints) -> Column:
    return scrambled(cycle.table.name_hashes[rows], cycle.seed, cycle.info.key)


def scrambled(name_hashes: Column, seed: int, pod_key: str) -> Column:
    drawn: Column = name_hashes ^ crc32(f"{seed}/{pod_key}".encode())
    drawn *= _SCRAMBLE
    return drawn


def scale_to_max(scores: Ints, reverse: bool = False) -> Ints:
    """The usual NormalizeScore: the highest becomes 100, or 0 when reversed."""
    highest = int(scores[scores.argmax()])
    scaled = scores * MAX_SCORE // highest if highest else scores
    return MAX_SCORE - scaled if reverse else scaled
