"""Driving the scheduler loop on a private state and a simulated clock."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from scheduler_core.framework.decision import Decision, Placement
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.replicas import are_replicas
from scheduler_core.inspection.given_devices import given_devices
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gpus import recorded_devices
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import MainCause, NodeVerdicts, PlacementReport
from scheduler_core.planning.causes import main_cause
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.device_gaps import search_timed_out
from scheduler_core.scheduling.controllers import Controller, WorkloadController
from scheduler_core.scheduling.cycle import SchedulingCycle
from scheduler_core.scheduling.loop import SchedulerLoop
from scheduler_core.scheduling.placement import LoopHooks, LoopSettings, Mode
from scheduler_core.state import ClusterState

# Diagnosing costs more than deciding, and like pods fail alike.
_DIAGNOSES_PER_CYCLE = 20
_PROGRESS_EVERY = 64
# Queues can take room back from each other without end. A chain of priorities is never this long.
_MAX_PREEMPTING_CYCLES = 100
_RESTLESS = "pods keep preempting each other, so the simulation was stopped before this pod's turn"

Reports = dict[str, PlacementReport]


class Simulation(LoopHooks):
    """The driver through which every question places pods. It changes the context's state.

    Victims leave at once, and the clock jumps to the next time at which something is due.
    """

    def __init__(
        self,
        context: QuestionContext,
        explain: bool = False,
        *,
        diagnose: bool = True,
        preempt: bool = True,
        groups: bool = True,
        on_unschedulable: Callable[[ClusterState, Pod], None] | None = None,
    ) -> None:
        """Without `preempt`, a pod that needs victims is unschedulable."""
        self.context = context
        self.state = context.state
        self.scheduler = context.scheduler.fresh()
        self.now = context.now
        self.cluster = RecordingCluster(self.state)
        """Lists every change that placing pods has made, so that they can be undone."""
        self._settings = LoopSettings(Mode.QUESTION, preempt=preempt, groups=groups)
        self.explains = explain
        self._diagnose = diagnose
        self._on_unschedulable = on_unschedulable
        self._diagnosed: set[Hashable] = set()
        self._diagnoses: dict[str, MainCause] = {}
        self._timed_out: set[str] = set()
        self._done = self._total = 0

    def with_their_jobs(self, pods: Sequence[Pod]) -> list[Pod]:
        """The pods, after the other pending pods of their jobs: a job's turn decides for all of them."""
        jobs, scheduler = self.state.jobs, self.scheduler
        if not jobs:
            return list(pods)
        own = dict.fromkeys(job_of(pod) for pod in pods if scheduler.group_of(pod))
        pending = [pod for job in filter(None, map(jobs.get, own)) for pod in job.pending]
        given = {pod.key for pod in pods}
        return [*(pod for pod in pending if pod.key not in given and scheduler.gate(pod) is None), *pods]

    def place(self, pod: Pod) -> PlacementReport:
        return self.run_only([pod])[pod.key]

    def run_only(self, pods: Sequence[Pod], alone: bool = False) -> Reports:
        """Like `run`, but no rollout goes on, and no other pod is queued, not even a victim's replacement.

        `alone` is for `place_each`, which reports its own progress.
        """
        keys = {pod.key for pod in pods}
        return self._run(pods, (), lambda pod: pod.key in keys, alone)

    def place_all(self, pods: Iterable[Pod]) -> list[PlacementReport]:
        """Places the pods in queue order, each seeing those before it. Only they are reported."""
        asked = {pod.key: pod for pod in pods}
        return [report for key, report in self.run(list(asked.values())).items() if key in asked]

    def place_each(self, pods: Sequence[Pod]) -> list[PlacementReport]:
        """Tries each pod, or each job, alone against the unchanged state."""
        turns: dict[Hashable, dict[str, Pod]] = {}
        for _, pod in sorted(enumerate(pods), key=lambda each: self.scheduler.sort_key(each[1], each[0])):
            group = self.scheduler.group_of(pod)
            turns.setdefault((group, job_of(pod)) if group else pod.key, {})[pod.key] = pod
        reports, position, start = list[PlacementReport](), len(self.cluster.changes), self.now
        for turn in turns.values():
            self._done, self._total = len(reports), len(pods)
            self.should_stop(0)
            found = self.run_only(list(turn.values()), alone=True)
            reports += (found[key] for key in turn)
            self.cluster.undo(position)
            self.now = start
        return reports

    def run(self, pods: Sequence[Pod], controllers: Sequence[Controller] = ()) -> Reports:
        """Queues the pods, and steps the loop until it comes to rest. Returns each tried pod's last result.

        Pods that appear on the way are queued too. Other pending pods are not.
        Unfinished workloads, such as rollouts, go on.
        """
        return self._run(pods, [WorkloadController(self.state.catalog), *controllers], lambda _: True, False)

    def _run(
        self,
        pods: Sequence[Pod],
        controllers: Sequence[Controller],
        serves: Callable[[Pod], bool],
        alone: bool,
    ) -> Reports:
        self.cluster.changes += [change for pod in pods if (change := self.state.put(pod)).old is not pod]
        loop = SchedulerLoop(
            self.state,
            self.scheduler,
            self._settings,
            self.now,
            controllers=controllers,
            hooks=self,
            serves=serves,
        )
        loop.observe([Change(None, pod) for pod in pods], self.now, 0)
        loop.queue.rearrange(self.state)
        order, reports, preempting = loop.queue.keys_in_order(), Reports(), 0
        while (due := loop.due_at(self.now)) and preempting < _MAX_PREEMPTING_CYCLES:
            self.now = max(self.now, due)
            self._diagnosed.clear()
            if not alone:
                self._total = max(len(reports), len(loop.queue))
                self._done = self._total - len(loop.queue)
            self.should_stop(0)
            cycle = loop.step((), self.now)
            self.cluster.changes += cycle.changes
            if self._read(cycle, reports, alone):
                preempting += 1
            elif cycle.reconciled and not cycle.attempts:
                preempting = 0
        for entry in loop.queue:
            if entry.queue == "gated":
                reports[entry.pod.key] = PlacementReport.of(entry.pod, "gated", message=entry.message)
            elif not entry.attempts:
                reports[entry.pod.key] = PlacementReport.of(entry.pod, "unschedulable", message=_RESTLESS)
        return {key: reports[key] for key in order if key in reports} | reports

    def describe(self, decision: Decision, placement: Placement) -> None:
        if search_timed_out(decision):
            self._timed_out.add(placement.pod.key)
        if self.explains:
            placement.explanation = decision.explanation()
        if decision.report and self._diagnose:
            placement.preemption = decision.report(self.explains)

    def on_failure(self, state: ClusterState, placement: Placement, decision: Decision | None) -> None:
        if self._on_unschedulable:
            self._on_unschedulable(state, placement.pod)
        if self._diagnose and decision and decision.cycle and decision.outcome == "unschedulable":
            kind = decision.cycle.info.shape, decision.message
            if self.explains or (kind not in self._diagnosed and len(self._diagnosed) < _DIAGNOSES_PER_CYCLE):
                self._diagnosed.add(kind)
                self._diagnoses[placement.pod.key] = main_cause(decision)

    def should_stop(self, attempts: int) -> bool:
        """A question's cycle is never cut short, but its progress callback may raise to cancel it."""
        if not attempts % _PROGRESS_EVERY:
            self.context.progress(min(self._done + attempts, self._total), self._total)
        check_interrupt()
        return False

    def _read(self, cycle: SchedulingCycle, reports: Reports, alone: bool) -> bool:
        """Brings the reports up to date. Returns whether the cycle evicted any pod."""
        evicted = False
        results = [(each.entry.key, each.placement) for each in cycle.attempts]
        for key, placement in results + [(each.pod.key, each) for each in cycle.released]:
            check_interrupt()
            earlier = reports.get(key)
            if alone and earlier and _first_decision_stands(earlier, placement):
                continue
            reports[key] = self._report(key, placement, earlier)
            for victim in placement.victims:
                evicted = True
                if victim.key in reports or not victim.spec.node_name:
                    why = f"Preempted by pod {key} on node {placement.node}"
                    reports[victim.key] = self._report(
                        victim.key, Placement(victim, message=why), reports.get(victim.key)
                    )
        for key, equals in cycle.answered.items():
            for report in filter(None, (reports.get(each.key) for each in equals)):
                failed = reports[key]
                report.message, report.rejected_by, report.nodes = (
                    failed.message,
                    failed.rejected_by,
                    failed.nodes,
                )
                # A diagnosis also names the filters that come later, which may tell these pods apart.
                if report.subject and failed.subject and are_replicas(report.subject, failed.subject):
                    report.diagnosis = report.diagnosis and failed.diagnosis
        return evicted

    def _report(self, key: str, placement: Placement, earlier: PlacementReport | None) -> PlacementReport:
        pod = placement.pod
        if earlier and placement.reservation and (earlier.victims or earlier.outcome == "preempts"):
            # It has the room that it preempted for. The attempt that chose the victims says why.
            report = earlier
            report.outcome, report.node, report.diagnosis = "preempts", placement.node, None
        else:
            outcome = "unschedulable" if placement.outcome == "error" else placement.outcome
            report = PlacementReport(key, outcome, placement.node or None, placement.message, ())
            report.subject = pod
            if placement.explanation:
                report.nodes = NodeVerdicts(placement.explanation.nodes)
        if placement.reservation:
            report.devices = recorded_devices(self.state.get(Pod, key) or pod)
            report.claimed_devices = tuple(given_devices(self.state.catalog, pod))
            report.timed_out = key in self._timed_out
            return report
        report.victims = (*(earlier.victims if earlier else ()), *(each.key for each in placement.victims))
        report.preemption = placement.preemption or (earlier.preemption if earlier else None)
        if not placement.node:
            report.rejected_by, report.diagnosis = placement.rejected_by, self._diagnoses.pop(key, None)
        return report


def _first_decision_stands(report: PlacementReport, retry: Placement) -> bool:
    """`--each` gives kube-scheduler's first decision, unless the pod is then placed or refused."""
    if report.outcome == "preempts" and retry.nomination is None:
        # A filter rejects the node even without the victims, as an extender's may.
        report.diagnosis = MainCause(f"Once its victims are gone, it still does not fit: {retry.message}", [])
    if report.outcome == "preempts":
        return bool(report.diagnosis)
    return report.outcome == "unschedulable" and not retry.node
