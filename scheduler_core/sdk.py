"""Everything a plugin needs. This module is the public Python surface: its names keep working."""

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Declined, Nomination, Placement
from scheduler_core.framework.events import Event
from scheduler_core.framework.groups import GroupCycle, GroupDecision
from scheduler_core.framework.one_node import OneNode, node_filter, node_score
from scheduler_core.framework.plugin import (
    SKIP,
    Args,
    Cluster,
    Plugin,
    PluginError,
    Reads,
    Reason,
    Refused,
    Rejection,
    Reservation,
    Skip,
    Wait,
)
from scheduler_core.framework.scoring import scale_to_max
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

__all__ = [
    "SKIP",
    "Args",
    "Change",
    "Cluster",
    "ClusterState",
    "Column",
    "Cycle",
    "Declined",
    "Event",
    "GroupCycle",
    "GroupDecision",
    "Ints",
    "KubeObject",
    "Mask",
    "Node",
    "NodeView",
    "Nomination",
    "OneNode",
    "Placement",
    "Plugin",
    "PluginError",
    "Pod",
    "PodInfo",
    "Reads",
    "Reason",
    "Refused",
    "Rejection",
    "Release",
    "Reservation",
    "Skip",
    "Verdicts",
    "Wait",
    "node_filter",
    "node_score",
    "scale_to_max",
]
