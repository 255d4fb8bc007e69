"""One device as people want to see it, with its state and its holders."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from scheduler_core.objects.grouping import natural_key
from scheduler_core.objects.quantity import milli

DeviceState = Literal["allocated", "shared", "blocked", "tainted", "unavailable", "free"]
DEVICE_STATES: tuple[DeviceState, ...] = get_args(DeviceState)
DEVICE_STATE_HELP = (
    "allocated: one claim has all of it. shared: claims have shares of it. blocked: other partitions have "
    "taken what it needs. tainted: only a claim that tolerates its taints can have it. unavailable: the "
    "scheduler does not give it out, for example because its pool is incomplete."
)


class CapacityUse(Struct):
    """One capacity of a device. Amounts are Kubernetes quantities."""

    name: str
    total: str
    consumed: Annotated[str, Meta(description="All of it, if one claim has the whole device.")]

    @property
    def share(self) -> float:
        return milli(self.consumed) / whole if (whole := milli(self.total)) > 0 else 0


class HoldingClaim(Struct):
    """A claim that has a device, or a share of it."""

    claim: Annotated[str, Meta(description="namespace/name")]
    request: str
    pods: Annotated[list[str], Meta(description="Those that the claim is reserved for.")]
    admin_access: Annotated[bool, Meta(description="It only watches the device, which stays free.")]
    consumed: Annotated[dict[str, str], Meta(description="Its share of the device's capacities, if any.")]


class DeviceEntry(Struct):
    """A device that a driver offers in a ResourceSlice."""

    id: Annotated[str, Meta(description="driver/pool/name")]
    driver: str
    pool: str
    name: str
    node: Annotated[str | None, Meta(description="Null for a device on the network.")]
    reach: Annotated[str, Meta(description="Empty on a node. Otherwise `all nodes`, or a node selector.")]
    model: Annotated[str, Meta(description="Empty if its driver does not say.")]
    classes: list[str]
    attributes: dict[str, str | int | bool]
    capacity: list[CapacityUse]
    taints: Annotated[list[str], Meta(description="Each as key=value:effect.")]
    state: Annotated[DeviceState, Meta(description=DEVICE_STATE_HELP)]
    reason: Annotated[str, Meta(description="What, besides holders and taints, keeps it from claims.")]
    holders: list[HoldingClaim]

    @property
    def sort_key(self) -> tuple[str, ...]:
        return self.driver, self.pool, natural_key(self.name), self.name

    @property
    def in_use(self) -> bool:
        return self.state in ("allocated", "shared")

    @property
    def claims(self) -> list[str]:
        return [each.claim for each in self.holders]

    @property
    def pods(self) -> list[str]:
        return [pod for each in self.holders for pod in each.pods]

    @property
    def namespaces(self) -> list[str]:
        return [each.claim.partition("/")[0] for each in self.holders]

    @property
    def attribute_texts(self) -> list[tuple[str, str]]:
        """As a manifest writes them."""
        values = self.attributes.items()
        return [(name, str(each).lower() if isinstance(each, bool) else str(each)) for name, each in values]
