"""How many more replicas of one workload, or sets of a mix, fit without evicting anything."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from math import gcd
from typing import Annotated, Literal

from msgspec import Meta

from scheduler_core.controllers import quotas
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.inspection.load import loads
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.objects.membership import job_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import DaemonSet, Workload
from scheduler_core.planning.capacity.filling import fill
from scheduler_core.planning.capacity.replicas import Replicas
from scheduler_core.planning.caveats import caveats, pending_note
from scheduler_core.planning.question import (
    Manifest,
    Progress,
    Request,
    Result,
    bundle_of,
    distinct,
    refusal,
    unwatched,
)
from scheduler_core.planning.scenarios import Scenario, prepared
from scheduler_core.planning.scenarios.lookup import existing
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.whatif import admit
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PODS, PodInfo

DEFAULT_LIMIT = 20_000
_PROGRESS_EVERY = 64


class Member(Request):
    """A workload or pod that the cluster has."""

    kind: Literal["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob", "Pod"]
    name: str
    namespace: str = "default"
    replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] | None = None
    """Its part in a mix, if not its present size."""


class HeadroomRequest(Request):
    manifests: tuple[Manifest, ...] = ()
    workloads: tuple[Member, ...] = ()
    scenario: Scenario | None = None
    limit: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] = DEFAULT_LIMIT
    """The most pods to place one by one."""
    at_least: Annotated[int, Meta(ge=0)] = 1
    """The count that makes the result `ok`."""
    warnings: tuple[str, ...] = ()


class Share(Result):
    workload: str
    per_set: int
    replicas: int


class Cause(Result):
    plugin: str
    code: str
    message: str
    nodes: int


class Bottleneck(Result):
    workload: str
    summary: str
    message: str
    """What kube-scheduler would say of the first replica too many."""
    causes: list[Cause]
    """What ran out comes before what never suited."""


class Usage(Result):
    """Over all nodes, in millicores for cpu and whole units otherwise."""

    resource: str
    allocatable: int
    requested: int
    added: int


class Headroom(Result):
    ok: bool
    count: int
    """Replicas of one workload, or whole sets of a mix."""
    exact: bool
    """False when the limit was reached first, so that more may fit."""
    workloads: list[Share]
    bottleneck: Bottleneck | None
    resources: list[Usage]
    nodes: dict[str, int]
    warnings: list[str]


@dataclass
class _Tally:
    sets: int = 0
    nodes: Counter[str] = field(default_factory=Counter)
    bottleneck: Bottleneck | None = None


def measure_headroom(
    state: ClusterState,
    scheduler: Scheduler,
    request: HeadroomRequest,
    *,
    now: datetime,
    progress: Progress = unwatched,
) -> Headroom:
    with collector_paused():
        state, warnings = prepared(state, scheduler, request.scenario, now, progress)
        simulation = Simulation(state, scheduler, now, diagnose=False, preempt=False)
        mix = _mix(simulation, request, warnings)
        warnings += pending_note(state)
        samples = [source.take() for source, _ in mix]
        before = state.fork()
        tally = _filled(simulation, mix[0][0], samples[0]) if len(mix) == 1 else None
        tally = tally or _one_by_one(simulation, mix, samples, request.limit, progress)
    shares = [Share(source.name, share, share * tally.sets) for source, share in mix]
    if tally.bottleneck is None:
        warnings.append(f"stopped at the limit of {request.limit:,} pods; more may fit")
    for share, pod in zip(shares, samples, strict=True):
        if job_of(pod):
            warnings.append(
                f"{share.workload} is counted pod by pod, without its gang's size or queue's quota"
            )
        quota, room = quotas.tightest(before.catalog, pod) or ("", share.replicas)
        if room < share.replicas:
            warnings.append(f"{share.workload}: ResourceQuota {quota} admits only {room:,} more of its pods")
    noticed = [*scheduler.notes, *caveats(before, scheduler, samples, [], sampling=False)]
    return Headroom(
        ok=tally.sets >= request.at_least,
        count=tally.sets,
        exact=tally.bottleneck is not None,
        workloads=shares,
        bottleneck=tally.bottleneck,
        resources=_usage(before, samples, shares),
        nodes=dict(sorted(tally.nodes.items())),
        warnings=distinct(request.warnings, warnings, *(source.warnings for source, _ in mix), noticed),
    )


def _mix(simulation: Simulation, request: HeadroomRequest, warnings: list[str]) -> list[tuple[Replicas, int]]:
    """Applies the manifests that have no replicas, and gives each of the others its part in one set."""
    state, now = simulation.state, simulation.now
    given = bundle_of(request.manifests).objects
    subjects = [
        each for each in given if isinstance(each, Pod | Workload) and not isinstance(each, DaemonSet)
    ]
    setting = [each for each in given if isinstance(each, DaemonSet) or not isinstance(each, Pod | Workload)]
    daemons, _, notes = admit(state, Bundle(setting), now)
    warnings += notes
    simulation.place_all(pod for pod in daemons if pod.pending)
    mix = [(source := Replicas(state, each, now), source.written) for each in subjects]
    for index, member in enumerate(request.workloads):
        found = existing(
            state, KINDS[member.kind], f"{member.namespace}/{member.name}", f"workloads[{index}]"
        )
        assert isinstance(found, Pod | Workload)
        mix.append((source := Replicas(state, found, now), member.replicas or source.written))
    if not mix:
        raise refusal("", "give a workload or a pod whose replicas to count")
    if twice := [name for name, times in Counter(source.name for source, _ in mix).items() if times > 1]:
        raise refusal("workloads", f"{twice[0]} is given twice")
    common = gcd(*(size for _, size in mix))
    return [(source, size // common) for source, size in mix]


def _filled(simulation: Simulation, source: Replicas, pod: Pod) -> _Tally | None:
    found = fill(simulation.state, simulation.scheduler, pod)
    if found is None:
        return None
    copies, verdicts = found
    nodes = Counter(dict(zip(simulation.state.nodes.names, copies.tolist(), strict=True)))
    return _Tally(nodes.total(), +nodes, _bottleneck(source.name, verdicts.message(), verdicts))


def _one_by_one(
    simulation: Simulation,
    mix: list[tuple[Replicas, int]],
    samples: list[Pod],
    limit: int,
    progress: Progress,
) -> _Tally:
    tally, first, steps = _Tally(), dict(enumerate(samples)), count()
    while True:
        used = []
        for index, (source, share) in enumerate(mix):
            for _ in range(share):
                if (done := next(steps)) >= limit:
                    return tally
                if not done % _PROGRESS_EVERY:
                    progress(done, 0)
                pod = first.pop(index, None) or source.take()
                placement = simulation.place(pod)
                if placement.node is None:
                    scheduler = simulation.scheduler
                    profile = scheduler.profile_named(pod.spec.scheduler_name)
                    verdicts = scheduler.decide(simulation.state, pod, profile).verdicts
                    failed = verdicts is not None and not verdicts.passed().any()
                    message = verdicts.message() if verdicts and failed else placement.message
                    tally.bottleneck = _bottleneck(source.name, message, verdicts if failed else None)
                    return tally
                used.append(placement.node)
        tally.sets += 1
        tally.nodes.update(used)


def _bottleneck(workload: str, message: str, verdicts: Verdicts | None) -> Bottleneck:
    if verdicts is None:
        return Bottleneck(workload, message, message, [])
    # What more replicas used up comes first. Filters that never let them in are not the limit.
    used_up: Counter[object] = Counter()
    for (plugin, rejection), nodes in verdicts.counted():
        if not rejection.unresolvable:
            used_up.update({(plugin, reason): nodes for reason in rejection.reasons})
    counts = sorted(verdicts.reason_counts().items(), key=lambda item: (-used_up[item[0]], -item[1], item[0]))
    causes = [
        Cause(plugin, reason.code, reason.message, nodes) for (plugin, reason), nodes in counts if nodes
    ]
    return Bottleneck(workload, causes[0].message if causes else message, message, causes)


def _usage(state: ClusterState, samples: list[Pod], shares: list[Share]) -> list[Usage]:
    added = Counter({"cpu": 0, "memory": 0})
    for pod, share in zip(samples, shares, strict=True):
        requests = PodInfo(pod).shape.requests | {PODS: 1}
        added.update({name: amount * share.replicas for name, amount in requests.items() if amount})
    return [Usage(name, total, taken, added[name]) for name, total, taken, *_ in loads(state, added)]
