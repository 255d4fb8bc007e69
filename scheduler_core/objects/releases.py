"""The releases of Kubernetes that Stowage follows, and the one table of what differs between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

OLDEST, DEFAULT, NEWEST = 32, 34, 36
"""Minor versions of Kubernetes 1."""


class FeatureGate(NamedTuple):
    """The minor versions in which a feature gate changed. None means not yet."""

    added: int
    on: int | None = None
    locked: int | None = None
    needs: tuple[str, ...] = ()


_DRA = ("DynamicResourceAllocation",)

GATES: Mapping[str, FeatureGate] = {
    "DynamicResourceAllocation": FeatureGate(26, on=34, locked=35),
    "DRAAdminAccess": FeatureGate(32, on=34, locked=36, needs=_DRA),
    "DRAConsumableCapacity": FeatureGate(34, on=36, needs=_DRA),
    "DRADeviceBindingConditions": FeatureGate(34, on=36, needs=(*_DRA, "DRAResourceClaimDeviceStatus")),
    "DRADeviceTaintRules": FeatureGate(35, needs=("DRADeviceTaints",)),
    "DRADeviceTaints": FeatureGate(33, on=36, needs=_DRA),
    "DRAExtendedResource": FeatureGate(34, on=36, needs=_DRA),
    "DRAPartitionableDevices": FeatureGate(33, on=36, needs=_DRA),
    "DRAPrioritizedList": FeatureGate(33, on=34, needs=_DRA),
    "DRAResourceClaimDeviceStatus": FeatureGate(32, on=33),
    "DRASchedulerFilterTimeout": FeatureGate(34, on=34, needs=_DRA),
}
"""Upstream's feature gates that bear on scheduling. A user may set them."""

CHANGES: Mapping[str, int] = {}
"""What upstream changed without a gate, by a name of ours, with the first minor version that has it."""


@dataclass(frozen=True)
class Release:
    """A version of Kubernetes with its feature gates. Equal releases give equal answers."""

    minor: int = DEFAULT
    overrides: tuple[tuple[str, bool], ...] = ()
    """The gates that a user has set, in order of name."""

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def has(self, feature: str) -> bool:
        """Whether a gate is on, or a change has been made. A name that neither table has is a KeyError."""
        return self._features[feature]

    @cached_property
    def _features(self) -> dict[str, bool]:
        chosen = dict(self.overrides)

        def is_on(name: str) -> bool:
            gate = GATES[name]
            return chosen.get(name, gate.on is not None and self.minor >= gate.on) and all(
                map(is_on, gate.needs)
            )

        return {name: is_on(name) for name in GATES} | {
            name: self.minor >= first for name, first in CHANGES.items()
        }


DEFAULT_RELEASE = Release()
