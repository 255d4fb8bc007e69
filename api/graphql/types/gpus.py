"""GPUs, device by device. Amounts are in GPUs: 0.5 is half of one."""

from __future__ import annotations

from operator import attrgetter

import strawberry

from api.filters import GpuNodeFilterSet
from api.graphql.paging import Page, SortOrder, paged_field
from api.graphql.scalars import Long
from api.graphql.types import refs
from api.graphql.types.base import SubjectType, related
from scheduler_core.inspection.gpus import GpuDevice, GpuHolder, GpuUsage, NodeGpus

_UNUSABLE = "Free, but likely to be left so by the cluster's typical requests."


@strawberry.type(name="GpuHolder")
class GpuHolderType(SubjectType[GpuHolder]):
    share: float
    recorded: bool = strawberry.field(
        description="False for a pod that came with its node: its device is a guess."
    )
    pod = related(refs.PodType)


@strawberry.type(name="GpuDevice")
class GpuDeviceType(SubjectType[GpuDevice]):
    index: int
    allocated: float
    holders = related(list[GpuHolderType])


@strawberry.type(name="NodeGpus")
class NodeGpusType(SubjectType[NodeGpus]):
    order = SortOrder("GPU nodes", attrgetter("node"))
    model: str
    memory_mib: Long | None = strawberry.field(description="Of each device.")
    allocated: float
    unusable: float = strawberry.field(description=_UNUSABLE)
    node = related(refs.NodeType)
    devices = related(list[GpuDeviceType])


@strawberry.type(name="Gpus", description="Amounts are in GPUs: 0.5 is half of one device.")
class GpusType(SubjectType[GpuUsage]):
    capacity: int
    allocated: float
    unusable: float = strawberry.field(description=_UNUSABLE)
    fragmentation: float = strawberry.field(description="The unusable part of what is free, from 0 to 1.")

    @paged_field
    def nodes(self, model: str | None = None) -> Page[NodeGpusType]:
        keep = GpuNodeFilterSet.test(self.cluster, model=model)
        return NodeGpusType.page(self.cluster, self.subject.nodes, keep)
