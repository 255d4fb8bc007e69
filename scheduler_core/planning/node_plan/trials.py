"""Running the what-if with some new nodes, and what its result says about the nodes that are needed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler_core.controllers import workloads
from scheduler_core.controllers.evictions import follows_node
from scheduler_core.inspection.device_totals import device_loads
from scheduler_core.manifests import Bundle
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX, counts_by_class, device_requests
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.requests import Amounts
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.node_plan.search import Counts
from scheduler_core.planning.question import (
    Result,
    some,
)
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import NodeShape, Scenario, Step
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices
from scheduler_core.state.pod_info import PODS, PodInfo
from scheduler_core.state.view import NodeView


class UnplacedPod(Result):
    """A pod that no new node helps."""

    pod: str
    message: str
    cause: str = ""
    """The main cause in a sentence, if a filter rejects the pod."""


class NodeTrial(NamedTuple):
    """One what-if with some new nodes, and the state that it left."""

    simulation: Simulation
    answer: WhatIfResult

    @property
    def unplaced(self) -> list[PlacementReport]:
        """The pods that need a node. Daemon pods are left out, as no other node can take them."""
        failures = (each for each in self.answer.placements if each.outcome not in ("scheduled", "gated"))
        return [each for each in failures if each.subject and not follows_node(each.subject)]

    def unplaced_with_causes(self) -> list[UnplacedPod]:
        """Only the first of several like pods is diagnosed, and the others share its cause."""
        keyed = [
            ((PodInfo(each.subject).shape, each.message), each) for each in self.unplaced if each.subject
        ]
        causes = {key: each.diagnosis.cause for key, each in keyed if each.diagnosis}
        return [UnplacedPod(each.pod, each.message, causes.get(key, "")) for key, each in keyed]

    def other_failures(self) -> Iterator[str]:
        """What makes the what-if fail, besides the pods that need a node."""
        answer, listed = self.answer, {each.pod for each in self.unplaced}
        if others := [each.pod for each in answer.placements if not each.node and each.pod not in listed]:
            yield f"more nodes cannot help these gated pods or daemon pods: {some(others)}"
        casualties = [each.pod for each in answer.lost + answer.stuck if each.pod not in listed]
        if left := [each.pod for each in answer.blocked] + casualties:
            yield f"these pods are blocked, lost or stuck: {some(left)}"
        for rollout in () if listed else answer.rollouts:
            if rollout.outcome == "hangs":
                yield f"more nodes cannot help the rollout of {rollout.workload}: {rollout.message}"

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
            if pod := each.subject:
                # Devices may provide a resource that no node lists, so they are left to the trials.
                backed = backed_by_devices(state.catalog, pod)
                requests = PodInfo(pod).shape.requests | {PODS: 1}
                need.update({name: amount for name, amount in requests.items() if name not in backed})
        nodes = NodeView(state)
        free = {name: np.maximum(nodes.allocatable(name) - nodes.requested(name), 0) for name in need}
        usable = np.ones(len(nodes), np.bool_)
        for name, column in free.items():
            usable &= column >= (1 if name == PODS else min(each.requests.get(name, 0) for each in asked))
        usable |= state.nodes.named(each.node for each in self.answer.placements if each.node)
        short = {name: amount - sum(free[name][usable].tolist()) for name, amount in need.items()}
        return short | self._device_shortfall()

    def _device_shortfall(self) -> Amounts:
        """The same for devices. It is known only if each pod asks for its own, by number and of one class."""
        state = self.simulation.state
        pods = [each.subject for each in self.answer.placements if each.subject]
        asked = {pod.key: device_requests(state.catalog, pod) for pod in pods}
        requests = [each.exactly for own in asked.values() for each in own]
        classes = {each.device_class_name for each in requests if each}
        if (
            len(classes) != 1
            or not all(each and not each.takes_all and not each.admin_access for each in requests)
            or any(each.resource_claim_name for pod in pods for each in pod.spec.resource_claims)
            or any(backed_by_devices(state.catalog, pod) for pod in pods)
            or any(each.shareable for each in state.devices(release_of(state.catalog)).nodes)
        ):
            return {}
        name = CLASS_RESOURCE_PREFIX + classes.pop()
        need = sum(counts_by_class(asked[each.subject.key]).total() for each in self.unplaced if each.subject)
        free = sum(each.allocatable - each.requested for each in device_loads(state) if each.resource == name)
        return {name: need - free}


class NodeTrials:
    """Runs the what-if with different numbers of new nodes, and counts the work."""

    def __init__(self, context: QuestionContext, bundle: Bundle | None, scenario: Scenario | None) -> None:
        self._context = context
        self._bundle = bundle
        self._scenario = scenario or Scenario(())
        self.runs = 0
        self.work = 0
        """Roughly, in pods placed."""

    def most_pods(self, first: WhatIfResult) -> int:
        """How many pods may need a node, with those that a stopped rollout, sync or drain has not come to."""
        given = self._bundle.objects if self._bundle else []
        to_come = sum(
            workloads.size(each, 0) if isinstance(each, Workload) else isinstance(each, Pod) for each in given
        )
        rolling = sum(each.replicas for each in first.rollouts)
        return max(len(first.placements) + len(first.blocked) + rolling, to_come, 1)

    def scenario(self, shapes: Sequence[NodeShape], counts: Counts) -> Scenario:
        added = [Step(add_nodes=each.times(n)) for each, n in zip(shapes, counts, strict=True) if n]
        return self._scenario.with_steps(added)

    def run(self, shapes: Sequence[NodeShape] = (), counts: Counts = (), diagnose: bool = False) -> NodeTrial:
        self.runs += 1
        self._context.progress(self.runs, 0)
        context = self._context.fork(progress=lambda *_: self._context.progress(self.runs, 0))
        simulation = Simulation(context, diagnose=diagnose, preempt=False)
        answer = simulate(simulation, self._bundle, self.scenario(shapes, counts))
        self.work += len(answer.placements) + sum(counts) + self._context.state.nodes.size // 20
        return NodeTrial(simulation, answer)
