"""Upstream's plugins for groups of pods. A configuration may name them, and Coscheduling does their work."""

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Plugin


class _LeftToCoscheduling(Plugin):
    """A plugin that takes part in nothing."""

    def is_settled(self, cycle: Cycle) -> bool:
        return True


class GangScheduling(_LeftToCoscheduling):
    """Upstream holds a gang's pods at Permit until enough of them have a node."""

    name = "GangScheduling"
    idle_at = ("preEnqueue", "reserve", "permit")


class TopologyPlacementGenerator(_LeftToCoscheduling):
    """Upstream proposes a set of nodes for a group in each domain of its topology."""

    name = "TopologyPlacementGenerator"
    idle_at = ("placementGenerate",)


class PodGroupPodsCount(_LeftToCoscheduling):
    """Upstream prefers the set of nodes that takes the most of a group's pods."""

    name = "PodGroupPodsCount"
    idle_at = ("placementScore",)
