"""The pods of each gang and queued job, and what they hold. Empty in a cluster that has neither."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rpds import HashTrieMap

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.membership import (
    JobId,
    JobTerms,
    admission_of,
    is_protected,
    job_of,
    local_queue_of,
    task_of,
    terms_of,
    uses_volcano,
)
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.state.pod_info import NON_ZERO, PODS, PodInfo

Demand = Counter[str]
"""Amounts by resource, with the number of pods under "pods"."""


_REUSABLE = ("coscheduling", "workload", "upstream")


def demand_of(pods: Iterable[Pod]) -> Demand:
    total: Demand = Counter()
    for pod in pods:
        total.update(PodInfo(pod).shape.usage)
    for name in NON_ZERO.values():
        total.pop(name, None)
    return +total


class QuotaCharge(NamedTuple):
    """The queue, resource and flavor that a pod's request is counted under."""

    local_queue: str
    resource: str
    flavor: str | tuple[tuple[str, str], ...]
    """For a pod that Kueue itself admitted, its nodeSelector, from which the flavor follows."""


def holds_quota(pod: Pod) -> bool:
    return bool(local_queue_of(pod) and is_active(pod) and (pod.spec.node_name or admission_of(pod)))


def charges_of(pod: Pod, demand: Demand | None = None) -> Counter[QuotaCharge]:
    """`demand` is for a pod that is charged for more than its requests."""
    if not holds_quota(pod):
        return Counter()
    queue, admission = local_queue_of(pod), admission_of(pod)
    flavors, selector = admission.flavors if admission else {}, tuple(sorted(pod.spec.node_selector.items()))
    return Counter(
        {
            QuotaCharge(f"{pod.namespace}/{queue}", resource, flavors.get(resource, selector)): amount
            for resource, amount in (demand or demand_of([pod])).items()
        }
    )


@dataclass(eq=False)
class JobPods:
    """One job's pods. Never changed in place."""

    job: JobId
    by_key: "HashTrieMap[str, Pod]"
    held: Demand
    """By its active pods that have a node, or are nominated to one."""
    wanted: Demand
    """By its other active pods."""
    started: Counter[str]
    """How many have a node or have succeeded, by Volcano's task."""

    def changed(self, pod: Pod, sign: int) -> "JobPods":
        pods = self.by_key.insert(pod.key, pod) if sign > 0 else self.by_key.discard(pod.key)
        held, wanted = self.held, self.wanted
        if is_active(pod):
            demand = demand_of([pod])
            if pod.spec.node_name or pod.status.nominated_node_name:
                held = held + demand if sign > 0 else held - demand
            else:
                wanted = wanted + demand if sign > 0 else wanted - demand
        started = self.started.copy()
        has_started = pod.status.phase == "Succeeded" or (bool(pod.spec.node_name) and is_active(pod))
        started[task_of(pod)] += sign * has_started
        return JobPods(self.job, pods, held, wanted, started)

    @cached_property
    def done(self) -> int:
        """How many count toward the minimum. Where a group outlives its Jobs, earlier Jobs' pods do not."""
        started = self.started.total()
        running = self.held[PODS] + self.wanted[PODS]
        if self.job.dialect not in _REUSABLE or running in (0, len(self.by_key)):
            return started
        owners = {pod.metadata.controller for pod in self.active}
        return started - sum(
            pod.status.phase == "Succeeded" and pod.metadata.controller not in owners for pod in self.pods
        )

    @cached_property
    def pods(self) -> list[Pod]:
        """All its pods in name order, with pod-9 before pod-10."""
        return sorted(self.by_key.values(), key=lambda pod: (len(pod.name), pod.name))

    @cached_property
    def active(self) -> list[Pod]:
        return [pod for pod in self.pods if is_active(pod)]

    @cached_property
    def placed(self) -> list[Pod]:
        return [pod for pod in self.active if pod.spec.node_name]

    @cached_property
    def pending(self) -> list[Pod]:
        return [pod for pod in self.active if not pod.spec.node_name]

    def terms(self, catalog: Catalog) -> JobTerms:
        return terms_of(catalog, self.job, (self.active or self.pods)[0], self.done + len(self.pending))


class JobIndex:
    """An index of each job's pods, and of the quota that they use. A shallow copy is a fork."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self._jobs: HashTrieMap[JobId, JobPods] = HashTrieMap()
        self.charged: HashTrieMap[QuotaCharge, int] = HashTrieMap()
        """What the admitted pods use of Kueue's quota."""
        for pod in pods:
            self.follow(pod, 1)

    def __bool__(self) -> bool:
        return bool(self._jobs)

    def __iter__(self) -> Iterator[JobPods]:
        """In order of name."""
        jobs = dict(self._jobs.items())
        return (jobs[job] for job in sorted(jobs))

    def get(self, job: JobId | None) -> JobPods | None:
        return self._jobs.get(job) if job else None

    def follow(self, pod: Pod, sign: int) -> None:
        job = job_of(pod)
        if job is None:
            return
        members = (
            self._jobs.get(job) or JobPods(job, HashTrieMap(), Counter(), Counter(), Counter())
        ).changed(pod, sign)
        self._jobs = self._jobs.insert(job, members) if members.by_key else self._jobs.discard(job)
        for charge, amount in charges_of(pod).items():
            total = self.charged.get(charge, 0) + sign * amount
            self.charged = self.charged.insert(charge, total) if total else self.charged.discard(charge)

    def shields(self, catalog: Catalog, preemptor: Pod, victim: Pod) -> bool:
        """Whether Volcano forbids this preemption. It needs the same queue, and a job of lower priority."""
        if is_protected(victim):
            return True
        ours, theirs = self.get(job_of(preemptor)), self.get(job_of(victim))
        if not (ours and theirs and uses_volcano(victim) and is_active(victim)):
            return False
        mine, other = ours.terms(catalog), theirs.terms(catalog)
        return mine.volcano_queue != other.volcano_queue or mine.priority <= other.priority

    def taken_with(self, catalog: Catalog, victims: Iterable[Pod]) -> list[Pod]:
        """The other placed pods of each gang that would fall below its minimum without the victims."""
        losses: dict[JobId, set[str]] = {}
        for pod in victims:
            if (job := job_of(pod)) and is_active(pod):
                losses.setdefault(job, set()).add(pod.key)
        return [
            pod
            for job, keys in losses.items()
            if (members := self._jobs[job]).done - len(keys) < members.terms(catalog).minimum
            for pod in members.placed
            if pod.key not in keys
        ]
