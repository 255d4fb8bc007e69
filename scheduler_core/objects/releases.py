"""The releases of Kubernetes that Stowage follows, and the one table of what differs between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

OLDEST, DEFAULT, NEWEST = 32, 34, 36
"""Minor versions of Kubernetes 1."""


GateScope = Literal["all", "claims", "groups", "volumes", "stateful-sets"]


class FeatureGate(NamedTuple):
    """The minor versions in which a feature gate changed. None means not yet."""

    added: int
    on: int | None = None
    locked: int | None = None
    removed: int | None = None
    """From then on it cannot be named, and it stays as it was by default."""
    needs: tuple[str, ...] = ()
    unmodelled: GateScope | None = None
    """Stowage models only its default. Set the other way, it leaves these pods in doubt."""

    def default(self, minor: int) -> bool:
        return self.on is not None and minor >= self.on

    def can_be_set(self, minor: int) -> bool:
        return self.added <= minor < (self.locked or self.removed or minor + 1)


_DRA = ("DynamicResourceAllocation",)
_WORKLOAD = ("GenericWorkload",)

GATES: Mapping[str, FeatureGate] = {
    "ContainerRestartRules": FeatureGate(34, on=35),
    "CSIMigrationPortworx": FeatureGate(23, on=31, locked=33, removed=36, unmodelled="volumes"),
    "DRAAdminAccess": FeatureGate(32, on=34, locked=36, needs=_DRA),
    "DRAConsumableCapacity": FeatureGate(34, on=36, needs=_DRA),
    "DRADeviceBindingConditions": FeatureGate(34, on=36, needs=(*_DRA, "DRAResourceClaimDeviceStatus")),
    "DRADeviceTaintRules": FeatureGate(35, needs=("DRADeviceTaints",)),
    "DRADeviceTaints": FeatureGate(33, on=36, needs=_DRA),
    "DRAExtendedResource": FeatureGate(34, on=36, needs=_DRA),
    "DRAListTypeAttributes": FeatureGate(36, needs=_DRA, unmodelled="claims"),
    "DRANodeAllocatableResources": FeatureGate(36, needs=_DRA, unmodelled="all"),
    "DRAPartitionableDevices": FeatureGate(33, on=36, needs=_DRA),
    "DRAPrioritizedList": FeatureGate(33, on=34, needs=_DRA),
    "DRAResourceClaimDeviceStatus": FeatureGate(32, on=33),
    "DRASchedulerFilterTimeout": FeatureGate(34, on=34, needs=_DRA),
    "DRAWorkloadResourceClaims": FeatureGate(36, needs=(*_DRA, *_WORKLOAD), unmodelled="groups"),
    "DynamicResourceAllocation": FeatureGate(26, on=34, locked=35),
    "GangScheduling": FeatureGate(35, needs=_WORKLOAD),
    "GenericWorkload": FeatureGate(35),
    "InPlacePodLevelResourcesVerticalScaling": FeatureGate(
        35, on=36, needs=("InPlacePodVerticalScaling", "NodeDeclaredFeatures", "PodLevelResources")
    ),
    "InPlacePodVerticalScaling": FeatureGate(27, on=33, locked=35),
    "MatchLabelKeysInPodAffinity": FeatureGate(29, on=31, locked=33),
    "MatchLabelKeysInPodTopologySpread": FeatureGate(25, on=27),
    "MatchLabelKeysInPodTopologySpreadSelectorMerge": FeatureGate(
        34, on=34, needs=("MatchLabelKeysInPodTopologySpread",)
    ),
    "MaxUnavailableStatefulSet": FeatureGate(24, unmodelled="stateful-sets"),
    "NodeDeclaredFeatures": FeatureGate(35, on=36),
    "NodeInclusionPolicyInPodTopologySpread": FeatureGate(25, on=26, locked=33),
    "PodLevelResources": FeatureGate(32, on=34),
    "PodTopologyLabelsAdmission": FeatureGate(33, on=35),
    "RestartAllContainersOnContainerExits": FeatureGate(
        35, on=36, needs=("ContainerRestartRules", "NodeDeclaredFeatures")
    ),
    "SidecarContainers": FeatureGate(28, on=29, locked=33),
    "StorageCapacityScoring": FeatureGate(33),
    "TaintTolerationComparisonOperators": FeatureGate(35),
    "TopologyAwareWorkloadScheduling": FeatureGate(36, needs=_WORKLOAD, unmodelled="groups"),
    "UserNamespacesHostNetworkSupport": FeatureGate(35, needs=("NodeDeclaredFeatures",)),
    "VolumeAttributesClass": FeatureGate(29, on=34, locked=36),
    "VolumeCapacityPriority": FeatureGate(21, removed=33),
    "VolumeLimitScaling": FeatureGate(35),
    "WorkloadAwarePreemption": FeatureGate(36, needs=("GangScheduling",), unmodelled="groups"),
}
"""Upstream's feature gates that bear on scheduling. A user may set them."""

CHANGES: Mapping[str, int] = {
    # The API server accepts a part of CEL in new selectors one release after it learns it.
    "CELTwoVariableComprehensions": 33,
    "CELSemverNormalization": 34,
    "CELListExtensions": 35,
    "CELSizesFollowValues": 33,
    "BalanceSkipsBestEffort": 33,
    "DRAAdminAccessNeedsLabel": 33,
    "DRAAllNeedsOneDevice": 33,
    "DRAInvalidPoolFailsAtOnce": 33,
    "ExtenderNodesScoreAsEmpty": 33,
    "FitScoreOmitsPodLevel": 33,
    "ClaimConfigForEachRequest": 33,
    "PodLevelHugePages": 33,
    "ResizeCountsAllocated": 33,
    "ResourceAPIHasBeta2": 33,
    "VolumeAffinityMessage": 33,
    "ClassConfigNamesRequests": 34,  # Not in 1.34.0, but in 1.34.3.
    "DRAAdminAccessHoldsDevices": 34,
    "DRAAdminAccessLabelRenamed": 34,
    "DRARunningCounters": 34,
    "NotInSelectsEveryNamespace": 34,
    "OversizedPodIsUnresolvable": 34,
    "ResourceAPIIsStable": 34,
    "PodLevelRequestsMayBePartial": 34,
    "ReadWriteOncePodMessage": 34,
    "SidecarHostPorts": 34,
    "TaintMessageHidesTaint": 34,
    "DRABindingTimeout": 35,
    "DRAChecksChosenDevice": 35,
    "DRADevicePluginComesFirst": 35,
    "DRADistinctComparesValues": 35,
    "DRAImplicitNamesGetDevices": 35,
    "DRAInitContainersReuseDevices": 35,
    "DRAQuotaCountsExtendedResources": 35,
    "DRAResultsCarryTolerations": 35,
    "DRATaintRulesOwnGate": 35,
    "DRAWholePools": 35,
    "DynamicResourcesScore": 35,
    "ExtendedResourcesScoreDevices": 35,
    "FitChecksUnlistedResources": 35,
    "GangAndFeaturePlugins": 35,
    "GatesNeedTheirDependencies": 35,
    "ZeroAllocatableUsesDevices": 35,
    "BalanceScoresChange": 36,
    "DRAScoresAllocatedClaims": 36,
    "DRASearchInOrder": 36,
    "DRASharesDrawOnCounters": 36,
    "DeclaredFeaturesMessage": 36,
    "HostNetworkUserNamespaceIsDeclared": 36,
    "ImageLocalityCountsVolumes": 36,
    "MissingDriverIsOptIn": 36,
    "PlacementPlugins": 36,
    "RatioOnlyWithItsStrategy": 36,
}
"""What upstream changed without a gate, by a name of ours, with the first minor version that has it."""


@dataclass(frozen=True)
class Release:
    """A version of Kubernetes with its feature gates. Equal releases give equal answers."""

    minor: int = DEFAULT
    overrides: tuple[tuple[str, bool], ...] = ()
    """The gates that a user has set, in order of name. One that this version lacks or locks has no effect."""

    def __str__(self) -> str:
        return f"1.{self.minor}"

    def has(self, feature: str) -> bool:
        """Whether a gate is on, or a change has been made. A name that neither table has is a KeyError."""
        return self._features[feature]

    def knows(self, gate: str) -> bool:
        """Whether this version has the gate at all."""
        return GATES[gate].added <= self.minor < (GATES[gate].removed or self.minor + 1)

    def lacks(self, gate: str) -> str:
        """The end of a message about something that needs a gate which is off."""
        if self.minor < GATES[gate].added:
            return f"needs Kubernetes 1.{GATES[gate].added} and its feature gate {gate}; this is {self}"
        return f"needs the feature gate {gate}, which is off in this cluster's Kubernetes {self}"

    @cached_property
    def _features(self) -> dict[str, bool]:
        chosen = dict(self.overrides)

        def is_on(name: str) -> bool:
            gate = GATES[name]
            default = gate.default(self.minor)
            wanted = chosen.get(name, default) if gate.can_be_set(self.minor) else default
            return wanted and all(map(is_on, gate.needs))

        return {name: is_on(name) for name in GATES} | {
            name: self.minor >= first for name, first in CHANGES.items()
        }


DEFAULT_RELEASE = Release()
