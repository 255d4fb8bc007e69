"""Finds edits that let a pod fit: it picks likely nodes, and removes each reason why they reject it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import chain, count, islice, product

import numpy as np

from scheduler_core.framework.plugin import Plugin
from scheduler_core.planning.causes import FilterFailures
from scheduler_core.planning.fixes import holders, nodes, room, rules, storage
from scheduler_core.planning.fixes.devices import ClaimEditor
from scheduler_core.planning.fixes.edits import (
    Edit,
    EditKind,
    Edits,
    EditTrial,
    EditTrials,
    disruption,
    is_hollow,
    kinds_of,
)
from scheduler_core.planning.out_of_service import OutOfService
from scheduler_core.planning.suitability import own_node
from scheduler_core.state.arrays import Column, Mask

EditFinder = Callable[[FilterFailures, Plugin, int], Iterator[Edits]]
"""The ways to lift one plugin's objection to one node, gentlest first. An empty one is ignored."""

_EDIT_FINDERS: dict[str, EditFinder] = {
    "NodeResourcesFit": room.smaller_requests,
    "TaintToleration": rules.tolerations,
    "NodeUnschedulable": rules.uncordon,
    "NodeAffinity": rules.wider_selector,
    "PodTopologySpread": rules.looser_spread,
    "InterPodAffinity": rules.preferred_affinity,
    "NetworkTopology": rules.preferred_nearness,
    "NodePorts": rules.no_host_port,
    "VolumeBinding": storage.other_storage,
    "VolumeZone": storage.other_storage,
    "VolumeRestrictions": storage.other_storage,
}
_FINISHERS: dict[EditKind, room.Finisher] = {
    EditKind.MOVE: room.moved_pods,
    EditKind.PRIORITY: room.higher_priority,
    EditKind.STALE_CLAIM: holders.deleted_claims,
    EditKind.HOLDERS: holders.removed_holders,
}
_MAKE_ROOM = (EditKind.MOVE, EditKind.PRIORITY)
_FREE_DEVICES = (EditKind.STALE_CLAIM, EditKind.HOLDERS)

_TARGETS = 24
_SHAPES = 8
_COMBINATIONS = 8
_ROUNDS = 3
_MAX_TRIALS = 150
_ENOUGH = 6
_USUAL_KINDS = 2
"""More are combined only when nothing simpler works."""


@dataclass(order=True)
class _CandidateFix:
    """Edits that may let the pod fit on one node, waiting to be tried."""

    rank: tuple[object, ...]
    edits: Edits = field(compare=False)
    target: str = field(compare=False)
    """The node to fit on. Empty for the one that the edits add."""
    finisher: EditKind | None = field(compare=False)
    rounds: int = field(compare=False)

    @property
    def promise(self) -> Edits:
        last = self.finisher and Edit(self.finisher, "", drastic=self.finisher is EditKind.HOLDERS)
        return (*self.edits, last) if last else self.edits


class FixSearch:
    """Searches for edits that let one pod fit, the least disruptive first."""

    def __init__(self, trials: EditTrials, closed: OutOfService) -> None:
        self._trials = trials
        self._closed = closed
        self._leads: list[_CandidateFix] = []
        self._serials = count()
        self._found: list[Edits] = []
        self._claims = ClaimEditor(trials.run(()))
        self._finders = _EDIT_FINDERS | {"DynamicResources": self._claims.asking_less}

    def run(self) -> list[Edits]:
        """At most one fix for each set of kinds, least disruptive first."""
        self._begin(())
        while self._leads and len(self._trials) < _MAX_TRIALS and len(self._found) < _ENOUGH:
            lead = heappop(self._leads)
            if not self._is_outdone(lead.promise):
                self._follow(lead)
        return sorted(self._found, key=disruption)

    def _begin(self, edits: Edits) -> None:
        trial = self._trials.run(edits)
        if trial is None or (obstacles := trial.obstacles) is None:
            return
        if edits and trial.outcome == "scheduled":
            self._found.append(self._startable(edits))
        elif obstacles.blanket:
            if more := tuple(each for each in self._unblocking(trial, obstacles) if each not in edits):
                self._begin(edits + more)
        elif trial.outcome == "error" and obstacles.devices:
            tried = (
                ((*edits, each), self._trials.run((*edits, each)))
                for each in self._claims.without_a_selector(trial)
            )
            for mended in islice((each for each, other in tried if other and other.outcome != "error"), 1):
                self._begin(mended)
        elif node := own_node(trial.pod):
            # No other node, old or new, can take a daemon pod.
            if (row := trial.state.nodes.row_of.get(node)) is not None:
                self._extend(edits, obstacles, row, 0)
        else:
            self._begin_on_any_node(edits, obstacles)

    def _begin_on_any_node(self, edits: Edits, obstacles: FilterFailures) -> None:
        table, closed = obstacles.nodes.table, self._closed
        usable = table.named(each.node.name for each in table.infos if closed.may_use(each.node))
        for row in _unlike(
            obstacles, usable, _TARGETS, obstacles.off_limits, obstacles.count(), obstacles.lack()
        ):
            self._extend(edits, obstacles, row, 0)
        # The nodes whose empty copies are most promising, smallest first.
        models, sizes = (
            table.named(each.name for each in closed.models),
            map(table.allocatable, ("cpu", "memory")),
        )
        extra = nodes.AbsentHardware.of(obstacles)
        if obstacles.devices:
            models = models & obstacles.devices.equipped
        for row in _unlike(obstacles, models, _SHAPES, obstacles.off_limits, obstacles.lasting(), *sizes):
            self._push((*edits, nodes.more_nodes([table.node(row)], extra)), "", None, 0)

    def _follow(self, lead: _CandidateFix) -> None:
        edits = lead.edits
        if lead.finisher:
            if (last := _FINISHERS[lead.finisher](self._trials, edits)) is None:
                return
            edits = (*edits, last)
        if self._succeeds(edits):
            if not self._is_outdone(edits := self._startable(self._pared(edits))):
                self._found.append(edits)
        elif not lead.finisher and lead.rounds < _ROUNDS and (trial := self._trials.run(edits)):
            obstacles = trial.obstacles
            if obstacles and not obstacles.blanket:
                row = trial.state.nodes.row_of[lead.target or trial.new_nodes[0]]
                self._extend(edits, obstacles, row, lead.rounds + 1)

    def _extend(self, edits: Edits, obstacles: FilterFailures, row: int, rounds: int) -> None:
        target, plugins = obstacles.nodes.table.names[row], obstacles.at(row)
        for more in self._answers(obstacles, plugins, row):
            if fresh := tuple(each for each in more if each not in edits):
                self._push(edits + fresh, target, None, rounds)
        lasting = [each for each in plugins if obstacles.is_lasting(each, row)]
        if len(lasting) < len(plugins) and EditKind.NODES not in kinds_of(edits):
            for more, finisher in product(islice(self._answers(obstacles, lasting, row), 1), _MAKE_ROOM):
                self._push(tuple(dict.fromkeys(edits + more)), target, finisher, rounds)
        if obstacles.devices and any(each.holders for each in obstacles.devices.at(row)):
            others = [each for each in lasting if each.name != "DynamicResources"]
            for more, finisher in product(islice(self._answers(obstacles, others, row), 1), _FREE_DEVICES):
                self._push(tuple(dict.fromkeys(edits + more)), target, finisher, rounds)

    def _unblocking(self, trial: EditTrial, obstacles: FilterFailures) -> Edits:
        if obstacles.blanket and obstacles.blanket.plugin == "NodeAffinity":
            return () if own_node(trial.pod) else (rules.no_node_affinity(),)
        return storage.missing_storage(trial.state.catalog, trial.pod) + self._claims.missing(trial)

    def _answers(self, obstacles: FilterFailures, plugins: list[Plugin], row: int) -> Iterator[Edits]:
        if all(each.name in self._finders for each in plugins):
            ways = [filter(None, self._finders[each.name](obstacles, each, row)) for each in plugins]
            for combination in islice(product(*ways), _COMBINATIONS):
                yield tuple(dict.fromkeys(chain(*combination)))

    def _push(self, edits: Edits, target: str, finisher: EditKind | None, rounds: int) -> None:
        lead = _CandidateFix((), edits, target, finisher, rounds)
        drastic, _, kinds, cost = disruption(lead.promise)
        lead.rank = (drastic, kinds, cost, next(self._serials))
        if not any((each.edits, each.finisher) == (edits, finisher) and finisher for each in self._leads):
            heappush(self._leads, lead)

    def _succeeds(self, edits: Edits) -> bool:
        trial = self._trials.run(edits)
        wanted = "preempts" if EditKind.PRIORITY in kinds_of(edits) else "scheduled"
        return trial is not None and trial.outcome == wanted

    def _pared(self, edits: Edits) -> Edits:
        """Without the edits that turn out not to be needed."""
        for edit in edits:
            rest = tuple(each for each in edits if each != edit)
            if rest and self._succeeds(rest):
                edits = rest
        return edits

    def _startable(self, edits: Edits) -> Edits:
        """The scheduler does not know that a volume is attached elsewhere, but the pod would not start."""
        trial = self._trials.run(edits)
        if trial is None or trial.outcome != "scheduled":
            return edits
        return edits + storage.detached_storage(trial, self._trials.context.now)

    def _is_outdone(self, edits: Edits) -> bool:
        """Whether a fix that is found already asks for less."""
        kinds, drastic = kinds_of(edits), disruption(edits)[0]
        found = [each for each in self._found if is_hollow(edits) or not is_hollow(each)]
        placing = [each for each in found if not any(disruption(each)[:2])]
        if placing and (len(kinds) > _USUAL_KINDS or (drastic and len(kinds) > 1)):
            return True
        return any(kinds_of(each) <= kinds for each in found)


def _unlike(obstacles: FilterFailures, among: Mask, limit: int, *order: Column) -> list[int]:
    """The best node of each group that fails alike, best first."""
    rows = np.lexsort(order[::-1])
    table, likeness = obstacles.nodes.table, np.zeros(len(rows), np.int64)
    rows = rows[among[rows]]
    taints = table.memo.get("taint sets", lambda: _numbered([each.node.spec.taints for each in table.infos]))
    devices = [obstacles.devices.likeness] if obstacles.devices else []
    for codes in (*obstacles.codes.values(), taints, *devices):
        values, inverse = np.unique(codes, return_inverse=True)
        likeness = np.unique(likeness * len(values) + inverse, return_inverse=True)[1]
    firsts = np.sort(np.unique(likeness[rows], return_index=True)[1])
    chosen: list[int] = rows[firsts[:limit]].tolist()
    return chosen


def _numbered(values: list[Hashable]) -> Column:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in values], np.int64)
