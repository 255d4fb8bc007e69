"""The devices of Dynamic Resource Allocation, their classes, and the claims that are given them."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, Self

import strawberry
from strawberry.scalars import JSON

from api.graphql.filters import ClaimFilter, ClaimStateType, DeviceFilter, DeviceStateType, PodFilter
from api.graphql.paging import Page, SortOrder, page_by_position, paged_field
from api.graphql.struct_types import StructTypes
from api.graphql.types import placed, refs
from api.graphql.types.base import SubjectType, related
from api.inspection import StoredCluster
from scheduler_core.inspection.claims import ClaimSummary, PodClaim, RequestSummary
from scheduler_core.inspection.device_entries import CapacityUse, DeviceEntry, HoldingClaim
from scheduler_core.inspection.device_totals import ClassTotals, DeviceCounts, ModelTotals
from scheduler_core.inspection.given_devices import GivenDevice
from scheduler_core.objects.pod import Pod

_structs = StructTypes()
CapacityUseType: Any = _structs.of(CapacityUse)
DeviceCountsType: Any = _structs.of(DeviceCounts)
DeviceModelType: Any = _structs.declare(ModelTotals, "DeviceModel")
RequestType: Any = _structs.declare(RequestSummary, "ClaimRequest")


def _pods(cluster: StoredCluster, keys: list[str], filter: PodFilter | None) -> Page[refs.PodType]:
    """A claim may still be reserved for a pod that is gone."""
    found = (cluster.state.get(Pod, key) for key in keys)
    return placed.PodType.page(cluster, [each for each in found if each], filter)


@strawberry.type(name="DeviceHolder", description="A claim that has a device, or a share of it.")
class DeviceHolderType(SubjectType[HoldingClaim]):
    request: str
    admin_access: bool
    consumed: JSON = strawberry.field(description="Its share of the device's capacities, if any.")
    claim = related(refs.ClaimType)

    @paged_field
    def pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        return _pods(self.cluster, self.subject.pods, filter)


@strawberry.type(name="Device", description="A device that a driver offers in a ResourceSlice.")
class DeviceType(SubjectType[DeviceEntry]):
    order = SortOrder("devices", attrgetter("sort_key"), tuple[str, ...])
    id: str = strawberry.field(description="driver/pool/name")
    driver: str
    pool: str
    name: str
    reach: str = strawberry.field(description="Empty on a node. Otherwise `all nodes`, or a node selector.")
    model: str
    classes: list[str]
    attributes: JSON
    capacity: list[CapacityUseType]
    taints: list[str]
    state: DeviceStateType
    reason: str = strawberry.field(description="What, besides holders and taints, keeps it from claims.")
    node = related(refs.NodeType | None, description="Null for a device on the network.")

    @classmethod
    def find(cls, cluster: StoredCluster, name: Any, /) -> Self | None:
        return super().find(cluster, cluster.devices.by_id.get(str(name)))

    @paged_field
    def holders(self) -> Page[DeviceHolderType]:
        return page_by_position(
            "holders", [DeviceHolderType.of(self.cluster, h) for h in self.subject.holders]
        )


@strawberry.type(name="ClaimedDevice", description="A device that was allocated to a request of a claim.")
class ClaimedDeviceType(SubjectType[GivenDevice]):
    paths = {"name": "device"}
    request: str
    driver: str
    pool: str
    name: str
    model: str
    admin_access: bool
    consumed: JSON = strawberry.field(description="Its share of the device's capacities, if any.")
    device = related(DeviceType | None, "id", "Null if its driver no longer offers it.")


@strawberry.type(name="ResourceClaim")
class ClaimType(SubjectType[ClaimSummary]):
    order = SortOrder("claims", attrgetter("key"))
    key: str = strawberry.field(description="namespace/name")
    namespace: str
    name: str
    state: ClaimStateType
    terminating: bool
    requests: list[RequestType]
    constraints: list[str]
    devices = related(list[ClaimedDeviceType])

    @classmethod
    def find(cls, cluster: StoredCluster, key: str, /) -> Self | None:
        return super().find(cluster, cluster.claims.get(key))

    @paged_field(description="Those that it is reserved for.")
    def pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        return _pods(self.cluster, self.subject.pods, filter)

    @paged_field(description="The pending pods that name it.")
    def waiting_pods(self, filter: PodFilter | None = None) -> Page[refs.PodType]:
        return _pods(self.cluster, self.subject.waiting_pods, filter)


@strawberry.type(name="PodClaim", description="An entry of a pod's `resourceClaims`.")
class PodClaimType(SubjectType[PodClaim]):
    name: str = strawberry.field(description="Empty for the claim of its extended resources.")
    template: str
    absence: str = strawberry.field(description="Why `claim` is null.")

    @strawberry.field
    def claim(self) -> ClaimType | None:
        return ClaimType.of(self.cluster, claim) if (claim := self.subject.claim) else None


@strawberry.type(name="DeviceClass")
class DeviceClassType(SubjectType[ClassTotals]):
    order = SortOrder("device classes", attrgetter("name"))
    name: str
    selectors: list[str]
    extended_resource: str
    counts: DeviceCountsType
    waiting_claims: int
    problem: str = strawberry.field(description="Empty, or how one of its selectors fails.")

    @paged_field
    def devices(self, filter: DeviceFilter | None = None) -> Page[DeviceType]:
        return DeviceType.page(self.cluster, self.cluster.devices.by_class.get(self.name, []), filter)

    @paged_field(description="Those with a request for it.")
    def claims(self, filter: ClaimFilter | None = None) -> Page[ClaimType]:
        asking = [each for each in self.cluster.claims.values() if self.name in each.classes]
        return ClaimType.page(self.cluster, asking, filter)
