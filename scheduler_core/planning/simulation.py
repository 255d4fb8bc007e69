"""Placing pods on a private state, through the same cycles as a real placement."""

from collections.abc import Callable, Iterable, Iterator

from scheduler_core import controllers
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.plugin import Refused
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gpus import recorded_devices
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import NodeVerdicts, PlacementReport
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import main_cause
from scheduler_core.planning.job_turns import play_round, turns
from scheduler_core.state import ClusterState

# Diagnosing costs more than deciding, and like pods fail alike.
_DIAGNOSES_UNASKED = 20
_PROGRESS_EVERY = 64


class Simulation:
    """The one place where questions place pods. It changes the context's state."""

    def __init__(
        self,
        context: QuestionContext,
        explain: bool = False,
        *,
        diagnose: bool = True,
        preempt: bool = True,
        on_misfit: Callable[[ClusterState, Pod], None] | None = None,
    ) -> None:
        """Without `preempt`, a pod that needs victims is unschedulable."""
        self.context = context
        self.state = context.state
        self.scheduler = context.scheduler
        self.now = context.now
        self._explain = explain
        self._diagnose = diagnose
        self._preempt = preempt
        self.progress = context.progress
        self._on_misfit = on_misfit
        self._diagnosed: set[object] = set()
        self._evictions: list[Change] = []

    def in_queue_order(self, pods: Iterable[Pod]) -> list[Pod]:
        waiting = [(pod, position) for position, pod in enumerate(pods)]
        moved = self.scheduler.rearrange(self.state, lambda: waiting)
        waiting.sort(key=lambda each: self.scheduler.sort_key(each[0], moved.get(each[0].key, each[1])))
        return [pod for pod, _ in waiting]

    def place_all(self, pods: Iterable[Pod], keep: bool = True) -> list[PlacementReport]:
        """In queue order, each seeing those before it. Without `keep`, each alone."""
        queue, placements = self.in_queue_order(pods), list[PlacementReport]()
        if keep:
            self.state.expect(queue)
        for done, turn in enumerate(turns(self.scheduler, queue, alone=not keep)):
            if not done % _PROGRESS_EVERY:
                self.progress(len(placements), len(queue))
            placements += [self.place(turn, keep)] if isinstance(turn, Pod) else self._place_jobs(turn, keep)
        return placements

    def _place_jobs(self, pods: list[Pod], keep: bool) -> Iterator[PlacementReport]:
        state, evictions = (self.state, self._evictions) if keep else (self.state.fork(), [])
        for placement in play_round(
            state,
            self.scheduler,
            pods,
            self.now,
            explain=self._explain,
            preempt=self._preempt,
            evictions=evictions,
        ):
            if self._on_misfit and placement.subject and not placement.node:
                self._on_misfit(state, placement.subject)
            yield placement

    def start(self, keys: Iterable[str]) -> None:
        """Lets placed pods become ready, which disruption budgets and rollouts wait for."""
        placed = [Change(None, pod) for key in keys if (pod := self.state.get(Pod, key))]
        self.state.apply(controllers.settle(self.state.catalog, placed, now=self.now).changes)

    def forget_diagnoses(self) -> None:
        """Only the first of like failures is diagnosed. After this, the next is too."""
        self._diagnosed.clear()

    def take_evictions(self) -> list[Change]:
        """What preemption has changed since the last call: victims gone, and their replacements pending."""
        taken, self._evictions = self._evictions, []
        return taken

    def place(self, pod: Pod, keep: bool = True) -> PlacementReport:
        """Victims leave at once. Without `keep`, the state stays as it was."""
        if (gate := self.scheduler.gate(pod)) is not None:
            return PlacementReport.of(pod, "gated", message=gate)
        decision = self.scheduler.decide(
            self.state, pod, self.scheduler.profile_named(pod.spec.scheduler_name)
        )
        placement = self._placement(decision)
        if self._on_misfit and placement.outcome != "scheduled":
            self._on_misfit(self.state, pod)
        if placement.node:
            try:
                self._carry_out(self.state if keep else self.state.fork(), decision, placement)
            except Refused as refusal:
                refused = PlacementReport.of(pod, "unschedulable", message=refusal.message)
                refused.nodes = placement.nodes
                return refused
        elif keep and decision.nomination == "" and pod.key in self.state.nominees:
            self.state.put(pod.nominated_to(""))
        return placement

    def _placement(self, decision: Decision) -> PlacementReport:
        outcome = "unschedulable" if decision.outcome == "error" else decision.outcome
        placement = PlacementReport.of(decision.pod, outcome, decision.node or None, decision.message)
        if outcome == "preempts" and not self._preempt:
            outcome = placement.outcome = "unschedulable"
            placement.node = None
        if self._explain and (explanation := decision.explanation()):
            placement.nodes = NodeVerdicts(explanation.nodes)
        if outcome == "preempts":
            placement.victims = tuple(victim.key for victim in decision.victims)
            if decision.report and self._diagnose:
                placement.preemption = decision.report(self._explain)
        elif outcome == "unschedulable":
            placement.rejected_by = decision.rejected_by
            if self._diagnose and self._wants_diagnosis(decision):
                placement.diagnosis = main_cause(decision)
        return placement

    def _wants_diagnosis(self, decision: Decision) -> bool:
        if decision.cycle is None:
            return False
        likeness = decision.cycle.info.shape, decision.message
        if likeness in self._diagnosed or len(self._diagnosed) >= _DIAGNOSES_UNASKED:
            return self._explain
        self._diagnosed.add(likeness)
        return True

    def _carry_out(self, state: ClusterState, decision: Decision, placement: PlacementReport) -> None:
        if decision.victims:
            plan = controllers.plan_evict(state.catalog, decision.victims, now=self.now, grace_seconds=0)
            state.apply(plan.changes)
            self._evictions += plan.changes if state is self.state else ()
        for pod in decision.displaced:
            state.put(pod.nominated_to(""))
        cluster = RecordingCluster(state)
        reservation = self.scheduler.reserve(cluster, decision)
        try:
            wait = self.scheduler.permit(cluster, reservation)
        except Refused:
            self.scheduler.unreserve(cluster, reservation)
            raise
        placement.devices = recorded_devices(state.get(Pod, reservation.pod) or decision.pod)
        if wait and not placement.message:
            placement.message = f"would wait up to {wait.seconds:g}s for {wait.plugin} before binding"
        if claimed := [change for change in cluster.changes if not isinstance(change.new, Pod)]:
            state.apply(controllers.settle(state.catalog, claimed, now=self.now).changes)
