"""How many more replicas of one workload, or sets of a mix, fit without evicting anything."""

import re
from collections import Counter
from dataclasses import replace
from math import gcd
from typing import Annotated, Literal, TypeGuard, get_args

import numpy as np
from msgspec import Meta

from scheduler_core.inspection.device_totals import device_loads
from scheduler_core.inspection.load import ResourceLoad, loads
from scheduler_core.inspection.workloads import is_called
from scheduler_core.manifests import Bundle
from scheduler_core.manifests.declarations import built_in
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.custom import stored_ref
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.workloads import DaemonSet, Workload
from scheduler_core.planning import unread
from scheduler_core.planning.afterwards import BeforeAndAfter, Copies
from scheduler_core.planning.capacity.counting import Bottleneck, FitCount, count_sets
from scheduler_core.planning.capacity.replicas import ReplicaSource
from scheduler_core.planning.caveats import caveats, pending_note, unknowns_about
from scheduler_core.planning.context import QuestionContext, existing
from scheduler_core.planning.inputs import ScenarioField, object_names
from scheduler_core.planning.model_gaps import doubted_failures, unmodelled_fields_of_replicas
from scheduler_core.planning.question import (
    Input,
    Json,
    Manifests,
    QuestionRequest,
    QuestionResult,
    Request,
    Result,
    distinct,
    refusal,
    some,
    unwatched,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios import prepared
from scheduler_core.planning.scenarios.node_devices import SIZED_NODES_WARNING
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.admitting import admit, with_stand_ins
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices, classes_asked
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.pod_info import PODS, PodInfo

DEFAULT_LIMIT = 20_000
_QUEUES = ("ClusterQueue", "Queue")
"""The count leaves out their quotas, so doubts about those do not bear on it."""
_Kind = Literal[
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
    "Pod",
    "Rollout",
    "DeploymentConfig",
]
_MEMBER = re.compile(r"([\w.]+)[ /](?:([^/= ]+)/)?([^/= ]+)(?:=(\d{1,9}))?", re.ASCII)


class MixMember(Request):
    """A workload or pod that the cluster has."""

    kind: _Kind
    name: str
    namespace: str = "default"
    replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] | None = None
    """Its part in a mix, if not its present size."""

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" + (f"={self.replicas}" if self.replicas else "")


def _parse_member(text: str) -> Json:
    match = _MEMBER.fullmatch(text)
    kind = match and next((each for each in get_args(_Kind) if is_called(each, match[1])), None)
    if not (match and kind):
        raise ValueError(f"{text!r} is not like deployment/shop/web")
    return {"kind": kind, "namespace": match[2], "name": match[3], "replicas": match[4]}


class CapacityRequest(QuestionRequest):
    """Count how many more replicas of a workload fit.

    Several workloads are a mix, in the ratio of their replicas. Nothing is evicted to make room.
    """

    manifests: Annotated[Manifests | None, Meta(description="The pods or workloads to count.")] = None
    workloads: Annotated[
        tuple[MixMember, ...],
        Meta(description="Workloads that the cluster has, each with its part in a mix."),
        Input(("--workload", "-w"), "KIND/[NAMESPACE/]NAME[=N]", "Workload", parse=_parse_member),
    ] = ()
    scenario: ScenarioField = None
    limit: Annotated[
        int,
        Meta(ge=1, le=MAX_REPLICAS, description="The most pods to place one by one."),
        Input(label="Most pods to try"),
    ] = DEFAULT_LIMIT
    at_least: Annotated[
        int, Meta(ge=0, description="The answer is no if fewer fit."), Input(label="Enough is at least")
    ] = 1

    def __post_init__(self) -> None:
        bundle = self.bundle or Bundle()
        if not (self.workloads or bundle.objects or bundle.unknowns or self.unknowns):
            raise ValueError("give `manifests` or `workloads` to count")

    def in_words(self) -> str:
        return f"How many more of {some([*map(str, self.workloads), *object_names(self.bundle)])}"


class MixShare(Result):
    """One workload's part in a set, and how many more of its replicas fit."""

    workload: str
    per_set: int
    replicas: int


class ResourceUsage(Result):
    """One resource over all nodes, in millicores for cpu and whole units otherwise.

    A class of devices has the name deviceclass.resource.kubernetes.io/CLASS.
    """

    resource: str
    allocatable: int
    requested: int
    added: int


class CapacityResult(QuestionResult):
    """How many more replicas fit, where, and what runs out."""

    count: int
    """Replicas of one workload, or whole sets of a mix."""
    exact: bool
    """False when the limit was reached first, so that more may fit."""
    workloads: list[MixShare]
    bottleneck: Bottleneck | None
    resources: list[ResourceUsage]
    nodes: dict[str, int]


def answer(context: QuestionContext, request: CapacityRequest) -> CapacityResult:
    with collector_paused():
        private, warnings = prepared(context, request.scenario)
        state = private.state
        simulation = Simulation(
            replace(private, progress=unwatched), diagnose=False, preempt=False, groups=False
        )
        unknowns = list(private.unknowns)
        mix = _mix(simulation, request, warnings, unknowns)
        if not mix:
            return _nothing_to_count(context, request, warnings, unknowns)
        warnings += pending_note(state)
        before = state.fork()
        context.progress(0, 0)
        tally = count_sets(simulation, mix, request.limit, context.progress)
        samples = [source.sample for source in mix]
    shares = [MixShare(source.name, source.share, source.share * tally.sets) for source in mix]
    if tally.bottleneck is None:
        warnings.append(f"stopped at the limit of {request.limit:,} pods; more may fit")
    elif request.scenario and request.scenario.adds_sized_nodes and tally.bottleneck.lacks_devices:
        warnings.append(SIZED_NODES_WARNING)
    for share, pod in zip(shares, samples, strict=True):
        if job_of(pod):
            warnings.append(
                f"{share.workload} is counted pod by pod, without its gang's size or queue's quota"
            )
    noticed = caveats(before, context.scheduler, samples, [], sampling=False)
    result = CapacityResult(
        ok=tally.sets >= request.at_least,
        count=tally.sets,
        exact=tally.bottleneck is not None,
        workloads=shares,
        bottleneck=tally.bottleneck,
        resources=[*_usage(before, mix, tally), *_device_usage(before, state, samples)],
        nodes=dict(sorted(tally.nodes.items())),
        warnings=distinct(warnings, *(source.warnings for source in mix), noticed),
        unknowns=distinct(
            unknowns,
            *(source.unknowns for source in mix),
            (each for each in unknowns_about(before, context.scheduler, samples) if each.kind not in _QUEUES),
            unmodelled_fields_of_replicas(context.state, state, samples, tally.nodes),
        ),
    )
    if not result.ok:
        result.doubts = list(
            doubted_failures(context.state, state, context.scheduler, tally.refused).values()
        )
        result.unknowns = distinct(result.unknowns, *result.doubts)
    copies = [Copies(source.name, source.sample, nodes) for source, nodes in tally.placed.items()]
    result.states = BeforeAndAfter(context.state, before, copies)
    return result


def _nothing_to_count(
    context: QuestionContext, request: CapacityRequest, warnings: list[str], unknowns: list[Unknown]
) -> CapacityResult:
    """The answer is unknown if the manifests' workloads are all of kinds that are not modelled."""
    if not unread.keeps_unknown(context.state.catalog, request, unknowns):
        raise refusal("", "give a workload or a pod whose replicas to count")
    return CapacityResult(0, False, [], None, [], {}, ok=True, warnings=warnings, unknowns=unknowns)


def _mix(
    simulation: Simulation, request: CapacityRequest, warnings: list[str], unknowns: list[Unknown]
) -> list[ReplicaSource]:
    """Applies the manifests that have no replicas, and gives each of the others its part in one set."""
    state, now = simulation.state, simulation.now
    bundle, doubts = with_stand_ins(state, request.bundle or Bundle(), now)
    given = bundle.objects
    unknowns += doubts
    setting = [each for each in given if not _has_replicas(each)]
    admitted = admit(state, Bundle(setting), now)
    warnings += admitted.warnings
    unknowns += admitted.unknowns
    simulation.place_all(pod for pod in admitted.pods if pod.pending)
    mix = [ReplicaSource(state, each, now) for each in given if _has_replicas(each)]
    for index, member in enumerate(request.workloads):
        found = _workload_named(simulation, member, f"workloads[{index}]", unknowns)
        assert _has_replicas(found)
        mix.append(ReplicaSource(state, found, now, member.replicas or 0))
    if twice := [name for name, times in Counter(source.name for source in mix).items() if times > 1]:
        raise refusal("workloads", f"{twice[0]} is given twice")
    common = gcd(*(source.share for source in mix))
    for source in mix:
        source.share //= common
    return mix


def _workload_named(
    simulation: Simulation, member: MixMember, field: str, unknowns: list[Unknown]
) -> KubeObject:
    """The cluster's own object, or the workload that stands in for its custom resource."""
    state, key = simulation.state, f"{member.namespace}/{member.name}"
    if member.kind in KINDS:
        return existing(state, KINDS[member.kind], key, field)
    kind = next(kind for kind, each in built_in().items() if each.spec.kind == member.kind)
    resource = state.catalog.find(stored_ref(Ref(kind, key)))
    if resource is None:
        raise refusal(field, f"{member.kind} {key} is not in the cluster")
    bundle, doubts = with_stand_ins(state, Bundle([resource]), simulation.now)
    unknowns += doubts
    if found := next(filter(_has_replicas, bundle.objects), None):
        return found
    raise refusal(field, f"{member.kind} {key} has no pod template in the cluster's input")


def _has_replicas(obj: object) -> TypeGuard[Pod | Workload]:
    return isinstance(obj, Pod | Workload) and not isinstance(obj, DaemonSet)


def _usage(state: ClusterState, mix: list[ReplicaSource], tally: FitCount) -> list[ResourceUsage]:
    """An extended resource is counted only on the nodes that do not take it from devices."""
    table, added = state.nodes, Counter({"cpu": 0, "memory": 0})
    rows: dict[str, Ints] = {}
    for source in mix:
        backed, nodes = backed_by_devices(state.catalog, source.sample), tally.placed.get(source, Counter())
        rows |= {name: np.flatnonzero(table.allocatable(name)) for name in backed}
        for name, amount in (PodInfo(source.sample).shape.requests | {PODS: 1}).items():
            counted = sum(nodes[table.names[row]] for row in rows[name]) if name in rows else nodes.total()
            if amount and (name not in rows or rows[name].size):
                added[name] += amount * counted
    found = (each for name in added for each in loads(state, [name], rows.get(name, ALL_ROWS)))
    return [ResourceUsage(name, total, taken, added[name]) for name, total, taken, *_ in found]


def _device_usage(before: ClusterState, after: ClusterState, samples: list[Pod]) -> list[ResourceUsage]:
    """One for each class that the replicas ask for. A device that they share counts once."""
    names = [CLASS_RESOURCE_PREFIX + name for pod in samples for name in classes_asked(after.catalog, pod)]
    if not names:
        return []
    old, new = ({each.resource: each for each in device_loads(state)} for state in (before, after))
    none = ResourceLoad("", 0, 0, 0, 0)
    pairs = ((name, old.get(name, none), new.get(name, none)) for name in dict.fromkeys(names))
    return [
        ResourceUsage(name, was.allocatable, was.requested, then.requested - was.requested)
        for name, was, then in pairs
    ]


QUESTION = Question(
    "capacity",
    "Capacity",
    CapacityRequest,
    CapacityResult,
    answer,
    ok_when="enough replicas fit",
    activity="Placing replicas",
    example={"workloads": [{"kind": "Deployment", "namespace": "shop", "name": "web"}]},
)
