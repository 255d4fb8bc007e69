"""Pods, and the workloads and priority classes that they belong to."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

import strawberry
from strawberry.scalars import JSON

from api.graphql.filters import PodFilter
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import Long, as_is
from api.graphql.survey import Survey, ownership
from api.graphql.survey.progress import RECENT
from api.graphql.survey.spreads import stated_constraints
from api.graphql.types import batch, history, network, refs, spreading, vertices
from scheduler_core.objects import pod as objects
from scheduler_core.objects import policy
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.requests import pod_requests
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.store.models import PodState

_PODS = SortOrder("pods", attrgetter("key"))


@strawberry.type(name="Amount", description="In millicores of cpu, and whole units of the rest.")
class AmountType:
    resource: str
    amount: Long


@strawberry.type(name="Pod")
class PodType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[objects.Pod]
    key: str = strawberry.field(description="namespace/name")
    namespace: str
    name: str
    priority: int
    terminating: bool

    @strawberry.field
    def state(self) -> PodState:
        return self.cluster.progress.status(self.subject)[0]

    @strawberry.field(description="Why it is not bound.")
    def message(self) -> str:
        return self.cluster.progress.status(self.subject)[1]

    @strawberry.field
    def labels(self) -> JSON:
        return JSON(self.subject.metadata.labels)

    @strawberry.field
    def requests(self) -> list[AmountType]:
        amounts = pod_requests(self.subject.spec, self.subject.status)
        return [AmountType(resource=name, amount=Long(amount)) for name, amount in sorted(amounts.items())]

    @strawberry.field
    def manifest(self) -> JSON:
        return JSON(to_manifest(self.subject))

    @strawberry.field
    def node(self) -> refs.NodeType | None:
        return vertices.node(self.cluster, self.subject.spec.node_name)

    @strawberry.field(description="Where it has preempted, and waits for the victims to leave.")
    def nominated_node(self) -> refs.NodeType | None:
        return vertices.node(self.cluster, self.subject.status.nominated_node_name)

    @strawberry.field(
        description="Its Deployment rather than its ReplicaSet. Null if the cluster has neither."
    )
    def workload(self) -> WorkloadType | None:
        found = ownership.workload_of(self.cluster.state.catalog, self.subject)
        return workload(self.cluster, found) if found else None

    @strawberry.field
    def priority_class(self) -> PriorityClassType | None:
        found = self.cluster.state.get(policy.PriorityClass, self.subject.spec.priority_class_name)
        return priority_class(self.cluster, found) if found else None

    @strawberry.field
    def gang(self) -> refs.GangType | None:
        found = self.cluster.gang_by_pod.get(self.key)
        return batch.gang(self.cluster, found) if found else None

    @strawberry.field
    def queue_entry(self) -> refs.QueueEntryType | None:
        row = self.cluster.progress.queue.get(self.key)
        return history.queue_entry(self.cluster, row) if row else None

    @strawberry.field(description=f"Those in which it is preemptor or victim, {RECENT}")
    def preemptions(self, first: First = PAGE_SIZE, after: After = None) -> Page[refs.PreemptionType]:
        return history.recent(self.cluster, "pod", self.key, first, after)

    @strawberry.field(description="The bandwidth that it holds to each peer.")
    def holds(self, first: First = PAGE_SIZE, after: After = None) -> Page[refs.HoldType]:
        return network.holds(self.cluster, self.cluster.holds_by_pod.get(self.key, []), first, after)

    @strawberry.field
    def spread_constraints(self) -> list[refs.SpreadConstraintType]:
        return [
            spreading.constraint(self.cluster, each) for each in stated_constraints([PodInfo(self.subject)])
        ]


@strawberry.type(name="Workload", description="An object whose controller makes pods.")
class WorkloadType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[KubeObject]
    kind: str = strawberry.field(
        description="With its API group if it is not built in: Job.batch.volcano.sh."
    )
    namespace: str
    name: str
    replicas: int | None = strawberry.field(description="Null for a kind that has none.")

    @strawberry.field
    def labels(self) -> JSON:
        return JSON(self.subject.metadata.labels)

    @strawberry.field
    def manifest(self) -> JSON:
        return JSON(to_manifest(self.subject))

    @strawberry.field
    def pods(
        self, filter: PodFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[PodType]:
        return pods(
            self.cluster, ownership.pods_of(self.cluster.state.catalog, self.subject), filter, first, after
        )

    @strawberry.field(description="Those that its pods state.")
    def spread_constraints(self) -> list[refs.SpreadConstraintType]:
        own = ownership.pods_of(self.cluster.state.catalog, self.subject)
        stating = (
            PodInfo(each) for each in own if each.spec.topology_spread_constraints and not each.finished
        )
        return [spreading.constraint(self.cluster, each) for each in stated_constraints(stating)]


@strawberry.type(name="PriorityClass")
class PriorityClassType:
    cluster: strawberry.Private[Survey]
    name: str
    value: int
    global_default: bool
    preemption_policy: str

    @strawberry.field
    def pods(
        self, filter: PodFilter | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[PodType]:
        return pods(self.cluster, self.cluster.pods_by_class.get(self.name, []), filter, first, after)


def pod(cluster: Survey, subject: objects.Pod) -> PodType:
    return PodType(
        cluster=cluster,
        subject=subject,
        key=subject.key,
        namespace=subject.namespace,
        name=subject.name,
        priority=subject.priority,
        terminating=subject.terminating,
    )


def pod_at(cluster: Survey, key: str) -> PodType | None:
    found = cluster.state.get(objects.Pod, key)
    return pod(cluster, found) if found else None


def pods(
    cluster: Survey, subjects: Sequence[objects.Pod], filter: PodFilter | None, first: int, after: str | None
) -> Page[PodType]:
    keep = filter.test(cluster) if filter else None
    return page(subjects, _PODS, lambda each: pod(cluster, each), first, after, keep)


def workload(cluster: Survey, subject: KubeObject) -> WorkloadType:
    return WorkloadType(
        cluster=cluster,
        subject=subject,
        kind=subject.kind_id,
        namespace=subject.namespace,
        name=subject.name,
        replicas=getattr(as_is(subject).spec, "replicas", None),
    )


def priority_class(cluster: Survey, subject: policy.PriorityClass) -> PriorityClassType:
    return PriorityClassType(
        cluster=cluster,
        name=subject.name,
        value=subject.value,
        global_default=subject.global_default,
        preemption_policy=subject.preemption_policy,
    )
