"""Applying manifests to a private state and placing their pods. Other questions build on this."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from scheduler_core import controllers
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Job, ReplicaSet, Workload
from scheduler_core.planning.advice import advice
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.caveats import caveats
from scheduler_core.planning.question import distinct, some
from scheduler_core.planning.rollouts import Rollout, roll_out, split_rollouts, unchanged
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import Scenario
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState

_PLACED = "has its node already, so it is not scheduled"


def simulate(
    simulation: Simulation, bundle: Bundle | None, scenario: Scenario | None, each: bool = False
) -> WhatIfResult:
    """The what-if itself, on the simulation's own state."""
    state, scheduler = simulation.state, simulation.scheduler
    played = play(simulation, scenario) if scenario else ScenarioResult()
    pods, rollouts, warnings = (
        admit(state, bundle, simulation.now, rolling=not each) if bundle else ([], [], [])
    )
    if bundle is None and not (scenario and any(s.drain or s.fail or s.scale for s in scenario.changes)):
        pods = pending_pods(state.catalog)
    pods = [pod for pod in simulation.with_their_jobs(pods) if pod.key not in played.made]
    queue = [pod for pod in pods if pod.pending]
    if rollouts:
        tried = roll_out(simulation, rollouts, queue)
    else:
        tried = simulation.place_each(queue) if each else simulation.place_all(queue)
    settled = [
        PlacementReport(pod.key, "scheduled", pod.spec.node_name, _PLACED, ())
        for pod in pods
        if not pod.pending
    ]
    by_pod = {placement.pod: placement for placement in tried}
    answer = WhatIfResult.of(played, [*settled, *tried], [rollout.report(by_pod) for rollout in rollouts])
    subjects = [placement.subject for placement in answer.placements if placement.subject]
    noticed = [*caveats(state, scheduler, subjects, answer.placements), *advice(state, subjects)]
    answer.warnings = distinct(played.warnings, warnings, noticed)
    return answer


def place_pending(simulation: Simulation) -> None:
    """Schedules the cluster's pending pods until no more fit, as a running scheduler would have."""
    simulation.run(pending_pods(simulation.state.catalog))


def pending_pods(catalog: Catalog) -> list[Pod]:
    """The pending pods, oldest first, which is how they entered the queue."""
    pods = [pod for pod in catalog.all(Pod) if pod.pending]
    return sorted(
        pods, key=lambda pod: created.timestamp() if (created := pod.metadata.creation_timestamp) else 0
    )


def admit(
    state: ClusterState, bundle: Bundle, now: datetime, rolling: bool = False
) -> tuple[list[Pod], list[Rollout], list[str]]:
    """Applies the manifests, but leaves out their new pending pods.

    Returns the pods asked about, the rollouts, and warnings. Without `rolling`, a changed template
    replaces all of a workload's pods at once.
    """
    bundle, notes = _without_unchanged(state.catalog, bundle, now)
    plan = controllers.plan_apply(state.catalog, bundle, now=now)
    rollouts, changes = (
        split_rollouts(state.catalog, bundle.objects, plan.changes, now) if rolling else ([], plan.changes)
    )
    asked: dict[str, Pod] = {}
    for change in changes:
        if isinstance(change.new, Pod) and change.old is None:
            asked[change.new.key] = change.new
            if change.new.pending:
                continue
        state.apply([change])
    rolled = {rollout.workload.ref for rollout in rollouts}
    for obj in bundle.objects:
        if not (isinstance(obj, Pod) and obj.key in asked) and obj.ref not in rolled:
            asked |= {pod.key: pod for pod in _existing_pods(state.catalog, obj) if pod.key not in asked}
    pods = [pod for pod in asked.values() if not pod.finished and not pod.terminating]
    return pods, rollouts, [*plan.warnings, *notes]


def _without_unchanged(catalog: Catalog, bundle: Bundle, now: datetime) -> tuple[Bundle, list[str]]:
    same = {
        index
        for index, obj in enumerate(bundle.objects)
        if isinstance(obj, Workload) and unchanged(catalog, obj, now)
    }
    if not same:
        return bundle, []
    pending = [pod.key for index in sorted(same) for pod in _existing_pods(catalog, bundle.objects[index])]
    rest = replace(
        bundle,
        objects=[each for index, each in enumerate(bundle.objects) if index not in same],
        sources=[each for index, each in enumerate(bundle.sources) if index not in same],
    )
    note = f"unchanged workloads' pods that are pending already are not asked about: {some(pending)}"
    return rest, [note] if pending else []


def _existing_pods(catalog: Catalog, obj: KubeObject) -> Iterator[Pod]:
    """The pod that the cluster has under this name, or this workload's pods that are pending in it."""
    if isinstance(obj, Pod) and (pod := catalog.get(Pod, obj.key)):
        yield pod
    elif isinstance(obj, Workload | VolcanoJob):
        for owner in (obj, *catalog.controlled_by(ReplicaSet, obj), *catalog.controlled_by(Job, obj)):
            yield from (pod for pod in catalog.controlled_by(Pod, owner) if pod.pending)
