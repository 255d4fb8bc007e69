"""Types by reference, for fields of one module that return another's. Strawberry looks them up late."""

from typing import TYPE_CHECKING

from strawberry import LazyType

if TYPE_CHECKING:
    from api.graphql.types.batch import GangType as GangType
    from api.graphql.types.devices import ClaimType as ClaimType
    from api.graphql.types.devices import DeviceType as DeviceType
    from api.graphql.types.devices import PodClaimType as PodClaimType
    from api.graphql.types.gpus import NodeGpusType as NodeGpusType
    from api.graphql.types.history import PreemptionType as PreemptionType
    from api.graphql.types.history import QueueEntryType as QueueEntryType
    from api.graphql.types.network import CutType as CutType
    from api.graphql.types.network import HoldType as HoldType
    from api.graphql.types.network import LinkType as LinkType
    from api.graphql.types.placed import PodType as PodType
    from api.graphql.types.vertices import DomainType as DomainType
    from api.graphql.types.vertices import NodeType as NodeType
    from api.graphql.types.vertices import VertexType as VertexType
else:
    GangType = LazyType("GangType", "api.graphql.types.batch")
    ClaimType = LazyType("ClaimType", "api.graphql.types.devices")
    DeviceType = LazyType("DeviceType", "api.graphql.types.devices")
    PodClaimType = LazyType("PodClaimType", "api.graphql.types.devices")
    NodeGpusType = LazyType("NodeGpusType", "api.graphql.types.gpus")
    PreemptionType = LazyType("PreemptionType", "api.graphql.types.history")
    QueueEntryType = LazyType("QueueEntryType", "api.graphql.types.history")
    CutType = LazyType("CutType", "api.graphql.types.network")
    HoldType = LazyType("HoldType", "api.graphql.types.network")
    LinkType = LazyType("LinkType", "api.graphql.types.network")
    PodType = LazyType("PodType", "api.graphql.types.placed")
    DomainType = LazyType("DomainType", "api.graphql.types.vertices")
    NodeType = LazyType("NodeType", "api.graphql.types.vertices")
    VertexType = LazyType("VertexType", "api.graphql.types.vertices")
