"""Plays a scenario and then manifests on a private state. Other questions build on this."""

from collections.abc import Container, Iterator, Mapping, Sequence

from scheduler_core import controllers
from scheduler_core.controllers import kubelet, naming, workloads
from scheduler_core.controllers.evictions import PREEMPTION
from scheduler_core.controllers.transaction import CatalogTransaction, limited_creation
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.custom import original_ref
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import UPDATE_REVISION, DaemonSet, Job, Replicated, Workload
from scheduler_core.planning.advice import advice
from scheduler_core.planning.answer import AffectedPod, PlacementReport, RolloutReport
from scheduler_core.planning.caveats import caveats, unknowns_about
from scheduler_core.planning.model_gaps import doubted_failures, unmodelled_fields
from scheduler_core.planning.question import distinct, some, unwatched
from scheduler_core.planning.rollouts import rollout_reports
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import Delete, Scenario, Step
from scheduler_core.planning.scenarios.node_devices import SIZED_NODES_WARNING, lack_devices
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.admitting import Admitted, admit, restart
from scheduler_core.planning.what_if.phases import is_created_anew, phases_of, pruned
from scheduler_core.planning.what_if.result import WhatIfResult

_PLACED = "has its node already, so it is not scheduled"
_MAY_ROLL = (
    "the cluster's input has only its pods, which do not show a change to a field such as `env`, "
    "and a rollout would hang; add the object to the input"
)


def simulate(
    simulation: Simulation,
    bundle: Bundle | None,
    scenario: Scenario | None,
    each: bool = False,
    removed: Sequence[KubeObject] = (),
    untried: Container[str] = (),
) -> WhatIfResult:
    """The what-if itself, on the simulation's own state. The change deletes the `removed` objects.

    `untried` are keys of the cluster's pending pods that are known to fit nowhere. They get no placement.
    """
    state, run = simulation.state, WhatIfRun(simulation, each, untried)
    run.run(bundle, scenario, removed)
    found = run.found
    found.unknowns += run.doubtful_rollouts()
    subjects = [placement.subject for placement in found.placements if placement.subject]
    noticed = [*caveats(state, simulation.scheduler, subjects, found.placements), *advice(state, subjects)]
    if scenario and scenario.adds_sized_nodes and lack_devices(found.placements):
        noticed.append(SIZED_NODES_WARNING)
    found.warnings = distinct(found.warnings, noticed)
    found.unknowns += unknowns_about(state, simulation.scheduler, subjects)
    found.unknowns += unmodelled_fields(
        run.before, state, found.placements, (each.workload for each in run.rollouts)
    )
    doubts = doubted_failures(run.before, state, simulation.scheduler, found.placements)
    found.unknowns += (unknown for unknowns in doubts.values() for unknown in unknowns)
    result = WhatIfResult.of(found, run.rollouts)
    if doubts and _all_follows_from(doubts, result, run.before.catalog, state.catalog):
        result.doubts = list(doubts.values())
    return result


def _all_follows_from(pods: Container[str], result: WhatIfResult, before: Catalog, after: Catalog) -> bool:
    """Whether nothing fails but these pods, and the rollouts and evictions that wait for them."""
    failed = [each for each in result.placements if each.outcome != "scheduled"]
    if result.lost or result.stuck or any(each.pod not in pods for each in failed):
        return False
    waiting = {str(ref) for each in failed if each.subject and (ref := workload_of(after, each.subject))}
    blocked = (before.get(Pod, each.pod) for each in result.blocked)
    held_up = {str(pod and workload_of(before, pod)) for pod in blocked}
    return held_up | {each.workload for each in result.rollouts if each.outcome == "hangs"} <= waiting


class WhatIfRun:
    """Plays the parts of a what-if in turn, and gathers what they do."""

    def __init__(self, simulation: Simulation, each: bool, untried: Container[str] = ()) -> None:
        self.found = ScenarioResult()
        self.rollouts: list[RolloutReport] = []
        self.before = simulation.state.fork()
        self._simulation = simulation
        self._state = simulation.state
        self._each = each
        self._untried = untried
        self._room_freed = False
        self._unverified: list[Ref] = []

    def run(self, bundle: Bundle | None, scenario: Scenario | None, removed: Sequence[KubeObject]) -> None:
        steps = scenario.changes if scenario else ()
        with limited_creation(self._state.catalog):
            if scenario:
                self.play(scenario)
            if bundle is not None or removed:
                self.sync(bundle or Bundle(), removed)
            elif not any(step.drain or step.fail or step.scale for step in steps):
                self.place(Admitted(pending_pods(self._state.catalog, self._untried)))

    def play(self, scenario: Scenario) -> None:
        before, position = self._state.catalog.fork(), len(self._simulation.cluster.changes)
        played, found = play(self._simulation, scenario), self.found
        found.made |= played.made
        found.placements += played.placements
        found.blocked += played.blocked
        found.lost += played.lost
        found.stuck += played.stuck
        found.warnings += played.warnings
        found.unknowns += played.unknowns
        changed = {}
        for ref in _workloads_in(scenario):
            old, new = before.find(ref), self._state.catalog.find(ref)
            changed[ref] = (
                isinstance(old, Workload)
                and isinstance(new, Workload)
                and old.template_hash != new.template_hash
            )
        self._report_rollouts(changed, position, played.placements)

    def sync(self, bundle: Bundle, removed: Sequence[KubeObject]) -> None:
        """Applies the manifests phase by phase, and stops at one that fails, as Helm and Argo CD do."""
        catalog, now = self._state.catalog, self._simulation.now
        kept = {obj.ref for obj in bundle.objects}
        going, last = pruned(catalog, (obj for obj in removed if obj.ref not in kept))
        phases = phases_of(bundle, catalog, removed)
        for index, phase in enumerate(phases):
            if going and not phase.is_before_the_change:
                self._remove(going)
                going = []
            if last and phase.is_after_the_change:
                self._remove(last)
                last = []
            self._delete([obj.ref for obj in phase.bundle.objects if is_created_anew(obj)])
            admitted = admit(self._state, phase.bundle, now, "at-once" if self._each else "rolling")
            later = phases[index + 1 :]
            went_well = self.place(admitted) if later or last else self.place_last(admitted)
            if not (went_well or self._each) and later:
                if left := [str(original_ref(obj)) for each in later for obj in each.bundle.objects]:
                    self.found.warnings.append(
                        f"{phase} would not finish, so these are never applied: {some(left)}"
                    )
                return
            if later:
                hook_pods = [
                    obj.ref for obj in phase.bundle.objects if isinstance(obj, Pod) and obj.metadata.is_hook
                ]
                self._delete([ref for ref in admitted.workloads if ref.kind == Job.kind_id] + hook_pods)
            elif last and went_well:
                self._remove(last)

    def place(self, admitted: Admitted) -> bool:
        """Runs the loop until it is at rest. Returns whether every pod runs and no rollout hangs."""
        simulation, state, found = self._simulation, self._state, self.found
        txn, position = self._reader(), len(simulation.cluster.changes)
        changed = {ref: _has_pods_to_replace(txn, ref) for ref in admitted.workloads}
        pods = [pod for pod in simulation.with_their_jobs(admitted.pods) if pod.key not in found.made]
        queue = [pod for pod in pods if pod.pending]
        self._room_freed |= admitted.frees_room or any(changed.values())
        tried = simulation.place_each(queue) if self._each else self._run(queue, changed)
        placements = [
            *(_settled(pod) for pod in pods if not pod.pending and state.get(Pod, pod.key)),
            *(
                PlacementReport(pod.key, "unschedulable", None, f"is not created: {why}", ())
                for pod, why in admitted.refused
            ),
            *tried,
        ]
        stuck = list(self._not_started(placements))
        # Pods that are tried alone are taken back, so only a refusal to create them says anything.
        reports = self._report_rollouts(changed, position, placements, only_refused=self._each)
        found.placements += placements
        found.stuck += stuck
        found.lost += admitted.lost
        found.warnings += admitted.warnings
        found.unknowns += admitted.unknowns
        self._unverified += admitted.unverified
        return (
            not stuck
            and all(each.node for each in placements)
            and all(each.outcome != "hangs" for each in reports)
        )

    def place_last(self, admitted: Admitted) -> bool:
        """`place`, for the phase after which nothing more is applied or removed."""
        return self.place(admitted)

    def doubtful_rollouts(self) -> list[Unknown]:
        """Pods do not show all of their template, so these might roll out. That matters if it would hang."""
        if self._each or not self._unverified:
            return []
        context = self._simulation.context.fork(progress=unwatched, now=self._simulation.now)
        trial = WhatIfRun(Simulation(context, diagnose=False), each=False)
        trial.place(restart(context.state, self._unverified, context.now))
        return [
            Unknown("unlisted-kind", each.workload, _MAY_ROLL)
            for each in trial.rollouts
            if each.outcome == "hangs"
        ]

    def _run(self, queue: list[Pod], changed: Mapping[Ref, bool]) -> list[PlacementReport]:
        """Reports the pods asked about, the changed workloads' later pods, and every pod that preempts."""
        catalog, asked = self._state.catalog, {pod.key for pod in queue}
        rivals = [pod for pod in self._waiting_for_room() if pod.key not in asked] if self._room_freed else []
        position = len(self._simulation.cluster.changes)
        left = self._left_pending() if self._room_freed else {}
        taken = asked | {pod.key for pod in rivals}
        again = [pod for key in left if key not in taken and (pod := catalog.get(Pod, key))]
        reports = self._simulation.run([*rivals, *again, *queue])
        for pod in again:
            if (report := reports.pop(pod.key, None)) and report.node:
                earlier = left[pod.key]
                earlier.outcome, earlier.node, earlier.message = report.outcome, report.node, report.message
                earlier.victims, earlier.diagnosis = (*earlier.victims, *report.victims), None
        if first := [pod.key for pod in rivals if pod.key in reports and reports[pod.key].node]:
            self.found.warnings.append(
                f"pods that were already Pending take room that the change frees: {some(first)}"
            )
        victims = {key for report in reports.values() for key in report.victims}
        if victims:
            self.found.warnings += self._lost_work(victims, position)

        def is_listed(key: str) -> bool:
            if (pod := catalog.get(Pod, key)) is None:
                # A rollout's own report says whether it has made up for a replica that was preempted.
                owner = workload_of(catalog, subject) if (subject := reports[key].subject) else None
                return key in asked and key in victims and not (owner and changed.get(owner))
            return key in asked or workload_of(catalog, pod) in changed

        return [report for key, report in interruptible(reports.items()) if report.victims or is_listed(key)]

    def _left_pending(self) -> dict[str, PlacementReport]:
        """By key, the pods that an earlier part of the question could not place. They try freed room too."""
        reports = {each.replacement or each.pod: each for each in self.found.placements if not each.node}
        return {
            key: each for key, each in reports.items() if (pod := self._state.get(Pod, key)) and pod.pending
        }

    def _lost_work(self, victims: set[str], position: int) -> list[str]:
        """Warnings for the victims that have a controller, and that it gives up."""
        changes = self._simulation.cluster.changes[position:]
        followed = ScenarioResult(leaving=dict.fromkeys(victims, PREEMPTION))
        followed.record(self._state.catalog, changes, self._simulation.now)
        owned = {old.key for old, _ in changes if isinstance(old, Pod) and old.metadata.controller}
        owned &= victims
        return [f"{each.pod}: {each.reason}" for each in followed.lost if each.pod in owned]

    def _waiting_for_room(self) -> Iterator[Pod]:
        """The cluster's pending pods that did not fit before. They are first in line for freed room."""
        scheduler = self._simulation.scheduler.fresh()
        for pod in interruptible(pending_pods(self.before.catalog, self._untried)):
            if self._state.get(Pod, pod.key) is pod:
                profile = scheduler.profile_named(pod.spec.scheduler_name)
                if scheduler.decide(self.before, pod, profile, preempt=False).outcome != "scheduled":
                    yield pod

    def _not_started(self, placements: list[PlacementReport]) -> Iterator[AffectedPod]:
        txn = self._reader()
        for each in interruptible(placements):
            pod = txn.get(Pod, each.pod)
            if self._each and each.subject and each.node and each.outcome == "scheduled":
                pod = each.subject.on_node(each.node)
            if pod and pod.spec.node_name and (pod.status.phase == "Pending" or each.message == _PLACED):
                own_choice = each.message == _PLACED and naming.made_here(pod)
                if reason := kubelet.obstacle(txn, pod) or (
                    kubelet.rejection(txn, pod) if own_choice else ""
                ):
                    yield AffectedPod(pod.key, pod.spec.node_name, f"it does not start: {reason}")

    def _report_rollouts(
        self,
        changed: Mapping[Ref, bool],
        position: int,
        placements: list[PlacementReport],
        only_refused: bool = False,
    ) -> list[RolloutReport]:
        txn = self._reader()
        if only_refused:
            changed = {ref: False for ref in changed if not _is_unhindered(txn.base.find(ref))}
        by_pod = {each.replacement or each.pod: each for each in placements}
        reports = rollout_reports(txn, changed, self._simulation.cluster.changes[position:], by_pod)
        self.rollouts += reports
        return reports

    def _remove(self, objects: list[KubeObject]) -> None:
        """Dependants go first, as deleting their owner or their namespace would take them along."""
        self._room_freed = True
        rank = {kind: index for index, kind in enumerate(KINDS.values())}
        ordered = sorted(objects, key=lambda obj: -rank[type(obj)])
        self.play(
            Scenario(tuple(Step(delete=Delete(obj.kind_id, obj.name, obj.namespace)) for obj in ordered))
        )

    def _delete(self, refs: list[Ref]) -> None:
        if refs:
            self._state.apply(
                controllers.plan_delete(self._state.catalog, refs, now=self._simulation.now).changes
            )

    def _reader(self) -> CatalogTransaction:
        return CatalogTransaction(self._state.catalog, self._simulation.now)


def _settled(pod: Pod) -> PlacementReport:
    return PlacementReport(pod.key, "scheduled", pod.spec.node_name, _PLACED, ())


def _workloads_in(scenario: Scenario) -> Iterator[Ref]:
    for step in scenario.changes:
        if step.scale:
            yield Ref(step.scale.kind, f"{step.scale.namespace}/{step.scale.name}")
        elif step.apply:
            yield from (obj.ref for obj in step.apply.bundle.objects if isinstance(obj, Workload))


def _is_unhindered(workload: object) -> bool:
    """False for a Job or a CronJob, which get a report only when they are refused."""
    return isinstance(workload, Replicated | DaemonSet) and not workloads.obstacle_of(workload)


def _has_pods_to_replace(txn: CatalogTransaction, ref: Ref) -> bool:
    workload = txn.base.find(ref)
    return workload is not None and UPDATE_REVISION in workload.metadata.annotations


def place_pending(simulation: Simulation) -> None:
    """Schedules the cluster's pending pods until no more fit, as a running scheduler would have."""
    simulation.run(pending_pods(simulation.state.catalog))


def pending_pods(catalog: Catalog, but: Container[str] = ()) -> list[Pod]:
    """The pending pods, oldest first, which is how they entered the queue."""
    pods = (pod for pod in catalog.pending_pods() if pod.key not in but)
    return sorted(pods, key=lambda pod: at.timestamp() if (at := pod.metadata.creation_timestamp) else 0)
