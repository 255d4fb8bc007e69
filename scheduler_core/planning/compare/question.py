"""The same pods under several configurations, and the figures by which they are compared."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.controllers import workloads
from scheduler_core.controllers.evictions import follows_node
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.inspection.load import free_room, loads, requested_share, uncordoned
from scheduler_core.inspection.spread import distribution, pods_per_node
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.pod import Pod, PodStatus
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import Workload
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField, pods_in_words
from scheduler_core.planning.question import (
    Input,
    Json,
    Manifests,
    Progress,
    QuestionRequest,
    QuestionResult,
    Request,
    Result,
    distinct,
    refusal,
    within,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.splitting import SplitQuestion
from scheduler_core.planning.what_if.placing import pending_pods, simulate
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PODS, PodInfo
from scheduler_core.state.view import NodeView

_SIZES_WEIGHED = 256
_DIGITS = 4
_MAX_CONFIGS = 8


class ResourceMeasures(Result):
    """How well one resource is used under one configuration."""

    resource: str
    utilization: float
    """Requested over allocatable, on the nodes in use."""
    imbalance: float
    """The standard deviation of that share over all open nodes that have the resource."""
    fragmentation: float
    """The share of what is free that lies on nodes too full for a pod like these."""


class NodeShares(Result):
    """How full one node is under one configuration."""

    node: str
    zone: str | None
    pods: int
    requested: dict[str, float]
    """By resource, the share of its allocatable."""


class ConfigMeasures(Result):
    """What the cluster looks like once one configuration has placed the pods."""

    name: str
    placed: int
    unplaced: int
    preemptions: int
    victims: int
    elsewhere: int
    """Pods that it puts on another node than the first configuration does."""
    nodes_used: int
    """Those with a pod that is not a daemon's."""
    zone_skew: int
    """Of the workload where it is greatest: its pods in the fullest zone, less those in the emptiest."""
    most_on_a_node: int
    """The most replicas of one workload that share a node."""
    resources: list[ResourceMeasures]
    nodes: list[NodeShares]


def measure(name: str, state: ClusterState, answer: WhatIfResult) -> ConfigMeasures:
    """All but `elsewhere`, which needs the first configuration's answer."""
    table, placements = state.nodes, answer.placements
    asked = [each.subject for each in placements if each.subject and not follows_node(each.subject)]
    node_pods = [[each.pod for each in state.node_pods(node).pods] for node in table.names]
    used = np.array([not all(map(follows_node, pods)) for pods in node_pods], np.bool_)
    sizes = Counter(tuple(sorted(PodInfo(pod).shape.requests.items())) for pod in asked)
    resources = distinct(["cpu", "memory"], (key for size in sizes for key, amount in size if amount))
    nodes = NodeView(state)
    shares = {each: requested_share(state, each) for each in resources}
    placed = [each for each in placements if each.node]
    zone_skew, most_on_a_node = _skews(state, asked, node_pods)
    return ConfigMeasures(
        name,
        placed=len(placed),
        unplaced=len(placements) - len(placed),
        preemptions=sum(each.outcome == "preempts" for each in placements),
        victims=sum(len(each.victims) for each in placements),
        elsewhere=0,
        nodes_used=int(used.sum()),
        zone_skew=zone_skew,
        most_on_a_node=most_on_a_node,
        resources=[_of_resource(nodes, each, used, sizes) for each in resources],
        nodes=[
            NodeShares(
                node.name,
                node.zone or None,
                len(node_pods[row]),
                {each: round(float(shares[each][row]), _DIGITS) for each in resources},
            )
            for row, node in enumerate(nodes.nodes())
        ],
    )


def _of_resource(
    nodes: NodeView, resource: str, used: Mask, sizes: Counter[tuple[tuple[str, int], ...]]
) -> ResourceMeasures:
    state = nodes.state
    (in_use,) = loads(state, [resource], np.flatnonzero(used))
    allocatable, is_open = nodes.allocatable(resource), uncordoned(state.nodes)
    shares = requested_share(state, resource)[is_open & (allocatable > 0)]
    free = free_room(allocatable, nodes.requested(resource), is_open).astype(float)
    wanting = Counter({size: count for size, count in sizes.items() if dict(size).get(resource)})
    weighed = wanting.most_common(_SIZES_WEIGHED)
    unusable = sum(count * free[~_has_room(nodes, size)].sum() for size, count in weighed)
    return ResourceMeasures(
        resource,
        utilization=_share(in_use.requested, in_use.allocatable),
        imbalance=round(float(shares.std()), _DIGITS) if shares.size else 0,
        fragmentation=_share(unusable, free.sum() * sum(count for _, count in weighed)),
    )


def _has_room(nodes: NodeView, size: tuple[tuple[str, int], ...]) -> Mask:
    room = np.ones(len(nodes), np.bool_)
    for resource, amount in (*size, (PODS, 1)):
        if amount:
            room &= nodes.allocatable(resource) - nodes.requested(resource) >= amount
    return room


def _share(part: float, whole: float) -> float:
    return round(float(part / whole), _DIGITS) if whole else 0


def _skews(state: ClusterState, asked: list[Pod], node_pods: list[list[Pod]]) -> tuple[int, int]:
    """The largest zone skew, and the most replicas on one node, of the workloads asked about."""
    workload_of = WorkloadIndex(state.catalog).name_of
    samples = {workload: pod for pod in asked if (workload := workload_of(pod))}
    everyone = chain.from_iterable(node_pods)
    placed = grouped((workload, pod) for pod in everyone if (workload := workload_of(pod)) in samples)
    zone_skew, most_on_a_node = 0, 0
    for workload, pods in placed.items():
        per_node = pods_per_node(state, pods)
        zone_skew = max(zone_skew, distribution(state, PodInfo(samples[workload]), per_node, ZONE).skew)
        most_on_a_node = max(most_on_a_node, int(per_node.max()))
    return zone_skew, most_on_a_node


class ComparedConfig(Request):
    """One of the configurations to compare."""

    name: str
    config: dict[str, Any] | None = None
    """A KubeSchedulerConfiguration. Without one, the cluster's own."""
    profile: str = ""
    """The profile for all pods, whichever they name."""


def _config_in(document: object, source: str) -> list[Json]:
    if not isinstance(document, dict):
        raise InputError(Problem("expected a KubeSchedulerConfiguration", source))
    return [{"name": source, "config": document}]


class CompareRequest(QuestionRequest):
    """Place the same pods under several scheduler configurations, and compare the results."""

    configs: Annotated[
        tuple[ComparedConfig, ...],
        Meta(min_length=2, max_length=_MAX_CONFIGS, description="The first is the baseline."),
        Input(
            ("--profile",),
            "NAME",
            "Profile",
            "A profile to use for all pods.",
            parse=lambda name: {"name": name, "profile": name},
        ),
        Input(
            ("--with",),
            "FILE",
            "Configuration",
            "A configuration to compare.",
            document=True,
            items=_config_in,
        ),
    ]
    manifests: Annotated[
        Manifests | None, Meta(description="The pods to place. Without any, the pending ones.")
    ] = None
    from_scratch: Annotated[
        bool,
        Meta(description="Place all of the cluster's pods again."),
        Input(label="Place all of the cluster's pods, from scratch"),
    ] = False
    scenario: ScenarioField = None

    def __post_init__(self) -> None:
        if len({each.name for each in self.configs}) < len(self.configs):
            raise ValueError("configs: each needs a name of its own")
        if self.from_scratch and (self.manifests or self.scenario):
            raise ValueError(
                "fromScratch places the cluster's own pods, so it takes no manifests or scenario"
            )

    @classmethod
    def with_implied(cls, given: Json, config_name: str = "current") -> Json:
        """The cluster's own configuration is the baseline, unless several profiles are compared."""
        if not (configs := given.get("configs")):
            raise refusal("", "give a configuration or a profile to compare with")
        if sum("profile" in each for each in configs) > 1:
            return given
        return given | {"configs": [{"name": config_name}, *configs]}

    def in_words(self) -> str:
        pods = "all pods again" if self.from_scratch else pods_in_words(self.bundle, self.scenario)
        return f"{' against '.join(each.name for each in self.configs)}, placing {pods}"

    def other_configs(self) -> Iterator[tuple[str, Json]]:
        for index, each in enumerate(self.configs):
            if each.config is not None:
                yield f"configs[{index}].config", each.config


class OutcomeDifference(Result):
    """One pod's outcome under each configuration."""

    pod: str
    outcomes: list[str]


class CompareResult(QuestionResult):
    """The measures of each configuration, side by side."""

    pods: int
    configs: list[ConfigMeasures]
    differences: list[OutcomeDifference]
    """The pods whose outcome depends on the configuration."""


class ConfigAnswer(Result):
    """What one configuration does with the pods."""

    measures: ConfigMeasures
    placements: list[tuple[str, str, str | None]]
    """Each pod, its outcome and its node."""
    warnings: list[str]
    unknowns: list[Unknown]


class ConfigComparison(SplitQuestion[CompareRequest, ConfigAnswer, CompareResult]):
    """The comparison, with a piece for each configuration."""

    piece = ConfigAnswer
    steps_per_piece = 100

    def __init__(self, context: QuestionContext, request: CompareRequest) -> None:
        super().__init__(context, request)
        with collector_paused():
            self._state = _emptied(context.state) if request.from_scratch else context.state

    def costs(self) -> list[int]:
        if bundle := self.request.bundle:
            nodes = self._state.nodes.size
            pods = sum(
                workloads.size(each, nodes) if isinstance(each, Workload) else 1 for each in bundle.objects
            )
        else:
            pods = len(pending_pods(self._state.catalog))
        return [pods] * len(self.request.configs)

    def answer_piece(self, index: int, progress: Progress) -> ConfigAnswer:
        request, state = self.request, self._state.fork()
        contender = request.configs[index]
        with within(f"configs[{index}]"):
            scheduler = _scheduler_for(contender, self.context)
        with scheduler:
            own = dataclasses.replace(self.context, state=state, scheduler=scheduler, progress=progress)
            answer = simulate(Simulation(own, diagnose=False), request.bundle, request.scenario)
        # `Question.ask` adds the notes on the cluster's own configuration.
        notes = scheduler.notes if contender.config is not None else []
        return ConfigAnswer(
            measure(contender.name, state, answer),
            [(each.pod, each.outcome, each.node) for each in answer.placements],
            answer.warnings + notes,
            answer.unknowns,
        )

    def combine(self, pieces: list[ConfigAnswer]) -> CompareResult:
        first_choice = {pod: node for pod, _, node in pieces[0].placements}
        for each in pieces:
            each.measures.elsewhere = sum(
                first_choice.get(pod) not in (None, node) for pod, _, node in each.placements if node
            )
        measures = [each.measures for each in pieces]
        return CompareResult(
            ok=all(each.placed >= measures[0].placed for each in measures),
            pods=len(pieces[0].placements),
            configs=measures,
            differences=_differences(pieces),
            warnings=distinct(_warnings(self.request, pieces)),
            unknowns=distinct(*(each.unknowns for each in pieces)),
        )


def _scheduler_for(contender: ComparedConfig, context: QuestionContext) -> Scheduler:
    scheduler = context.make_scheduler(contender.config, release=context.release)
    if contender.profile:
        if contender.profile not in scheduler.profiles:
            scheduler.close()
            raise refusal("profile", f"must be one of {', '.join(scheduler.profiles)}")
        return scheduler.with_one_profile(contender.profile)
    return scheduler


def _emptied(state: ClusterState) -> ClusterState:
    fork = state.fork()
    for pod in fork.catalog.all(Pod):
        if pod.spec.node_name and not (pod.finished or pod.terminating or follows_node(pod)):
            fork.put(replace(pod.on_node(""), status=PodStatus("Pending")))
    return fork


def _differences(answers: list[ConfigAnswer]) -> list[OutcomeDifference]:
    outcomes = [{pod: outcome for pod, outcome, _ in answer.placements} for answer in answers]
    rows = ((pod, [each.get(pod, "absent") for each in outcomes]) for pod in distinct(*outcomes))
    return [OutcomeDifference(pod, row) for pod, row in rows if len(set(row)) > 1]


def _warnings(request: CompareRequest, answers: list[ConfigAnswer]) -> list[str]:
    return [
        warning if all(warning in each.warnings for each in answers) else f"{contender.name}: {warning}"
        for contender, answer in zip(request.configs, answers, strict=True)
        for warning in answer.warnings
    ]


QUESTION = Question(
    "compare",
    "Compare profiles",
    CompareRequest,
    CompareResult,
    ConfigComparison.answer,
    ok_when="no configuration places fewer pods than the first",
    activity="Placing pods",
    example={"configs": [{"name": "current"}, {"name": "default", "config": {}}], "fromScratch": True},
    split=ConfigComparison,
)
