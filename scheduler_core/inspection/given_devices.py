"""The devices that a pod's claims were given."""

from typing import Annotated

from msgspec import Meta, Struct

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.device_pools import devices_in
from scheduler_core.objects.devices import Device, DeviceId, ResourceClaim, ResourceSlice
from scheduler_core.objects.pod import Pod

_MODEL_ATTRIBUTES = ("productName", "model", "modelName", "product", "acceleratorType")
"""Kubernetes has no standard attribute for it. These are what drivers use, best first."""


class GivenDevice(Struct):
    """A device that was allocated to a request of a claim."""

    claim: Annotated[str, Meta(description="namespace/name")]
    request: Annotated[str, Meta(description="With `firstAvailable` it is request/alternative.")]
    driver: str
    pool: str
    device: str
    model: Annotated[str, Meta(description="Empty if its driver does not say, or no longer offers it.")] = ""
    admin_access: Annotated[bool, Meta(description="It is only watched, and stays free for others.")] = False
    consumed: Annotated[
        dict[str, str], Meta(description="Its share of the device's capacities, if any.")
    ] = {}

    @property
    def id(self) -> DeviceId:
        return DeviceId(self.driver, self.pool, self.device)

    @property
    def note(self) -> str:
        """Such as "NVIDIA A100, memory=10Gi"."""
        shares = (f"{name}={amount}" for name, amount in self.consumed.items())
        return ", ".join(filter(None, (self.model, *shares, "admin access" * self.admin_access)))

    @property
    def origin(self) -> tuple[str, ...]:
        """Devices that are equal in this can be listed together."""
        return self.request, self.driver, self.pool, self.note

    def __str__(self) -> str:
        return f"{self.id} ({self.note})" if self.note else str(self.id)


def given_devices(catalog: Catalog, pod: Pod) -> list[GivenDevice]:
    """Claim by claim, in the pod's order."""
    return [each for claim in claims_of(catalog, pod) for each in devices_of(catalog, claim)]


def devices_of(catalog: Catalog, claim: ResourceClaim) -> list[GivenDevice]:
    models = _models(catalog) if claim.devices else {}
    return [
        GivenDevice(
            claim.key,
            each.request,
            *each.id,
            models.get(each.id, ""),
            each.admin_access,
            dict(each.consumed_capacity),
        )
        for each in claim.devices
    ]


def model_of(driver: str, device: Device) -> str:
    """Such as "NVIDIA H100 80GB HBM3". A partition has its profile too: "NVIDIA A100 1g.5gb"."""

    def text(name: str) -> str:
        found = device.attributes.get(name) or device.attributes.get(f"{driver}/{name}")
        return (found and found.string) or ""

    product = next(filter(None, map(text, _MODEL_ATTRIBUTES)), "")
    return f"{product} {text('profile')}".strip()


def _models(catalog: Catalog) -> dict[DeviceId, str]:
    def build() -> dict[DeviceId, str]:
        slices = sorted(catalog.all(ResourceSlice), key=lambda each: each.spec.pool.generation)
        return {name: model_of(name.driver, device) for name, device in devices_in(slices)}

    return catalog.derived("device models", (ResourceSlice,), build)
