"""Why a pod is where it is, or is nowhere: the main cause first.

A decision stops at each node's first failing filter. This runs every filter on every node, to find the
nodes that are nearest to fitting and all that is wrong with them.
"""

import msgspec
import numpy as np
from msgspec.structs import asdict

from scheduler_core.batch import round_of
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import nominated_overlay
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.report import PreemptionReport
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning import obstacles
from scheduler_core.planning.answer import (
    Fix,
    MainCause,
    NearestNode,
    NodeVerdicts,
    Outcome,
    PlacementReport,
    RuleFailure,
)
from scheduler_core.planning.caveats import caveats
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.job_turns import play_round
from scheduler_core.planning.question import Result
from scheduler_core.state.arrays import Ints
from scheduler_core.state.view import NodeView

_NEAREST = 3


class ReasonCount(Result):
    """How many nodes were rejected for one reason."""

    plugin: str
    code: str
    message: str
    nodes: int


class TopNode(Result):
    """One of the best nodes for a pod, with its weighted score from each plugin."""

    node: str
    total: int
    scores: dict[str, int]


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


def diagnose(context: QuestionContext, pod: Pod, *, table: bool = True) -> PodDiagnosis:
    """A pod that has a node is taken off it first."""
    scheduler, state = context.scheduler, context.state.fork()
    lifted = pod.on_node("") if pod.spec.node_name else pod
    state.delete(pod.ref)
    decision = scheduler.decide(state, lifted, scheduler.profile_named(pod.spec.scheduler_name))
    gate = scheduler.gate(pod)
    outcome: Outcome = (
        "gated" if gate else "unschedulable" if decision.outcome == "error" else decision.outcome
    )
    alone = PlacementReport.of(pod, outcome, decision.node or None, gate or decision.message)
    alone.preemption = decision.preemption
    explanation = decision.explanation() if table else None
    fields = {
        "profile": decision.profile,
        **asdict(main_cause(decision)),
        **decision.summary(),
        "warnings": [*context.warnings, *caveats(state, scheduler, [pod], [alone])],
    }
    own = alone
    if gate:
        gates = ", ".join(each.name for each in pod.spec.scheduling_gates)
        fields["cause"] = f"It waits for its scheduling gates: {gates}." if gates else gate
    elif pod.pending and round_of(scheduler, pod) is not None and (in_job := _with_its_job(context, pod)):
        own, fields["cause"] = in_job, in_job.message or f"It fits on {in_job.node}."
    diagnosis = msgspec.convert(asdict(own) | fields | {"nodes": None}, PodDiagnosis)
    if table:
        diagnosis.nodes = NodeVerdicts(explanation.nodes if explanation else dict)
    return diagnosis


def _with_its_job(context: QuestionContext, pod: Pod) -> PlacementReport | None:
    """A pod that would fit alone may still wait for its gang or its quota."""
    scheduler, state = context.scheduler, context.state.fork()
    state.put(pod)
    members = state.jobs.get(job_of(pod))
    pods = [each for each in members.pending if scheduler.gate(each) is None] if members else []
    return next(
        (each for each in play_round(state, scheduler, pods, context.now) if each.pod == pod.key), None
    )


def main_cause(decision: Decision) -> MainCause:
    cycle, verdicts = decision.cycle, decision.verdicts
    if decision.outcome == "scheduled":
        return MainCause(f"It fits on {decision.node}.", [])
    if cycle is None or verdicts is None:
        return MainCause(decision.message, [])
    if verdicts.blanket:
        return MainCause(f"No node can take it: {', '.join(verdicts.blanket.rejection.messages)}.", [])
    nodes = NodeView(cycle.state)
    objections = obstacles.objections(cycle, nodes)
    distance = _distances(cycle, objections)
    # Among nodes that fail equally many rules, the one that lacks the least room comes first.
    rows = np.lexsort((obstacles.lack(cycle, nodes), distance))[:_NEAREST].tolist()
    nearest = [
        NearestNode(cycle.state.nodes.names[row], _failures(cycle, verdicts, objections, row)) for row in rows
    ]
    return MainCause(_sentence(nearest[0], cycle, objections, rows[0]), nearest)


def _distances(cycle: Cycle, objections: dict[Plugin, Ints]) -> Ints:
    """Each failing rule counts 2, and 3 if no pod's leaving could cure it."""
    distance = np.zeros(cycle.state.nodes.size, np.int64)
    for plugin, codes in objections.items():
        for code in np.unique(codes[codes != 0]).tolist():
            rejection = plugin.rejection(cycle, code)
            distance[codes == code] += 2 * len(rejection.reasons) + rejection.unresolvable
    return distance


def _failures(
    cycle: Cycle, verdicts: Verdicts, objections: dict[Plugin, Ints], row: int
) -> list[RuleFailure]:
    failures = [
        RuleFailure(plugin.name, detail)
        for plugin, codes in objections.items()
        if codes[row]
        for detail in plugin.details(cycle, row, int(codes[row]))
    ]
    verdict = verdicts.of_node(row)
    if verdict and all(each.plugin != verdict.plugin for each in failures):
        # No filter objects to the node as it is: an extender does, or room is held for nominated pods.
        nominated = nominated_overlay(cycle)
        holders = [each.key for each in nominated.applied(row, [])] if nominated else []
        held = f" once nominated {', '.join(holders)} is counted" if holders else ""
        failures += [RuleFailure(verdict.plugin, each + held) for each in verdict.rejection.messages]
    return failures


def _sentence(nearest: NearestNode, cycle: Cycle, objections: dict[Plugin, Ints], row: int) -> str:
    alike = np.ones(cycle.state.nodes.size, np.bool_)
    for codes in objections.values():
        alike &= codes == codes[row]
    others = int(alike.sum()) - 1
    details = (
        "; ".join(dict.fromkeys(each.detail for each in nearest.failures)) or "an extender leaves it out"
    )
    likewise = (
        f" {others} more {'node fails' if others == 1 else 'nodes fail'} the same rules." if others else ""
    )
    return f"Nearest to fitting is {nearest.node}: {details}.{likewise}"
