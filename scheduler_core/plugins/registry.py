"""Every plugin by name: the built-in ones, and those that installed packages register."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING

from scheduler_core.framework.config import PluginEntry, refusal
from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.batch.coscheduling import Coscheduling
from scheduler_core.plugins.batch.fair_share import FairShare
from scheduler_core.plugins.batch.quota import Quota
from scheduler_core.plugins.default_binder import DefaultBinder
from scheduler_core.plugins.default_preemption import DefaultPreemption
from scheduler_core.plugins.dynamic_resources import DynamicResources
from scheduler_core.plugins.gpus.devices import GPUDevices
from scheduler_core.plugins.gpus.fragmentation import GPUFragmentation
from scheduler_core.plugins.gpus.packing import GPUPacking
from scheduler_core.plugins.image_locality import ImageLocality
from scheduler_core.plugins.inter_pod_affinity import InterPodAffinity
from scheduler_core.plugins.network_topology import NetworkTopology
from scheduler_core.plugins.node_affinity import NodeAffinity
from scheduler_core.plugins.node_declared_features import NodeDeclaredFeatures
from scheduler_core.plugins.node_name import NodeName
from scheduler_core.plugins.node_ports import NodePorts
from scheduler_core.plugins.node_resources_balanced_allocation import NodeResourcesBalancedAllocation
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.plugins.node_unschedulable import NodeUnschedulable
from scheduler_core.plugins.node_volume_limits import NodeVolumeLimits
from scheduler_core.plugins.pod_topology_spread import PodTopologySpread
from scheduler_core.plugins.priority_sort import PrioritySort
from scheduler_core.plugins.scheduling_gates import SchedulingGates
from scheduler_core.plugins.taint_toleration import TaintToleration
from scheduler_core.plugins.volume_binding import VolumeBinding
from scheduler_core.plugins.volume_restrictions import VolumeRestrictions
from scheduler_core.plugins.volume_scoring import ScoringVolumeBinding
from scheduler_core.plugins.volume_zone import VolumeZone
from scheduler_core.plugins.workload_scheduling import (
    GangScheduling,
    PodGroupPodsCount,
    TopologyPlacementGenerator,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "stowage.plugins"

# In upstream's order, each with its score weight.
_DEFAULTS: dict[type[Plugin], int] = {
    SchedulingGates: 1,
    PrioritySort: 1,
    NodeUnschedulable: 1,
    NodeName: 1,
    TaintToleration: 3,
    NodeAffinity: 2,
    NodePorts: 1,
    NodeResourcesFit: 1,
    VolumeRestrictions: 1,
    NodeVolumeLimits: 1,
    VolumeBinding: 1,
    VolumeZone: 1,
    PodTopologySpread: 2,
    InterPodAffinity: 2,
    DynamicResources: 2,
    DefaultPreemption: 1,
    NodeResourcesBalancedAllocation: 1,
    ImageLocality: 1,
    DefaultBinder: 1,
    NodeDeclaredFeatures: 1,
    # Ours. They skip pods that ask for nothing beyond kube-scheduler.
    GPUDevices: 1,
    NetworkTopology: 5,
    Coscheduling: 1,
    FairShare: 1,
    Quota: 1,
}

_GATED = {DynamicResources: "DynamicResourceAllocation", NodeDeclaredFeatures: "NodeDeclaredFeatures"}
"""These are among the defaults only while their gate is on."""
_OPTIONAL: tuple[type[Plugin], ...] = (GPUFragmentation, GPUPacking)
_NEWER: dict[type[Plugin], str] = {
    NodeDeclaredFeatures: "GangAndFeaturePlugins",
    GangScheduling: "GangAndFeaturePlugins",
    TopologyPlacementGenerator: "PlacementPlugins",
    PodGroupPodsCount: "PlacementPlugins",
}
"""These exist only from the release that has this change."""
_PLACEHOLDERS = _NEWER.keys() - _DEFAULTS.keys()
"""These do nothing. An installed plugin may have had the name first, and keeps it."""
BUILT_IN = {plugin.name: plugin for plugin in (*_DEFAULTS, *_OPTIONAL) if plugin not in _NEWER}


def default_plugins(release: Release) -> list[PluginEntry]:
    enabled = (each for each in _DEFAULTS if each not in _GATED or release.has(_GATED[each]))
    return [PluginEntry(plugin.name, _DEFAULTS[plugin]) for plugin in enabled]


def _built_in(release: Release) -> dict[str, type[Plugin]]:
    plugins = BUILT_IN | {plugin.name: plugin for plugin, change in _NEWER.items() if release.has(change)}
    if release.has("StorageCapacityScoring") or release.has("VolumeCapacityPriority"):
        plugins[VolumeBinding.name] = ScoringVolumeBinding
    return plugins


@cache
def _installed() -> dict[str, "EntryPoint"]:
    # Imported late: it is slow to import, and most configurations name only built-in plugins.
    from importlib.metadata import entry_points

    return {each.name: each for each in entry_points(group=ENTRY_POINT_GROUP) if each.name not in BUILT_IN}


class PluginRegistry(Mapping[str, type[Plugin]]):
    """All plugin classes by name. An installed plugin is imported only when a configuration names it."""

    def __init__(self, extra: Mapping[str, type[Plugin]], release: Release) -> None:
        self._loaded = {**_built_in(release), **extra}
        self.newer = {plugin.name for plugin in _NEWER} - self._loaded.keys()

    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in self._loaded or (self._loaded[name] in _PLACEHOLDERS and name in _installed()):
            self._loaded[name] = _load(_installed()[name])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._loaded or name in _installed()

    def __iter__(self) -> Iterator[str]:
        return iter({**self._loaded, **_installed()})

    def __len__(self) -> int:
        return len({**self._loaded, **_installed()})


def _load(entry: "EntryPoint") -> type[Plugin]:
    try:
        plugin = entry.load()
    except Exception as error:
        raise refusal(
            "", f'plugin "{entry.name}" could not be imported from {entry.value}: {error}'
        ) from error
    if not (
        isinstance(plugin, type) and issubclass(plugin, Plugin) and getattr(plugin, "name", "") == entry.name
    ):
        raise refusal("", f'{entry.value} must be a Plugin whose name is "{entry.name}"')
    return plugin
