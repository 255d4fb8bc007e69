"""Trying a job's pods one after another on a fork, through the ordinary scheduling cycle."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import msgspec

from scheduler_core.framework.causes import OVER_SHARE
from scheduler_core.framework.decision import Placement
from scheduler_core.framework.groups import GroupCycle
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claims_of, counts_by_class, device_requests, is_owner
from scheduler_core.objects.membership import task_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import is_extended
from scheduler_core.plugins.batch.devices import volcano_demand
from scheduler_core.plugins.gpus.layout import request_of
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.jobs import Demand, demand_of
from scheduler_core.state.pod_info import PodInfo


@dataclass(frozen=True)
class DeviceAllowance:
    """One queue's limits on devices, and what the claims that count against them ask for."""

    queue: str
    capability: dict[str, int]
    held: dict[str, Demand]

    @cached_property
    def _used(self) -> Demand:
        return sum(self.held.values(), Demand())

    def objection(self, claims: Mapping[str, Demand]) -> str:
        left = {name: most - self._used[name] for name, most in self.capability.items()}
        limits = {
            name: f"Queue {self.queue}'s capability of {most}" for name, most in self.capability.items()
        }
        wanted = sum((each for key, each in claims.items() if key not in self.held), Demand())
        return QueueAllowance(left, limits).objection(wanted)


@dataclass(frozen=True)
class QueueAllowance:
    """How much more a queue may take, for the resources in which it is limited."""

    left: dict[str, int]
    limits: dict[str, str]
    """Each limit in words."""
    devices: Sequence[DeviceAllowance] = ()
    plugin: ClassVar[str] = "FairShare"

    def objection(self, wanted: Counter[str]) -> str:
        for resource, left in self.left.items():
            if wanted[resource] > max(left, 0):
                needed, free = (readable(resource, each) for each in (wanted[resource], max(left, 0)))
                return f"it would need {needed} {resource} with {free} left under {self.limits[resource]}"
        return ""


@dataclass(frozen=True)
class GangRequest:
    """What a trial must achieve: nodes for `count` of the pods, among them enough of each task."""

    pods: Sequence[Pod]
    count: int
    tasks: Counter[str]
    allowance: QueueAllowance | None = None

    def largest_first(self, catalog: Catalog) -> "GangRequest":
        """Small pods can leave no node with room for a large one that came later."""

        def size(pod: Pod) -> tuple[int, ...]:
            requests = PodInfo(pod).shape.requests
            devices = sum(amount for name, amount in requests.items() if is_extended(name))
            devices += counts_by_class(device_requests(catalog, pod)).total()
            return devices, requests.get("cpu", 0), requests.get("memory", 0)

        return replace(self, pods=sorted(self.pods, key=size, reverse=True))


def equivalence_key(catalog: Catalog, pod: Pod) -> object:
    """Equal for a job's pods that fit in the same places. Labels, which number pods, are left out."""
    info = PodInfo(pod)
    claims = pod.name if any(volume.ephemeral for volume in pod.spec.volumes) else ""
    devices = tuple(
        msgspec.json.encode((each.spec, each.status.allocation)) if is_owner(pod, each) else each.key
        for each in claims_of(catalog, pod)
    )
    nomination = pod.status.nominated_node_name
    return info.shape, info.index_entries[1:], claims, devices, request_of(info), nomination


class GangTrial:
    """One try at placing a gang's pods, on a fork that is then thrown away."""

    def __init__(self, group: GroupCycle, base: ClusterState) -> None:
        self.placements: list[Placement] = []
        self.failure: Placement | None = None
        """The first pod that found no node."""
        self.succeeded = False
        self.domain = ""
        self._group = group
        self._state = base.fork()
        self._taken: Counter[str] = Counter()
        self._claims: dict[str, Demand] = {}

    def run(self, request: GangRequest, within: Mask | None = None, preempt: bool = False) -> "GangTrial":
        tasks, failed = Counter(request.tasks), set[object]()
        # Tasks that have a minimum go first, so that the others cannot take their room.
        for pod in _needed_first(request):
            if len(self.placements) + tasks.total() >= request.count and not tasks[task_of(pod)]:
                if not tasks.total():
                    break
                continue
            if (alike := equivalence_key(self._state.catalog, pod)) in failed:
                continue
            placement = self._place(pod, request.allowance, within, preempt)
            if placement.node:
                self.placements.append(placement)
                tasks -= Counter([task_of(pod)])
                failed.clear()
            else:
                self.failure = self.failure or placement
                failed.add(alike)
        self.succeeded = len(self.placements) >= request.count and not tasks.total()
        return self

    @property
    def victims(self) -> list[Pod]:
        return [victim for placement in self.placements for victim in placement.victims]

    def _place(
        self, pod: Pod, allowance: QueueAllowance | None, within: Mask | None, preempt: bool
    ) -> Placement:
        wanted = self._taken + demand_of([pod]) if allowance else self._taken
        limits = allowance.devices if allowance else ()
        claims = self._claims | volcano_demand(self._state.catalog, [pod]) if limits else self._claims
        objections = (
            [allowance.objection(wanted), *(each.objection(claims) for each in limits)] if allowance else []
        )
        if objection := next(filter(None, objections), ""):
            return Placement(
                pod, message=objection, rejected_by=frozenset([QueueAllowance.plugin]), cause=OVER_SHARE
            )
        placement = self._group.place(self._state, pod, within=within, preempt=preempt)
        if placement.node:
            self._taken, self._claims = wanted, claims
        return placement


def _needed_first(request: GangRequest) -> list[Pod]:
    tasks, first, rest = Counter(request.tasks), list[Pod](), list[Pod]()
    for pod in request.pods:
        (first if tasks[task_of(pod)] > 0 else rest).append(pod)
        tasks[task_of(pod)] -= 1
    return first + rest
