"""Why a pod is where it is, or is nowhere: what `stowage describe pod` shows."""

import msgspec
from msgspec.structs import asdict

from scheduler_core.framework.report import PreemptionReport
from scheduler_core.inspection.causes import DecisionSummary, ReasonCount, TopNode
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning import unread
from scheduler_core.planning.answer import (
    DeviceShortage,
    Fix,
    MainCause,
    NearestNode,
    NodeVerdicts,
    Outcome,
    PlacementReport,
)
from scheduler_core.planning.causes import main_cause
from scheduler_core.planning.caveats import caveats, unknowns_about
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.device_gaps import search_timed_out
from scheduler_core.planning.model_gaps import contradictions, doubted_failures, unmodelled_fields
from scheduler_core.planning.question import Result, distinct
from scheduler_core.planning.simulation import Simulation


class PodDiagnosis(Result, omit_defaults=True):
    """How one pod would fare if it were scheduled now, and why."""

    outcome: Outcome
    node: str | None
    message: str
    profile: str
    cause: str
    nearest: list[NearestNode]
    evaluated: int
    feasible: int
    reasons: list[ReasonCount]
    top: list[TopNode]
    preemption: PreemptionReport | None
    warnings: list[str]
    nodes: NodeVerdicts | None = None
    fixes: list[Fix] | None = None
    unknowns: list[Unknown] = []
    """What is not modelled, and bears on this pod."""
    shortages: list[DeviceShortage] = []
    in_doubt: bool = False
    """Whether the unknowns may be all that keeps it from a node."""

    @property
    def summary(self) -> DecisionSummary:
        return DecisionSummary(self.evaluated, self.feasible, self.reasons, self.top)


class ReplayedDecision(MainCause, kw_only=True):
    """A stored decision that was made again. `caveats` say why it may not be the same."""

    exact: bool
    caveats: list[str]
    outcome: str
    node: str | None
    message: str
    victims: list[str]
    summary: DecisionSummary
    preemption: PreemptionReport | None
    nodes: NodeVerdicts


def diagnose(context: QuestionContext, pod: Pod, *, table: bool = True) -> PodDiagnosis:
    """Schedules the pod on a fork, and says why it ends as it does. A placed pod leaves its node first."""
    context = unread.for_asking(context)
    scheduler, state = context.scheduler, context.state.fork()
    lifted = pod.on_node("") if pod.spec.node_name else pod
    state.delete(pod.ref)
    decision = scheduler.decide(state, lifted, scheduler.profile_named(pod.spec.scheduler_name))
    gate = scheduler.gate(pod)
    outcome: Outcome = (
        "gated" if gate else "unschedulable" if decision.outcome == "error" else decision.outcome
    )
    alone = PlacementReport.of(pod, outcome, decision.node or None, gate or decision.message)
    alone.preemption, alone.timed_out = decision.preemption, search_timed_out(decision)
    explanation = decision.explanation() if table else None
    gaps = [*unknowns_about(state, scheduler, [pod]), *unmodelled_fields(context.state, state, [alone])]
    doubts = doubted_failures(context.state, state, scheduler, [alone]).get(pod.key, [])
    gaps = distinct(gaps, doubts, unread.about_unchecked_claims(state.catalog, pod))
    unknowns = map(str, gaps)
    fields = {
        "profile": decision.profile,
        **asdict(main_cause(decision)),
        **decision.summary(),
        "warnings": distinct(context.warnings, unknowns, caveats(state, scheduler, [pod], [alone])),
    }
    own = alone
    if gate:
        gates = ", ".join(each.name for each in pod.spec.scheduling_gates)
        fields["cause"] = f"It waits for its scheduling gates: {gates}." if gates else gate
    elif pod.pending and ((group := scheduler.group_of(pod)) or decision.outcome == "scheduled"):
        # A pod that fits may still be refused at Permit, or wait for its gang or its quota.
        placed = _placed_with_its_group(context, pod)
        if group or not placed.node:
            own, fields["cause"] = placed, placed.message or f"It fits on {placed.node}."
    if gaps and pod.pending and own.outcome == "scheduled":
        fields["cause"] = f"On {own.node} it passes every check that can be made, but others cannot be."
    elif doubts and own is alone and not gate:
        fields["cause"] += " That may be due only to what is not known."
        fields["in_doubt"] = True
    fields["warnings"] += contradictions([own])
    diagnosis = msgspec.convert(asdict(own) | fields | {"nodes": None}, PodDiagnosis)
    diagnosis.unknowns = gaps
    if table:
        diagnosis.nodes = NodeVerdicts(explanation.nodes if explanation else dict)
    return diagnosis


def _placed_with_its_group(context: QuestionContext, pod: Pod) -> PlacementReport:
    """Its job is tried as a whole. The other jobs of its queue only keep their places in line."""
    simulation = Simulation(context.fork())
    return simulation.run_only(simulation.with_their_jobs([pod]))[pod.key]
