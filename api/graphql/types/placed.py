"""Pods, the workloads and priority classes that they belong to, and their spread constraints."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple, Self

import strawberry
from strawberry.scalars import JSON

from api.graphql.filters import PodFilter
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import Long
from api.graphql.types import batch, devices, history, network, refs
from api.graphql.types.base import SubjectType, related
from api.inspection import RECENT, StoredCluster
from scheduler_core.inspection.claims import pod_claims
from scheduler_core.inspection.given_devices import given_devices
from scheduler_core.inspection.spread import Distribution, StatedConstraint, distinct_constraints
from scheduler_core.inspection.workloads import WorkloadEntry
from scheduler_core.objects import pod as objects
from scheduler_core.objects import policy
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.requests import pod_requests
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.store.models import PodState


@strawberry.type(name="Amount", description="In millicores of cpu, and whole units of the rest.")
class AmountType:
    resource: str
    amount: Long


@strawberry.type(name="Pod")
class PodType(SubjectType[objects.Pod]):
    order = SortOrder("pods", attrgetter("key"))
    paths = {"labels": "metadata.labels"}
    key: str = strawberry.field(description="namespace/name")
    namespace: str
    name: str
    priority: int
    terminating: bool
    labels: JSON

    @classmethod
    def find(cls, cluster: StoredCluster, key: str, /) -> Self | None:
        return super().find(cluster, cluster.state.get(objects.Pod, key))

    @strawberry.field
    def state(self) -> PodState:
        return self.cluster.status(self.subject)[0]

    @strawberry.field(description="Why it is not bound.")
    def message(self) -> str:
        return self.cluster.status(self.subject)[1]

    @strawberry.field(description="Why it is pending, as a code such as Insufficient:cpu. Otherwise empty.")
    def cause(self) -> str:
        return self.cluster.cause(self.subject)

    @strawberry.field
    def requests(self) -> list[AmountType]:
        amounts = pod_requests(self.subject.spec, self.subject.status)
        return [AmountType(resource=name, amount=Long(amount)) for name, amount in sorted(amounts.items())]

    @strawberry.field
    def manifest(self) -> JSON:
        return JSON(to_manifest(self.subject))

    node = related(refs.NodeType | None, "spec.node_name")
    nominated_node = related(
        refs.NodeType | None,
        "status.nominated_node_name",
        "Where it has preempted, and waits for the victims to leave.",
    )

    @strawberry.field(description="Its Deployment rather than its ReplicaSet. Null if nothing controls it.")
    def workload(self) -> WorkloadType | None:
        return workload(self.cluster, self.subject)

    @strawberry.field
    def priority_class(self) -> PriorityClassType | None:
        found = self.cluster.state.get(policy.PriorityClass, self.subject.spec.priority_class_name)
        return PriorityClassType.find(self.cluster, found)

    @strawberry.field
    def resource_claims(self) -> list[refs.PodClaimType]:
        found = pod_claims(self.cluster.state.catalog, self.subject)
        return [devices.PodClaimType.of(self.cluster, each) for each in found]

    @paged_field(description="Those that its claims have.")
    def devices(self) -> Page[refs.DeviceType]:
        index, given = self.cluster.devices.by_id, given_devices(self.cluster.state.catalog, self.subject)
        found = [index[name] for name in {str(each.id) for each in given} if name in index]
        return devices.DeviceType.page(self.cluster, sorted(found, key=devices.DeviceType.order.key))

    @strawberry.field
    def gang(self) -> refs.GangType | None:
        return batch.GangType.find(self.cluster, self.cluster.gang_by_pod.get(self.key))

    @strawberry.field
    def queue_entry(self) -> refs.QueueEntryType | None:
        return history.QueueEntryType.find(self.cluster, self.cluster.queue.get(self.key))

    @paged_field(description=f"Those in which it is preemptor or victim, {RECENT}")
    def preemptions(self) -> Page[refs.PreemptionType]:
        return history.recent(self.cluster, "pod", self.key)

    @paged_field(description="The bandwidth that it holds to each peer.")
    def holds(self) -> Page[refs.HoldType]:
        return network.HoldType.page(self.cluster, self.cluster.holds_by_pod.get(self.key, []))

    @strawberry.field
    def spread_constraints(self) -> list[SpreadConstraintType]:
        return _constraints(self.cluster, [self.subject])


@strawberry.type(name="Workload", description="An object whose controller makes pods.")
class WorkloadType(SubjectType[WorkloadEntry]):
    order = SortOrder("workloads", attrgetter("key", "kind"), tuple[str, str])
    kind: str = strawberry.field(
        description="With its API group if it is not built in: Job.batch.volcano.sh."
    )
    namespace: str
    name: str
    labels: JSON

    @strawberry.field(description="False if it is only named as an owner. Its labels and manifest are empty.")
    def known(self) -> bool:
        return self.subject.stored is not None

    @strawberry.field(description="Null for a kind that has none, or if it is not known.")
    def replicas(self) -> int | None:
        return self.subject.replicas

    @strawberry.field
    def manifest(self) -> JSON:
        return JSON(to_manifest(self.subject.stored) if self.subject.stored else {})

    @paged_field
    def pods(self, filter: PodFilter | None = None) -> Page[PodType]:
        pods = self.cluster.workloads.pods_of(self.subject.ref)
        return PodType.page(self.cluster, pods, filter)

    @strawberry.field(description="Those that its pods state.")
    def spread_constraints(self) -> list[SpreadConstraintType]:
        pods = self.cluster.workloads.pods_of(self.subject.ref)
        return _constraints(self.cluster, (each for each in pods if not each.finished))


@strawberry.type(name="PriorityClass")
class PriorityClassType(SubjectType[policy.PriorityClass]):
    order = SortOrder("priority classes", attrgetter("name"))
    name: str
    value: int
    global_default: bool
    preemption_policy: str

    @paged_field
    def pods(self, filter: PodFilter | None = None) -> Page[PodType]:
        return PodType.page(self.cluster, self.cluster.pods_by_class.get(self.name, []), filter)


class DomainCount(NamedTuple):
    domain: str
    value: str
    pods: int


@strawberry.type(name="SpreadCount")
class SpreadCountType(SubjectType[DomainCount]):
    order = SortOrder("spread counts", attrgetter("value"))
    paths = {"count": "pods"}
    value: str
    count: int = strawberry.field(description="The matching pods on its eligible nodes.")
    domain = related(refs.DomainType)


@strawberry.type(
    name="SpreadConstraint",
    description="A topology spread constraint that pods state, counted as the scheduler counts it.",
)
class SpreadConstraintType(SubjectType[StatedConstraint]):
    order = SortOrder("spread constraints", attrgetter("sort_key"), tuple[str, ...])
    paths = {
        "namespace": "holder.identity.namespace",
        "selector": "rule.selector",
        **{name: f"rule.constraint.{name}" for name in ("topology_key", "when_unsatisfiable", "max_skew")},
    }
    namespace: str
    selector: str
    topology_key: str
    when_unsatisfiable: str
    max_skew: int

    @cached_property
    def distribution(self) -> Distribution:
        return self.subject.distribution(self.cluster.state)

    @strawberry.field(description="The fullest domain less the emptiest, or less 0 below minDomains.")
    def skew(self) -> int:
        return self.distribution.skew

    @strawberry.field(description="Whether `skew` is above `maxSkew`.")
    def exceeded(self) -> bool:
        return self.distribution.exceeded

    @strawberry.field(
        description="Empty, or why it cannot spread the pods at all, and what that means for them."
    )
    def problem(self) -> str:
        return self.distribution.problem

    @paged_field(description="For each eligible domain.")
    def counts(self) -> Page[SpreadCountType]:
        counts = sorted(self.distribution.counts().items())
        found = [DomainCount(f"{self.topology_key}={value}", value, pods) for value, pods in counts]
        return SpreadCountType.page(self.cluster, found)

    @strawberry.field(description="Of a pod that states it.")
    def workload(self) -> WorkloadType | None:
        return workload(self.cluster, self.subject.holder.pod)


def workload(cluster: StoredCluster, pod: objects.Pod) -> WorkloadType | None:
    found = workload_of(cluster.state.catalog, pod)
    return WorkloadType.of(cluster, cluster.workloads.info(found)) if found else None


def _constraints(cluster: StoredCluster, pods: Iterable[objects.Pod]) -> list[SpreadConstraintType]:
    stating = (PodInfo(each) for each in pods if each.spec.topology_spread_constraints)
    return [SpreadConstraintType.of(cluster, each) for each in distinct_constraints(stating)]
