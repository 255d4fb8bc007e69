"""GPUs, device by device. Amounts are in GPUs: 0.5 is half of one."""

from __future__ import annotations

from operator import attrgetter

import strawberry

from api.filters import GpuNodeFilterSet
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder
from api.graphql.scalars import Long, as_is
from api.graphql.types import placed, refs, vertices
from api.graphql.types.base import SubjectType
from scheduler_core.inspection.gpus import GpuDevice, GpuHolder, GpuUsage, NodeGpus

_UNUSABLE = "Free, but likely to be left so by the cluster's typical requests."


@strawberry.type(name="GpuHolder")
class GpuHolderType(SubjectType[GpuHolder]):
    share: float
    recorded: bool = strawberry.field(
        description="False for a pod that came with its node: its device is a guess."
    )

    @strawberry.field
    def pod(self) -> refs.PodType:
        return placed.known_pod(self.cluster, self.subject.pod)


@strawberry.type(name="GpuDevice")
class GpuDeviceType(SubjectType[GpuDevice]):
    index: int
    allocated: float

    @strawberry.field
    def holders(self) -> list[GpuHolderType]:
        return [GpuHolderType.of(self.cluster, each) for each in self.subject.holders]


@strawberry.type(name="NodeGpus")
class NodeGpusType(SubjectType[NodeGpus]):
    order = SortOrder("GPU nodes", attrgetter("node"))
    model: str
    memory_mib: Long | None = strawberry.field(description="Of each device.")
    allocated: float
    unusable: float = strawberry.field(description=_UNUSABLE)

    @strawberry.field
    def node(self) -> refs.NodeType:
        found: refs.NodeType = as_is(vertices.node(self.cluster, self.subject.node))
        return found

    @strawberry.field
    def devices(self) -> list[GpuDeviceType]:
        return [GpuDeviceType.of(self.cluster, each) for each in self.subject.devices]


@strawberry.type(name="Gpus", description="Amounts are in GPUs: 0.5 is half of one device.")
class GpusType(SubjectType[GpuUsage]):
    capacity: int
    allocated: float
    unusable: float = strawberry.field(description=_UNUSABLE)
    fragmentation: float = strawberry.field(description="The unusable part of what is free, from 0 to 1.")

    @strawberry.field
    def nodes(
        self, model: str | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[NodeGpusType]:
        keep = GpuNodeFilterSet.test(self.cluster, model=model)
        return NodeGpusType.page(self.cluster, self.subject.nodes, first, after, keep)
