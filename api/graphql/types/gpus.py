"""GPUs, device by device. Amounts are in GPUs: 0.5 is half of one."""

from __future__ import annotations

from operator import attrgetter

import strawberry

from api.graphql.filters import all_of
from api.graphql.paging import PAGE_SIZE, After, First, Page, SortOrder, page
from api.graphql.scalars import Long, as_is, same
from api.graphql.survey import Survey
from api.graphql.types import placed, refs, vertices
from scheduler_core.inspection import gpus as usage

_NODES = SortOrder("GPU nodes", attrgetter("node"))
_UNUSABLE = "Free, but likely to be left so by the cluster's typical requests."


@strawberry.type(name="GpuHolder")
class GpuHolderType:
    pod: refs.PodType
    share: float
    recorded: bool = strawberry.field(
        description="False for a pod that came with its node: its device is a guess."
    )


@strawberry.type(name="GpuDevice")
class GpuDeviceType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[usage.Device]
    index: int
    allocated: float

    @strawberry.field
    def holders(self) -> list[GpuHolderType]:
        return [
            GpuHolderType(
                pod=as_is(placed.pod_at(self.cluster, each.pod)), share=each.share, recorded=each.recorded
            )
            for each in self.subject.holders
        ]


@strawberry.type(name="NodeGpus")
class NodeGpusType:
    cluster: strawberry.Private[Survey]
    subject: strawberry.Private[usage.NodeGpus]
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
        return [
            GpuDeviceType(cluster=self.cluster, subject=each, index=each.index, allocated=each.allocated)
            for each in self.subject.devices
        ]


@strawberry.type(name="Gpus", description="Amounts are in GPUs: 0.5 is half of one device.")
class GpusType:
    cluster: strawberry.Private[Survey]
    capacity: int
    allocated: float
    unusable: float = strawberry.field(description=_UNUSABLE)
    fragmentation: float = strawberry.field(description="The unusable part of what is free, from 0 to 1.")

    @strawberry.field
    def nodes(
        self, model: str | None = None, first: First = PAGE_SIZE, after: After = None
    ) -> Page[NodeGpusType]:
        keep = all_of((model, lambda each: each.model == model))
        return page(
            self.cluster.gpus.nodes, _NODES, lambda each: node_gpus(self.cluster, each), first, after, keep
        )


def node_gpus(cluster: Survey, subject: usage.NodeGpus) -> NodeGpusType:
    return NodeGpusType(
        cluster=cluster, subject=subject, **same(subject, "model memory_mib allocated unusable")
    )


def gpus(cluster: Survey) -> GpusType:
    return GpusType(cluster=cluster, **same(cluster.gpus, "capacity allocated unusable fragmentation"))
