"""Scenarios: changes to a private state, played until the displaced pods are placed and the drains end."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from scheduler_core.controllers import resource_claims
from scheduler_core.controllers.evictions import EVICTION, PREEMPTION, follows_node
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.node import Node, cordoned
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.caveats import unknowns_about
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import distinct, some, unwatched
from scheduler_core.planning.scenarios.applying import apply_scenario
from scheduler_core.planning.scenarios.draining import Drain, is_still_there
from scheduler_core.planning.scenarios.model import Scenario
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.scenarios.stuck import note_stuck_pods
from scheduler_core.planning.simulation import Simulation
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.scheduling.vacating import vacate

_NODES_NAMED = 10


def play(simulation: Simulation, scenario: Scenario) -> ScenarioResult:
    """Changes the simulation's state. The pods that preemption displaces in turn are followed too."""
    played = apply_scenario(
        simulation.state,
        scenario,
        now=simulation.now,
        progress=simulation.context.progress,
        wait=partial(_come_to_rest, simulation),
    )
    return recover(simulation, played)


def prepared(context: QuestionContext, scenario: Scenario | None) -> tuple[QuestionContext, list[str]]:
    """A private context with the scenario played, for a question that reports its pods only in warnings."""
    fork = context.fork()
    if scenario is None:
        return fork, []
    played = play(Simulation(fork, diagnose=False), scenario)
    troubles = {
        "without a node": [each.pod for each in played.placements if not each.node],
        "lost": [each.pod for each in played.lost],
        "stuck": [each.pod for each in played.stuck],
        "on a node that it drains": [each.pod for each in played.blocked],
    }
    notes = [f"the scenario leaves pods {what}: {some(pods)}" for what, pods in troubles.items() if pods]
    gaps = unknowns_about(
        fork.state, fork.scheduler, [each.subject for each in played.placements if each.subject]
    )
    return replace(fork, unknowns=(*fork.unknowns, *played.unknowns, *gaps)), [*played.warnings, *notes]


def recover(simulation: Simulation, played: ScenarioResult) -> ScenarioResult:
    """The second half of `play`: runs the loop on what `apply_scenario` has left, and reads the result."""
    _come_to_rest(simulation, played)
    played.blocked += played.given_up
    for key, report in played.reports.items():
        if key in played.made or report.victims:
            played.placements.append(_named_as_original(played, report))
    note_stuck_pods(simulation.state, played, simulation.now)
    if nodes := _later_nodes_needed(simulation, played):
        played.warnings.append(
            f"the drain relies on nodes that a later change adds: {some(nodes, _NODES_NAMED)}; "
            "add them before you drain"
        )
    played.warnings = distinct(played.warnings)
    return played


def _come_to_rest(simulation: Simulation, played: ScenarioResult) -> datetime:
    """Returns the simulated time at which nothing more happens."""
    state = simulation.state
    # A later change may have removed or moved a pod that a budget held back.
    played.blocked = [each for each in played.blocked if is_still_there(state, each)]
    waited = {each.pod: each.budget for each in played.blocked}
    if daemons := list(filter(follows_node, played.waiting(state))):
        # A new node's daemon pods start before it is ready for any other.
        _run(simulation, played, daemons, [])
    drains = [Drain(played)] if played.blocked else []
    _run(simulation, played, simulation.with_their_jobs(played.waiting(state)), drains)
    still_blocked = {each.pod for each in played.blocked}
    if budgets := sorted({budget for pod, budget in waited.items() if pod not in still_blocked}):
        played.warnings.append(
            f"the drain has to wait for replacements to be ready, because of {some(budgets)}"
        )
    return simulation.now


def _run(
    simulation: Simulation, played: ScenarioResult, pods: list[Pod], drains: Sequence[Controller]
) -> None:
    """Runs the loop, and records all that it and its controllers do to the pods."""
    position = len(simulation.cluster.changes)
    for key, report in simulation.run(pods, drains).items():
        for victim in report.victims:
            played.leaving.setdefault(victim, PREEMPTION)
        if (earlier := played.reports.get(key)) and earlier.victims:
            report.victims = (*earlier.victims, *report.victims)
            report.outcome = "preempts" if report.node else report.outcome
        played.reports[key] = report
    played.record(simulation.state.catalog, simulation.cluster.changes[position:], simulation.now)


def _named_as_original(played: ScenarioResult, placement: PlacementReport) -> PlacementReport:
    original = played.originals.get(placement.pod)
    if original is not None:
        placement.evicted_from = original.spec.node_name
        if original.key != placement.pod:
            placement.pod, placement.replacement = original.key, placement.pod
    return placement


def _later_nodes_needed(simulation: Simulation, played: ScenarioResult) -> list[str]:
    """The nodes added after a drain that take its pods, unless those pods would fit without them."""
    if not (played.drained_at and played.added_at):
        return []
    guests = [
        pod
        for key, original in played.originals.items()
        if played.removals.get(original.key) is EVICTION
        and (pod := simulation.state.get(Pod, key))
        and played.added_at.get(pod.spec.node_name, -1) > played.drained_at.get(original.spec.node_name, 0)
    ]
    if not guests:
        return []
    context = simulation.context.fork(progress=unwatched, now=simulation.now)
    first_drain = min(played.drained_at.get(played.originals[pod.key].spec.node_name, 0) for pod in guests)
    for name, index in played.added_at.items():
        if index > first_drain and (node := context.state.get(Node, name)):
            context.state.put(cordoned(node))
    trial = Simulation(context, diagnose=False, preempt=False)
    vacate(trial.cluster, guests, simulation.now)
    pending = [Pod(pod.metadata, pod.on_node("").spec, PodStatus("Pending")) for pod in guests]
    txn = CatalogTransaction(context.state.catalog, simulation.now)
    for pod in pending:
        resource_claims.make_claims(txn, pod)
    trial.cluster.apply(txn.changes())
    reports = trial.run_only(pending)
    return (
        [] if all(each.node for each in reports.values()) else sorted({pod.spec.node_name for pod in guests})
    )
