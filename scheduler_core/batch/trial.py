"""Trying a job's pods one after another on a fork, through the ordinary scheduling cycle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from scheduler_core import controllers
from scheduler_core.batch.job import task_of
from scheduler_core.batch.ruling import Seat
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.plugin import Refused
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import is_extended
from scheduler_core.plugins.batch import FairShare
from scheduler_core.plugins.gpus.layout import request_of
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.jobs import demand_of
from scheduler_core.state.pod_info import PodInfo


@dataclass(frozen=True)
class Allowance:
    """How much more a queue may take, for the resources in which it is limited."""

    left: dict[str, int]
    limits: dict[str, str]
    """Each limit in words."""

    def objection(self, wanted: Counter[str]) -> str:
        for resource, left in self.left.items():
            if wanted[resource] > max(left, 0):
                needed, free = (readable(resource, each) for each in (wanted[resource], max(left, 0)))
                return f"it would need {needed} {resource} with {free} left under {self.limits[resource]}"
        return ""


@dataclass(frozen=True)
class Ask:
    """Seat `count` of the pods, among them enough of each task."""

    pods: Sequence[Pod]
    count: int
    tasks: Counter[str]
    allowance: Allowance | None = None

    def largest_first(self) -> "Ask":
        """Small pods can leave no node with room for a large one that came later."""

        def size(pod: Pod) -> tuple[int, ...]:
            requests = PodInfo(pod).shape.requests
            devices = sum(amount for name, amount in requests.items() if is_extended(name))
            return devices, requests.get("cpu", 0), requests.get("memory", 0)

        return replace(self, pods=sorted(self.pods, key=size, reverse=True))


def likeness(pod: Pod) -> object:
    """Equal for a job's pods that fit in the same places. Labels, which number pods, are left out."""
    info = PodInfo(pod)
    claims = pod.name if any(volume.ephemeral for volume in pod.spec.volumes) else ""
    return info.shape, info.index_entries[1:], claims, request_of(info), pod.status.nominated_node_name


class Trial:
    def __init__(
        self, base: ClusterState, scheduler: Scheduler, now: datetime, explain: bool = False
    ) -> None:
        self.seats: list[Seat] = []
        self.failure: Seat | None = None
        """The first pod that found no node."""
        self.succeeded = False
        self.domain = ""
        self._state = base.fork()
        self._scheduler = scheduler
        self._now = now
        self._explain = explain
        self._taken: Counter[str] = Counter()

    def run(self, ask: Ask, within: Mask | None = None, preempt: bool = False) -> "Trial":
        tasks, failed = Counter(ask.tasks), set[object]()
        # Tasks that have a minimum go first, so that the others cannot take their room.
        for pod in _needed_first(ask):
            if len(self.seats) + tasks.total() >= ask.count and not tasks[task_of(pod)]:
                if not tasks.total():
                    break
                continue
            if (alike := likeness(pod)) in failed:
                continue
            seat = self._seat(pod, ask.allowance, within, preempt)
            if seat.node:
                self.seats.append(seat)
                tasks -= Counter([task_of(pod)])
                failed.clear()
            else:
                self.failure = self.failure or seat
                failed.add(alike)
        self.succeeded = len(self.seats) >= ask.count and not tasks.total()
        return self

    @property
    def victims(self) -> list[Pod]:
        return [victim for seat in self.seats for victim in seat.victims]

    def _seat(self, pod: Pod, allowance: Allowance | None, within: Mask | None, preempt: bool) -> Seat:
        wanted = self._taken + demand_of([pod]) if allowance else self._taken
        if allowance and (objection := allowance.objection(wanted)):
            return Seat(pod, message=objection, rejected_by=frozenset([FairShare.name]))
        scheduler = self._scheduler
        profile = scheduler.profile_named(pod.spec.scheduler_name)
        decision = scheduler.decide(self._state, pod, profile, within=within, preempt=preempt)
        seat = Seat(pod, decision.node, decision.message, profile=profile.name, summary=decision.summary())
        seat.explanation = decision.explanation() if self._explain else None
        if not decision.node or decision.victims:
            seat.rejected_by = decision.rejected_by
        if not decision.node:
            return seat
        try:
            self._reserve(seat, decision)
        except Refused as refusal:
            return replace(
                seat, node="", message=refusal.message, victims=[], rejected_by=frozenset([refusal.plugin])
            )
        self._taken = wanted
        return seat

    def _reserve(self, seat: Seat, decision: Decision) -> None:
        if decision.victims:
            seat.victims, seat.preemption = decision.victims, decision.preemption
            catalog = self._state.catalog
            self._state.apply(
                controllers.plan_evict(catalog, seat.victims, now=self._now, grace_seconds=0).changes
            )
        cluster = RecordingCluster(self._state)
        seat.reservation = self._scheduler.reserve(cluster, decision)
        seat.writes = [change.new for change in cluster.changes if change.new]


def _needed_first(ask: Ask) -> list[Pod]:
    tasks, first, rest = Counter(ask.tasks), list[Pod](), list[Pod]()
    for pod in ask.pods:
        (first if tasks[task_of(pod)] > 0 else rest).append(pod)
        tasks[task_of(pod)] -= 1
    return first + rest
