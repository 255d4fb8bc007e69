"""The rebalance question. Each of its three goals ends in a plan of moves."""

from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.inspection.given_devices import given_devices
from scheduler_core.inspection.spread import StatedConstraint, plain_skew
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.planning import unread
from scheduler_core.planning.afterwards import BeforeAndAfter
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.caveats import about_unknown_profiles, unknowns_about
from scheduler_core.planning.context import QuestionContext, existing
from scheduler_core.planning.inputs import object_names
from scheduler_core.planning.model_gaps import unmodelled_fields
from scheduler_core.planning.question import Input, Json, Manifests, QuestionRequest, refusal, some, within
from scheduler_core.planning.rebalance.applying import fingerprint
from scheduler_core.planning.rebalance.balancing import Balancer
from scheduler_core.planning.rebalance.emptying import NodeEmptier, emptiest_first
from scheduler_core.planning.rebalance.making_room import moves_for
from scheduler_core.planning.rebalance.mover import ImmovableError, Mover
from scheduler_core.planning.rebalance.plan import (
    FittedPod,
    Goal,
    NodeLoadChange,
    RebalanceResult,
    SkewChange,
    UnresolvedPod,
    originals_of,
)
from scheduler_core.planning.rebalance.policy import parse_selector
from scheduler_core.planning.rebalance.reading import DEFAULT_POLICY, ParsedPolicy, plain_policy, read_policy
from scheduler_core.planning.rebalance.strategies.load import UtilizationStrategy
from scheduler_core.planning.rebalance.strategies.rules import TopologySpreadStrategy
from scheduler_core.planning.registry import Question
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PODS


class RebalanceRequest(QuestionRequest):
    """Plan evictions that repair broken rules and even out the load, empty nodes, or let a pod fit."""

    goal: Annotated[
        Goal,
        Meta(description="Balance the cluster, empty nodes, or make room so that one pod fits."),
        Input(("--empty",), help="Find the nodes that can be emptied.", value="empty"),
    ] = "balance"
    policy: Annotated[
        Json | None,
        Meta(description="A DeschedulerPolicy, or the ConfigMap with one. Every goal keeps to its limits."),
        Input(metavar="FILE", document=True, kinds=("DeschedulerPolicy", "ConfigMap")),
    ] = None
    nodes: Annotated[
        tuple[str, ...],
        Meta(description="The only nodes to try to empty, in this order."),
        Input(("--node",), "NAME", "Nodes to empty"),
    ] = ()
    pod: Annotated[
        str,
        Meta(description="A pending pod to make room for, as namespace/name."),
        Input(("--fit-pod",), "NAMESPACE/NAME", "Pending pod"),
    ] = ""
    manifests: Annotated[
        Manifests | None,
        Meta(description="A pod to make room for, or a workload whose first new pod is meant."),
        Input(("--fit",), "MANIFEST", "The pod to fit"),
    ] = None

    def __post_init__(self) -> None:
        if self.nodes and self.goal != "empty":
            raise ValueError('nodes: goes only with the goal "empty"')
        if bool(self.pod) + bool(self.manifests) != (self.goal == "fit"):
            raise ValueError('the goal "fit", and no other, takes either pod or manifests')

    @classmethod
    def with_implied(cls, given: Json, config_name: str = "current") -> Json:
        if given.get("goal"):
            return given
        fits = given.get("pod") or given.get("manifests")
        return given | {"goal": "fit" if fits else "empty" if given.get("nodes") else "balance"}

    def cleaned(self) -> Self:
        with within("policy"):
            return self if self.policy is None else replace(self, policy=plain_policy(self.policy))

    def in_words(self) -> str:
        if self.goal == "empty":
            return f"Empty {some(self.nodes) or 'as many nodes as possible'}"
        if self.goal == "fit":
            return f"Make room for {self.pod or some(object_names(self.bundle))}"
        return "Repair broken rules and even out the load"


def answer(context: QuestionContext, request: RebalanceRequest) -> RebalanceResult:
    state, scheduler, progress = context.state, context.scheduler, context.progress
    reading = read_policy(DEFAULT_POLICY if request.policy is None else request.policy)
    with collector_paused():
        mover, before = Mover(state, scheduler, context.now), state.fork()
        result = RebalanceResult(request.goal, fingerprint(before.catalog), [], ok=True)
        processed = _processed(before, reading)
        if request.goal == "balance":
            _balance(result, before, Balancer(mover, reading, processed, progress), mover)
            idle = [] if reading.strategies else ["the policy enables no strategy"]
            result.warnings += reading.warnings or idle
        elif request.goal == "empty":
            emptier = NodeEmptier(mover, reading, progress, result)
            named = [existing(before, Node, name, "nodes").name for name in dict.fromkeys(request.nodes)]
            emptier.run(named or emptiest_first(before, processed))
            result.ok = not result.unresolved if named else bool(result.emptied)
        elif subject := _pod_to_fit(result, mover, request):
            _fit(result, mover, subject, reading)
            result.unknowns += unknowns_about(before, scheduler, [subject])
        result.states = BeforeAndAfter(before, mover.state)
        result.nodes = _loads(before, mover.state, [name for band in result.bands for name in band.low])
    if before.nodes.size and not processed.any():
        result.warnings.append("no ready node matches the policy's nodeSelector")
    moved = [pod for move in result.moves if (pod := before.get(Pod, move.pod))]
    result.warnings += about_unknown_profiles(scheduler, moved)
    result.unknowns += unknowns_about(before, scheduler, moved)
    reports = [
        PlacementReport(move.pod, "scheduled", move.target, "", (), evicted_from=move.source)
        for move in result.moves
    ]
    for report in reports:
        report.subject = before.get(Pod, report.pod)
    successors = [move.replacement for move in result.moves]
    if result.fitted:
        reports.append(PlacementReport(result.fitted.pod, "scheduled", result.fitted.node, "", ()))
        successors.append(result.fitted.pod)
    for report, key in zip(reports, successors, strict=True):
        if pod := mover.state.get(Pod, key):
            report.claimed_devices = tuple(given_devices(mover.state.catalog, pod))
    result.unknowns += unmodelled_fields(before, mover.state, reports)
    return result


def _processed(state: ClusterState, reading: ParsedPolicy) -> Mask:
    table = state.nodes
    silent = (info.node.name for info in table.infos if not info.node.ready)
    return table.selected(parse_selector(reading.policy.node_selector)) & ~table.named(silent)


def _balance(result: RebalanceResult, before: ClusterState, balancer: Balancer, mover: Mover) -> None:
    balancer.run()
    result.moves, result.unresolved, result.ok = balancer.moves, balancer.unresolved, not balancer.unresolved
    originals = originals_of(result.moves)
    for each in result.unresolved:
        each.pod = originals.get(each.pod, each.pod)
    for strategy in balancer.strategies:
        result.warnings += strategy.warnings
        if isinstance(strategy, UtilizationStrategy):
            result.bands.append(strategy.band)
        elif isinstance(strategy, TopologySpreadStrategy):
            skews = (_skew(rule, before, mover.state) for rule in strategy.rules)
            result.skews += filter(None, skews)


def _pod_to_fit(result: RebalanceResult, mover: Mover, request: RebalanceRequest) -> Pod | None:
    """None if it is not known which pods the manifests make."""
    if request.pod:
        key = request.pod if "/" in request.pod else f"default/{request.pod}"
        if not (pod := existing(mover.state, Pod, key, "pod")).pending:
            raise refusal("pod", f"{key} is not pending")
        return pod
    plan = controllers.plan_apply(mover.state.catalog, request.bundle or Bundle(), now=mover.now)
    mover.cluster.apply(plan.changes)
    result.warnings += plan.warnings
    result.unknowns += plan.unknowns
    for _, new in plan.changes:
        if isinstance(new, Pod) and new.pending:
            return new
    if unread.keeps_unknown(mover.original, request, result.unknowns):
        return None
    raise refusal("manifests", "they make no pending pod")


def _fit(result: RebalanceResult, mover: Mover, pod: Pod, reading: ParsedPolicy) -> None:
    reason = f"{pod.key} needs its place"
    try:
        mover.land(pod)
    except ImmovableError:
        result.moves = [mover.record(each, "MakeRoom", reason) for each in moves_for(mover, pod, reading)]
    if node := (mover.state.get(Pod, pod.key) or pod).spec.node_name:
        result.fitted = FittedPod(pod.key, node)
    else:
        obstacle = "no node can be cleared for it by moving pods that may be evicted and fit elsewhere"
        result.ok = False
        result.unresolved = [UnresolvedPod(pod.key, "", "MakeRoom", "it does not fit", obstacle)]


def _skew(rule: StatedConstraint, before: ClusterState, after: ClusterState) -> SkewChange | None:
    """None if the constraint was met before the plan."""
    counts, max_skew = rule.distribution(before).counts(), rule.rule.constraint.max_skew
    if plain_skew(counts.values()) <= max_skew:
        return None
    return SkewChange(*rule.counted, max_skew, counts, rule.distribution(after).counts())


def _loads(before: ClusterState, after: ClusterState, more: list[str]) -> list[NodeLoadChange]:
    resources = dict.fromkeys(("cpu", "memory", PODS, *more))
    changes = []
    for name, info in zip(before.nodes.names, before.nodes.infos, strict=True):
        amounts = (info.allocatable, before.node_pods(name).totals, after.node_pods(name).totals)
        shown = ({resource: each.get(resource, 0) for resource in resources} for each in amounts)
        changes.append(NodeLoadChange(name, info.node.zone, *shown))
    return changes


QUESTION = Question(
    "rebalance",
    "Rebalancing",
    RebalanceRequest,
    RebalanceResult,
    answer,
    ok_when="the plan reaches its goal",
    activity="Trying moves",
    example={"goal": "empty"},
)
