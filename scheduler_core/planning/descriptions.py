"""What `stowage describe` shows of a workload or a node. `diagnosis` has the same for a pod."""

from collections import Counter
from typing import Annotated, Literal

from msgspec import Meta

from scheduler_core.controllers import budgets
from scheduler_core.controllers.workloads import obstacle_of
from scheduler_core.inspection.device_entries import DeviceEntry
from scheduler_core.inspection.devices import device_index
from scheduler_core.inspection.load import node_loads
from scheduler_core.inspection.spread import distributions
from scheduler_core.inspection.workloads import WorkloadEntry, WorkloadIndex, newest
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, is_healthy
from scheduler_core.objects.policy import BudgetStatus
from scheduler_core.objects.requests import Amounts, pod_requests
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning import unread
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.caveats import unknowns_about
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Manifests, Result, distinct
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.what_if.question import QUESTION as WHAT_IF
from scheduler_core.planning.what_if.question import WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState

PodPhase = Literal["ready", "not ready", "pending", "terminating", "finished"]


class PodSummary(Result):
    """A pod as it stands."""

    pod: str
    state: PodPhase
    node: str | None
    workload: Annotated[str, Meta(description="Empty if it has none.")]
    priority: int
    requests: Amounts


class BudgetSummary(Result):
    """A PodDisruptionBudget's status."""

    budget: str
    healthy: int
    required: int
    allowed: Annotated[int, Meta(description="The evictions that it allows now.")]


class SpreadSummary(Result):
    """A topology spread constraint, counted as the scheduler counts it."""

    topology_key: str
    when_unsatisfiable: str
    max_skew: int
    skew: int
    domains: Annotated[int, Meta(description="How many it counts over.")]
    problem: Annotated[str, Meta(description="Empty, or why it cannot spread the pods at all.")]


class WorkloadDescription(Result):
    """A workload's replicas: where they are, and why the pending ones are pending."""

    workload: str
    replicas: Annotated[int | None, Meta(description="Its `spec.replicas`, if it has that and is known.")]
    states: Annotated[dict[str, int], Meta(description="Its pods, by state.")]
    zones: Annotated[dict[str, int], Meta(description="Its pods that take room, by zone.")]
    requests: Annotated[Amounts, Meta(description="Of its newest pod, or else of its template.")]
    obstacle: Annotated[str, Meta(description="What its controller waits for, if anything.")]
    budgets: list[BudgetSummary]
    pods: list[PodSummary]
    placements: Annotated[list[PlacementReport], Meta(description="A what-if of its pending pods.")]
    unknowns: list[Unknown]
    revision: int
    warnings: list[str]
    spread: Annotated[list[SpreadSummary], Meta(description="The constraints of its newest pod.")] = []


class NodeRoom(Result):
    """One resource of a node, in millicores for cpu and whole units otherwise."""

    resource: str
    allocatable: int
    requested: int
    free: Annotated[int, Meta(description="What new pods may take. A cordoned node has none.")]


class NodeCondition(Result):
    """An entry of a node's `status.conditions`."""

    type: str
    status: str
    reason: str


class NodeDescription(Result):
    """A node's room, what keeps pods off it, and its pods."""

    node: str
    ready: bool
    cordoned: bool
    room: list[NodeRoom]
    taints: list[str]
    conditions: list[NodeCondition]
    labels: dict[str, str]
    pods: Annotated[list[PodSummary], Meta(description="Those that take room, and those nominated to it.")]
    unknowns: list[Unknown]
    revision: int
    warnings: list[str]
    devices: Annotated[list[DeviceEntry], Meta(description="Its own, then those that it reaches.")] = []


def describe_workload(context: QuestionContext, workload: WorkloadEntry, fixes: bool) -> WorkloadDescription:
    catalog, stored = context.state.catalog, workload.stored
    index = WorkloadIndex(catalog)
    pods = index.pods_of(workload.ref)
    rows = [_summary(index, pod) for pod in pods]
    nodes = (catalog.get(Node, pod.spec.node_name) for pod in pods if not pod.finished)
    sample = newest(pods) if pods else stored.template if isinstance(stored, Workload) else None
    description = WorkloadDescription(
        workload=str(workload.ref),
        replicas=workload.replicas,
        states=Counter(each.state for each in rows),
        zones=dict(sorted(Counter(node.zone for node in nodes if node and node.zone).items())),
        requests=pod_requests(sample.spec) if sample else {},
        obstacle=obstacle_of(stored) if isinstance(stored, Workload) else "",
        budgets=_budgets_over(catalog, pods),
        pods=rows,
        placements=[],
        unknowns=unknowns_of(context),
        revision=context.revision,
        warnings=list(context.warnings),
        spread=_spread_of(context.state, pods),
    )
    # They are tried together, as room for one of them is not room for all.
    if pending := [pod for pod in pods if pod.pending]:
        tried = WHAT_IF.ask(context, WhatIfRequest(Manifests.of(*pending), fixes=fixes))
        own = {pod.key for pod in pending}
        description.placements = [each for each in tried.placements if each.pod in own]
        description.unknowns, description.warnings = tried.unknowns, tried.warnings
    return description


def describe_node(context: QuestionContext, node: Node) -> NodeDescription:
    state = context.state
    index = WorkloadIndex(state.catalog)
    nominated = (each for each in state.nominees.values() if each.pod.status.nominated_node_name == node.name)
    pods = sorted((*state.node_pods(node.name).pods, *nominated), key=lambda each: each.key)
    return NodeDescription(
        node=node.name,
        ready=node.ready,
        cordoned=node.spec.unschedulable,
        room=[NodeRoom(*each[:4]) for each in node_loads(state, node.name)],
        taints=list(map(str, node.spec.taints)),
        conditions=[NodeCondition(each.type, each.status, each.reason) for each in node.status.conditions],
        labels=dict(sorted(node.metadata.labels.items())),
        pods=[_summary(index, each.pod) for each in pods],
        unknowns=unknowns_of(context),
        revision=context.revision,
        warnings=list(context.warnings),
        devices=device_index(state).usable_on(node),
    )


def unknowns_of(context: QuestionContext, *pods: Pod) -> list[Unknown]:
    """The unknowns that a what-if would have if it placed these pods."""
    placed = ScenarioResult(placements=[PlacementReport.of(pod, "scheduled") for pod in pods])
    gaps = unread.unlisted(context.state.catalog, WHAT_IF.name, WhatIfRequest(), WhatIfResult.of(placed, []))
    return distinct(context.unknowns, gaps, unknowns_about(context.state, context.scheduler, pods))


def _summary(index: WorkloadIndex, pod: Pod) -> PodSummary:
    node = pod.spec.node_name or None
    return PodSummary(pod.key, _phase(pod), node, index.name_of(pod), pod.priority, pod_requests(pod.spec))


def _phase(pod: Pod) -> PodPhase:
    if pod.finished:
        return "finished"
    if pod.terminating:
        return "terminating"
    return "pending" if pod.pending else "ready" if is_healthy(pod) else "not ready"


def _spread_of(state: ClusterState, pods: list[Pod]) -> list[SpreadSummary]:
    return [
        SpreadSummary(
            each.label, rule.when_unsatisfiable, rule.max_skew, each.skew, len(each.eligible), each.problem
        )
        for each in (distributions(state, newest(pods), pods) if pods else ())
        if (rule := each.constraint)
    ]


def _budgets_over(catalog: Catalog, pods: list[Pod]) -> list[BudgetSummary]:
    found = {
        each.key: each.status or BudgetStatus() for pod in pods for each in budgets.covering(catalog, pod)
    }
    return [
        BudgetSummary(key, status.current_healthy, status.desired_healthy, status.disruptions_allowed)
        for key, status in sorted(found.items())
    ]
