"""A scenario to its end: the displaced pods are placed, and drains go on as replacements become ready."""

from collections.abc import Iterator

import numpy as np

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler_core.planning.answer import AffectedPod, PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import some
from scheduler_core.planning.scenarios.applying import Changer, apply_scenario
from scheduler_core.planning.scenarios.model import Scenario
from scheduler_core.planning.scenarios.upheaval import Upheaval, follows_node
from scheduler_core.planning.simulation import Simulation
from scheduler_core.state import ClusterState


def play(simulation: Simulation, scenario: Scenario) -> Upheaval:
    """Changes the simulation's state. The pods that preemption displaces in turn are followed too."""
    upheaval = apply_scenario(simulation.state, scenario, now=simulation.now, progress=simulation.progress)
    return recover(simulation, upheaval)


def prepared(context: QuestionContext, scenario: Scenario | None) -> tuple[QuestionContext, list[str]]:
    """A private context with the scenario played, for a question that reports its pods only in warnings."""
    fork = context.fork()
    if scenario is None:
        return fork, []
    upheaval = play(Simulation(fork, diagnose=False), scenario)
    troubles = {
        "without a node": [each.pod for each in upheaval.placements if not each.node],
        "lost": [each.pod for each in upheaval.lost],
        "on a node that it drains": [each.pod for each in upheaval.blocked],
    }
    notes = [f"the scenario leaves pods {what}: {some(pods)}" for what, pods in troubles.items() if pods]
    return fork, [*upheaval.warnings, *notes]


def recover(simulation: Simulation, upheaval: Upheaval) -> Upheaval:
    """The second half of `play`, after `apply_scenario`."""
    state = simulation.state
    latest: dict[str, PlacementReport] = {}
    waited = {each.pod: each.budget for each in upheaval.blocked}
    if daemons := list(filter(follows_node, upheaval.waiting(state))):
        # A new node's daemon pods start before it is ready for any other.
        _place(simulation, upheaval, daemons, latest)
    queue = [pod for pod in upheaval.waiting(state) if pod.key not in latest]
    while queue or upheaval.blocked:
        made = set(upheaval.made)
        news = _place(simulation, upheaval, queue, latest)
        news += _drain_further(simulation, upheaval)
        if not news:
            break
        queue = [
            pod
            for pod in upheaval.waiting(state)
            if pod.key not in made or _worth_retrying(simulation, latest.get(pod.key), news)
        ]
    for key, placement in latest.items():
        if key in upheaval.made:
            upheaval.placements.append(_named_as_original(state, upheaval, placement))
    still_blocked = {each.pod for each in upheaval.blocked}
    if budgets := sorted({budget for pod, budget in waited.items() if pod not in still_blocked}):
        upheaval.warnings.append(
            f"the drain has to wait for replacements to be ready, because of {some(budgets)}"
        )
    return upheaval


def _place(
    simulation: Simulation, upheaval: Upheaval, queue: list[Pod], latest: dict[str, PlacementReport]
) -> list[Change]:
    """Returns a sample of each kind of change made: a pod's arrival, a pod's departure."""
    placements = simulation.place_all(queue)
    for placement in placements:
        latest[placement.pod] = placement
    placed = [each.pod for each in placements if each.node]
    evictions = simulation.take_evictions()
    upheaval.record(evictions, "it was preempted")
    for change in evictions:
        if change.old is None:
            # A StatefulSet's pod comes back under the name that it had.
            latest.pop(change.subject.key, None)
    simulation.start(placed)
    arrivals = [Change(None, pod) for key in placed[:1] if (pod := simulation.state.get(Pod, key))]
    return arrivals + [each for each in evictions if isinstance(each.old, Pod) and each.new is None][:1]


def _drain_further(simulation: Simulation, upheaval: Upheaval) -> list[Change]:
    changer = Changer(simulation.state, upheaval, simulation.now)
    held = [pod for each in upheaval.blocked if (pod := changer.still_held(each.pod))]
    upheaval.blocked = []
    if held:
        changer.evict(held)
    return [Change(pod, None) for pod in held if not changer.still_held(pod.key)][:1]


def _worth_retrying(simulation: Simulation, failure: PlacementReport | None, news: list[Change]) -> bool:
    return failure is None or any(simulation.scheduler.listens(failure.rejected_by, each) for each in news)


def _named_as_original(
    state: ClusterState, upheaval: Upheaval, placement: PlacementReport
) -> PlacementReport:
    original = upheaval.originals.get(placement.pod)
    if original is not None:
        placement.evicted_from = original.spec.node_name
        if original.key != placement.pod:
            placement.pod, placement.replacement = original.key, placement.pod
        if placement.outcome == "unschedulable" and (volumes := list(_local_volumes(state, original))):
            reason = f"its volume {volumes[0]} can be reached from no other node"
            upheaval.stuck.append(AffectedPod(original.key, original.spec.node_name, reason))
    return placement


def _local_volumes(state: ClusterState, pod: Pod) -> Iterator[str]:
    for source in filter(None, (each.persistent_volume_claim for each in pod.spec.volumes)):
        claim = state.get(PersistentVolumeClaim, f"{pod.namespace}/{source.claim_name}")
        volume = state.get(PersistentVolume, claim.spec.volume_name) if claim else None
        if volume and (reach := volume.spec.node_affinity.required):
            rows = np.flatnonzero(state.nodes.matching(reach)).tolist()
            if all(state.nodes.names[row] == pod.spec.node_name for row in rows):
                yield volume.name
