"""One what-if for each set of new nodes that a plan considers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.manifests import Bundle
from scheduler_core.objects.requests import Amounts
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.node_plan.search import Counts
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import NodeShape, Scenario, Step
from scheduler_core.planning.scenarios.result import follows_node
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state.pod_info import PODS, PodInfo
from scheduler_core.state.view import NodeView


class NodeTrial(NamedTuple):
    """One what-if with some new nodes, and the state that it left."""

    simulation: Simulation
    answer: WhatIfResult

    @property
    def unplaced(self) -> list[PlacementReport]:
        """The pods that need a node. Daemon pods are left out, as no other node can take them."""
        failures = (each for each in self.answer.placements if each.outcome not in ("scheduled", "gated"))
        return [each for each in failures if each.subject and not follows_node(each.subject)]

    def helped_by(self, shapes: Sequence[NodeShape]) -> bool:
        """Whether one more node of each shape would let another pod in. It changes the trial's state."""
        play(self.simulation, Scenario(tuple(Step(add_nodes=each.times(1)) for each in shapes)))
        pods = [each.subject for each in self.unplaced if each.subject]
        return any(each.node for each in self.simulation.place_all(pods))

    def shortfall(self) -> Amounts:
        """What the unplaced pods request beyond all the room that shuffling the placed ones could free."""
        state = self.simulation.state
        asked = {PodInfo(each.subject).shape for each in self.answer.placements if each.subject}
        need: Counter[str] = Counter()
        for each in self.unplaced:
            need.update(PodInfo(each.subject).shape.requests | {PODS: 1} if each.subject else {})
        nodes = NodeView(state)
        free = {name: np.maximum(nodes.allocatable(name) - nodes.requested(name), 0) for name in need}
        usable = np.ones(len(nodes), np.bool_)
        for name, column in free.items():
            usable &= column >= (1 if name == PODS else min(each.requests.get(name, 0) for each in asked))
        usable |= state.nodes.named(each.node for each in self.answer.placements if each.node)
        return {name: amount - sum(free[name][usable].tolist()) for name, amount in need.items()}


class NodeTrials:
    """Runs the what-if with different numbers of new nodes, and counts the work."""

    def __init__(self, context: QuestionContext, bundle: Bundle | None, scenario: Scenario | None) -> None:
        self._context = context
        self._bundle = bundle
        self._changes = scenario.changes if scenario else ()
        self.runs = 0
        self.work = 0
        """Roughly, in pods placed."""

    def scenario(self, shapes: Sequence[NodeShape], counts: Counts) -> Scenario:
        added = (Step(add_nodes=each.times(n)) for each, n in zip(shapes, counts, strict=True) if n)
        return Scenario((*self._changes, *added))

    def run(self, shapes: Sequence[NodeShape] = (), counts: Counts = ()) -> NodeTrial:
        self.runs += 1
        self._context.progress(self.runs, 0)
        context = self._context.fork(progress=lambda *_: self._context.progress(self.runs, 0))
        simulation = Simulation(context, diagnose=False, preempt=False)
        answer = simulate(simulation, self._bundle, self.scenario(shapes, counts))
        self.work += len(answer.placements) + sum(counts) + self._context.state.nodes.size // 20
        return NodeTrial(simulation, answer)
