"""Carrying out one pod's decision: nominate and evict, or reserve, permit and start."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.controllers import budgets, kubelet, quotas
from scheduler_core.controllers.lifecycle import preempted
from scheduler_core.controllers.tainted_devices import evicting_devices
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.framework.causes import by_default
from scheduler_core.framework.decision import Decision, Placement
from scheduler_core.framework.plugin import Refused, Reservation
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.devices import DeviceClass, ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod, PodStatus, running_since
from scheduler_core.objects.policy import PodDisruptionBudget, ResourceQuota
from scheduler_core.objects.storage import claim_names
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import ClaimUse

logger = logging.getLogger(__name__)

_UNTIMED = nullcontext()
_MAX_GRACE_SECONDS = 10**8


class Mode(Enum):
    """What the loop schedules for."""

    SANDBOX = auto()
    """A stored cluster. Stowage stands in for its controllers and kubelets."""
    MANAGED = auto()
    """A real cluster. It has its own controllers, and evicts when it is asked to."""
    QUESTION = auto()
    """A private copy. Nothing after Permit runs, and the first profile stands in for an unknown one."""


@dataclass(frozen=True)
class LoopSettings:
    """How the loop behaves for one driver."""

    mode: Mode
    max_grace_seconds: float = 0
    """The longest that a victim takes to terminate, unless the cluster is managed."""
    preempt: bool = True
    groups: bool = True
    """False schedules the pods of gangs and queues like any others."""


class LoopHooks:
    """A driver's way to watch the loop and to cut a cycle short. The defaults do nothing."""

    fatal: tuple[type[Exception], ...] = ()
    """The driver's own errors, such as a lost database. They end the cycle, where others are logged."""

    explains = True
    """False lets a question place a streak of replicas without calling `describe` or `timed` for each."""

    def describe(self, decision: Decision, placement: Placement) -> None:
        """Copies details to the placement, while the state is still as the decision saw it."""

    def on_failure(self, state: ClusterState, placement: Placement, decision: Decision | None) -> None:
        """Called for a pod that does not fit, before anything changes. A group's pod has no decision."""

    def should_stop(self, attempts: int) -> bool:
        """Asked after each pod or group, with the number of attempts in this cycle so far."""
        return False

    def clock(self) -> float:
        """Seconds, for timing attempts."""
        return 0

    def timed(self, scheduler: Scheduler, profile: str) -> AbstractContextManager[None]:
        """Wraps the calls to a profile's plugins for one pod."""
        return _UNTIMED


class Eviction(NamedTuple):
    """A victim that a managed cluster's API server must be asked to evict."""

    victim: Pod
    preemptor: Pod
    node: str
    """The preemptor's node."""


@dataclass(slots=True)
class PlacementContext:
    """Where pods are placed, by which scheduler, and at what time."""

    cluster: RecordingCluster
    scheduler: Scheduler
    now: datetime
    settings: LoopSettings
    hooks: LoopHooks
    trial: bool = False
    """True while a group plugin tries pods on a fork. They are reserved there, and not started."""
    evictions: list[Eviction] = field(default_factory=list)
    has_budgets: bool = field(init=False)
    may_limit_claims: bool = field(init=False)
    has_evicting_devices: bool = field(init=False)
    dead_nodes: set[str] = field(init=False)
    running: PodStatus = field(init=False)

    def __post_init__(self) -> None:
        catalog = self.cluster.state.catalog
        self.has_budgets = catalog.has(PodDisruptionBudget)
        self.may_limit_claims = catalog.has(DeviceClass) and catalog.has(ResourceQuota)
        self.has_evicting_devices = bool(evicting_devices(catalog))
        nodes = self.cluster.state.nodes
        self.dead_nodes = nodes.memo.get(
            "dead", lambda: {each.node.name for each in nodes.infos if not each.ready}
        )
        self.running = running_since(self.now)


def place(
    context: PlacementContext, pod: Pod, *, within: Mask | None = None, preempt: bool = True
) -> Placement:
    """Makes one attempt to schedule a pod, and changes the cluster accordingly.

    A pod that preempts is only nominated to its node. The next attempt places it, once its victims are gone.
    """
    scheduler, state = context.scheduler, context.cluster.state
    profile = None
    if context.settings.mode is Mode.QUESTION:
        profile = scheduler.profile_named(pod.spec.scheduler_name)
    decision = scheduler.decide(state, pod, profile, within=within, preempt=preempt)
    if profile and decision.outcome == "scheduled" and _shares_a_claim(state, pod):
        _break_tie_for_the_worse(context, decision)
    placement = Placement(pod, decision.outcome, decision.node, decision.message)
    if decision.profile in scheduler.profiles:
        placement.profile = decision.profile
    context.hooks.describe(decision, placement)
    if decision.outcome == "scheduled":
        _reserve(context, decision, placement)
        return placement
    placement.rejected_by, placement.victims = decision.rejected_by, decision.victims
    placement.nomination, placement.blocked_by = decision.nomination, decision.blocked_by
    if not context.trial:
        context.hooks.on_failure(state, placement, decision)
    context.cluster.apply(decision.changes)
    nominate(context, pod, decision.nomination)
    for other in decision.displaced:
        nominate(context, other, "")
    evict(context, decision.victims, pod, decision.node)
    return placement


def place_replicas(
    context: PlacementContext, model: Pod, take: Callable[[], Pod | None]
) -> Iterator[Placement]:
    """Places the replicas that `take` gives, as `place` would one by one, while there is room for them.

    `model` has just been placed. If its plugins have more to do than choose a node, none is taken.
    """
    if claim_names(model.spec.volumes):  # The kubelet may not start them, whichever plugins are enabled.
        return
    cluster, profile = context.cluster, context.scheduler.profile_named(model.spec.scheduler_name)
    streak = context.scheduler.streak(cluster.state, model, profile)
    if streak is None or (context.dead_nodes and streak.could_choose(context.dead_nodes)):
        return
    while streak.has_room() and (pod := take()):
        key = pod.key
        node = streak.choose(key)
        cluster.put(Pod(pod.metadata, replace(pod.spec, node_name=node), context.running))
        if context.has_budgets:
            cluster.apply(budgets.after_start(cluster.state.catalog, pod, context.now))
        reservation = Reservation(key, pod.metadata.uid, node, profile.name)
        yield Placement(pod, "scheduled", node, profile=profile.name, reservation=reservation)


def _shares_a_claim(state: ClusterState, pod: Pod) -> bool:
    """Whether a placed pod uses one of this pending pod's claims."""
    volumes = pod.spec.volumes
    return bool(volumes) and any(
        ClaimUse(pod.namespace, name) in state.pod_index for name in claim_names(volumes)
    )


def _break_tie_for_the_worse(context: PlacementContext, decision: Decision) -> None:
    """kube-scheduler breaks ties at random, so an answer must not count on the node that has a pod's disk."""
    txn = CatalogTransaction(context.cluster.state.catalog, context.now)
    if any(holder.spec.node_name == decision.node for _, holder in kubelet.attachments(txn, decision.pod)):
        chosen, *others = decision.summary()["top"]
        if others and others[0]["total"] == chosen["total"]:
            decision.node = others[0]["node"]


def _reserve(context: PlacementContext, decision: Decision, placement: Placement) -> None:
    scheduler, cluster, pod = context.scheduler, context.cluster, placement.pod
    position = len(cluster.changes)
    starts = not context.trial and context.settings.mode is not Mode.MANAGED
    if arrives_running := starts and _starts_at_once(context, pod, decision.node):
        decision.pod = Pod(pod.metadata, pod.spec, context.running)
    try:
        reservation = scheduler.reserve(cluster, decision)
        try:
            if context.may_limit_claims and context.settings.mode is not Mode.MANAGED:
                _admit_new_claims(context, position)
            placement.waits = scheduler.permit(cluster, reservation) is not None
        except Refused:
            scheduler.unreserve(cluster, reservation)
            raise
    except Refused as refusal:
        cluster.undo(position)
        nominate(context, pod, "")
        placement.node, placement.message = "", refusal.message
        placement.outcome = "error" if refusal.retriable else "unschedulable"
        placement.rejected_by = frozenset([refusal.plugin])
        placement.cause = by_default(None if refusal.retriable else placement.rejected_by)
        # Otherwise its victims' replacements would wake it, and it would evict them in turn, without a pause.
        placement.backs_off = bool(pod.status.nominated_node_name)
        return
    placement.reservation = reservation
    if context.trial:
        placement.writes = [change.new for change in cluster.changes[position:] if change.new]
    elif not arrives_running or placement.waits or len(cluster.changes) > position + 1:
        if arrives_running and placement.waits and (held := cluster.get(Pod, pod.key)):
            cluster.put(Pod(held.metadata, held.spec, pod.on_node(placement.node).status))
        settle_placement(context, pod, position, start=not (arrives_running or placement.waits))
    if arrives_running and context.has_budgets and not placement.waits:
        run_controller(context, partial(budgets.after_start, cluster.state.catalog, pod, context.now))


def _admit_new_claims(context: PlacementContext, position: int) -> None:
    """Raises Refused if a ResourceQuota has no room for the claim of a pod's extended resources."""
    for old, new in context.cluster.changes[position:]:
        if old is None and isinstance(new, ResourceClaim):
            txn = CatalogTransaction(context.cluster.state.catalog, context.now)
            ledger = quotas.ledger_of(txn, new.namespace)
            ledger.track(new.ref, None)
            if reason := ledger.refusal(new):
                raise Refused(f"its extended resources get no claim: {reason}", "DynamicResources")


def _starts_at_once(context: PlacementContext, pod: Pod, node_name: str) -> bool:
    """Whether nothing can stop the pod. It can then arrive running, in one write."""
    may_be_stopped = context.has_evicting_devices or node_name in context.dead_nodes
    return not (may_be_stopped or _shares_a_claim(context.cluster.state, pod))


def settle_placement(context: PlacementContext, pod: Pod, position: int, *, start: bool) -> None:
    """Lets the controllers react to the changes since `position`, which reserved the pod."""
    changes, ref = context.cluster.changes, pod.ref
    settle(context, [each for each in changes[position:] if start or each.subject.ref != ref])
    # Successive versions of the pod become one change, so that the log holds it once.
    first, *rest = steps = changes[position:]
    if rest and all(before.new is after.old for before, after in pairwise(steps)):
        changes[position:] = [Change(first.old, rest[-1].new)]


def settle(context: PlacementContext, changes: Sequence[Change]) -> None:
    """Makes the changes with which Kubernetes' controllers would react to these."""
    if changes and context.settings.mode is not Mode.MANAGED:
        catalog = context.cluster.state.catalog
        run_controller(context, lambda: controllers.settle(catalog, changes, now=context.now).changes)


def run_controller(context: PlacementContext, reconcile: Callable[[], Sequence[Change]]) -> None:
    try:
        context.cluster.apply(reconcile())
    except Exception as error:
        if context.settings.mode is Mode.QUESTION or isinstance(error, context.hooks.fatal):
            raise
        # The fault would recur in every cycle, and must not stop the cluster's scheduling.
        logger.exception("A controller failed")


def nominate(context: PlacementContext, pod: Pod, node: str | None) -> None:
    """An empty name clears the pod's nomination, and None leaves it."""
    if node is not None and pod.status.nominated_node_name != node:
        context.cluster.put(pod.nominated_to(node))


def evict(context: PlacementContext, victims: Sequence[Pod], preemptor: Pod, node: str) -> None:
    cluster, now = context.cluster, context.now
    if context.settings.mode is Mode.MANAGED:
        # They count as terminating from now on, or the preemptor would choose others while it waits.
        for victim in victims:
            if (pod := cluster.get(Pod, victim.key)) and not pod.terminating:
                seconds = min(pod.spec.termination_grace_period_seconds, _MAX_GRACE_SECONDS)
                cluster.put(preempted(pod, now + timedelta(seconds=seconds)))
                context.evictions.append(Eviction(pod, preemptor, node))
        return
    longest = context.settings.max_grace_seconds
    by_grace = grouped((min(pod.spec.termination_grace_period_seconds, longest), pod) for pod in victims)
    for grace, pods in by_grace.items():
        plan = controllers.plan_evict(cluster.state.catalog, pods, now=now, grace_seconds=grace)
        cluster.apply(plan.changes)


def are_gone(state: ClusterState, victims: Sequence[Pod]) -> bool:
    """Whether there were victims, and none of them is still terminating."""
    return bool(victims) and not any(
        (pod := state.get(Pod, each.key)) and pod.terminating for each in victims
    )
