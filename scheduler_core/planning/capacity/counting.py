"""Counts the replicas that fit, within the nodes' room and the namespaces' quotas."""

from collections import Counter
from collections.abc import Sequence
from itertools import count, islice
from typing import NamedTuple

from scheduler_core.controllers import kubelet, quotas
from scheduler_core.controllers.transaction import CatalogTransaction, limited_creation
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.inspection.causes import ReasonCount
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.capacity.filling import fill
from scheduler_core.planning.capacity.replicas import ReplicaSource
from scheduler_core.planning.question import Progress, Result
from scheduler_core.planning.simulation import Simulation
from scheduler_core.plugins.dynamic_resources.extended import classes_asked

_PROGRESS_EVERY = 64
_OUT_OF_DEVICES = "NoDevices"
"""No eviction cures this, and yet it is what replicas use up."""


class Bottleneck(Result):
    """What stops the next replica."""

    workload: str
    summary: str
    message: str
    """What kube-scheduler would say of the first replica too many."""
    causes: list[ReasonCount]
    """Resources that ran out come before rules that the nodes never met."""

    @property
    def lacks_devices(self) -> bool:
        return any(each.code == _OUT_OF_DEVICES for each in self.causes)


class FitCount(NamedTuple):
    """The whole sets that were placed, and what stopped the next."""

    sets: int
    placed: dict[ReplicaSource, Counter[str]]
    """Each source's replicas, by node."""
    bottleneck: Bottleneck | None
    refused: Sequence[PlacementReport] = ()
    """The replica that found no node, if they were placed one by one."""

    @property
    def nodes(self) -> Counter[str]:
        return sum(self.placed.values(), Counter())


def count_sets(simulation: Simulation, mix: list[ReplicaSource], limit: int, progress: Progress) -> FitCount:
    """It changes the simulation's state. `limit` is the most pods to place one by one."""
    most, reason = _quota_room(simulation, mix) or (None, "")
    filled = _filled(simulation, mix[0]) if len(mix) == 1 else None
    if filled and (most is None or filled.sets <= most):
        return filled
    admitted = None if most is None else most * sum(source.share for source in mix)
    with limited_creation(simulation.state.catalog):
        tally = _one_by_one(simulation, mix, limit if admitted is None else min(limit, admitted), progress)
    if tally.sets == most and tally.bottleneck is None:
        return tally._replace(bottleneck=Bottleneck(mix[0].name, reason, reason, []))
    return tally


def _quota_room(simulation: Simulation, mix: list[ReplicaSource]) -> tuple[int, str] | None:
    """How many sets the ResourceQuotas admit, and which allows no more. Call it before taking a replica."""
    txn = CatalogTransaction(simulation.state.catalog.fork(), simulation.now)
    rooms = []
    for namespace, sources in grouped((source.sample.namespace, source) for source in mix).items():
        one_set: list[tuple[KubeObject, int]] = []
        for source in sources:
            one_set += ((each, source.share) for each in (source.sample, *source.sample_claims))
        rooms.append(quotas.ledger_of(txn, namespace).room(one_set))
    return min(filter(None, rooms), default=None)


def _filled(simulation: Simulation, source: ReplicaSource) -> FitCount | None:
    found = fill(simulation.state, simulation.scheduler, source.sample)
    if found is None:
        return None
    copies, verdicts = found
    nodes = Counter(dict(zip(simulation.state.nodes.names, copies.tolist(), strict=True)))
    return FitCount(nodes.total(), {source: +nodes}, _bottleneck(source.name, verdicts))


def _one_by_one(simulation: Simulation, mix: list[ReplicaSource], limit: int, progress: Progress) -> FitCount:
    pods = {source: iter(source) for source in mix}
    turns = (source for _ in count() for source in mix for _ in range(source.share))
    used, bottleneck, per_set = [], None, sum(source.share for source in mix)
    whole, refused = len(simulation.cluster.changes), []
    for done, source in enumerate(islice(turns, limit)):
        if not done % _PROGRESS_EVERY:
            progress(done, 0)
        placement = simulation.place(pod := next(pods[source]))
        if placement.node is None:
            refused.append(placement)
            scheduler = simulation.scheduler
            profile = scheduler.profile_named(pod.spec.scheduler_name)
            decision = scheduler.decide(simulation.state, pod, profile)
            bottleneck = _bottleneck(source.name, decision.verdicts, placement.message)
            if bottleneck.causes and bottleneck.causes[0].code == _OUT_OF_DEVICES:
                classes = classes_asked(simulation.state.catalog, pod)
                bottleneck.summary = f"Insufficient devices of DeviceClass {' or '.join(classes)}"
            break
        if reason := _why_not_started(simulation, pod.key):
            bottleneck = _bottleneck(source.name, None, f"the next replica does not start: {reason}")
            break
        used.append((source, placement.node))
        if not len(used) % per_set:
            whole = len(simulation.cluster.changes)
    simulation.cluster.undo(whole)  # The devices of an unfinished set are not counted as added.
    sets, spare = divmod(len(used), per_set)
    placed = grouped(used[: len(used) - spare])
    return FitCount(sets, {source: Counter(nodes) for source, nodes in placed.items()}, bottleneck, refused)


def _why_not_started(simulation: Simulation, key: str) -> str:
    pod = simulation.state.get(Pod, key)
    if pod is None or pod.status.phase != "Pending":
        return ""
    return kubelet.obstacle(CatalogTransaction(simulation.state.catalog, simulation.now), pod)


def _bottleneck(workload: str, verdicts: Verdicts | None, message: str = "") -> Bottleneck:
    """`message` is for a pod that was stopped by something other than the filters."""
    if verdicts is None or verdicts.passed().any():
        return Bottleneck(workload, message, message, [])
    message = verdicts.message()
    # What more replicas used up comes first. Filters that never let them in are not the limit.
    used_up: Counter[object] = Counter()
    for (plugin, rejection), nodes in verdicts.counted():
        if not rejection.unresolvable or rejection.reasons[0].code == _OUT_OF_DEVICES:
            used_up.update({(plugin, reason): nodes for reason in rejection.reasons})
    counts = sorted(verdicts.reason_counts().items(), key=lambda item: (-used_up[item[0]], -item[1], item[0]))
    causes = [
        ReasonCount(plugin, reason.code, reason.message, nodes) for (plugin, reason), nodes in counts if nodes
    ]
    return Bottleneck(workload, causes[0].message if causes else message, message, causes)
