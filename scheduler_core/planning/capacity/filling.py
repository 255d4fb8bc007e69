"""Filling every node at once, for a pod whose copies matter to each other only by sharing a node.

The filters are run on all nodes with some number of copies overlaid on each, and that number is searched for.
"""

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import nominated_overlay, run_filters, run_pre_filters
from scheduler_core.framework.plugin import SKIP, Plugin, PluginError, Reads
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.node_ports import NodePorts
from scheduler_core.plugins.node_resources_fit import NodeResourcesFit
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints
from scheduler_core.state.view import NodeView, PodOverlay

_MOST_PER_NODE = 2**16


def fill(state: ClusterState, scheduler: Scheduler, pod: Pod) -> tuple[Ints, Verdicts] | None:
    """The copies that each node takes, and why it takes no more. None if they must be placed one by one."""
    cycle = Cycle(state, pod, scheduler.profile_named(pod.spec.scheduler_name), scheduler.seed)
    try:
        if scheduler.gate(pod) or run_pre_filters(cycle).rejected is not None or not _is_independent(cycle):
            return None
        return _search(cycle)
    except PluginError:
        return None


def _is_independent(cycle: Cycle) -> bool:
    profile, spec = cycle.profile, cycle.pod.spec
    if profile.extenders or spec.affinity.pod_affinity.required or spec.affinity.pod_anti_affinity.required:
        return False
    if any(volume.claim_name(cycle.pod.name) for volume in spec.volumes):
        return False
    having_a_say = {*profile.pre_filter, *profile.filter, *profile.reserve, *profile.permit}
    return all(_is_per_node(plugin) or _stands_aside(plugin, cycle) for plugin in having_a_say)


def _is_per_node(plugin: Plugin) -> bool:
    return plugin.reads is Reads.NODES or type(plugin) in (NodeResourcesFit, NodePorts)


def _stands_aside(plugin: Plugin, cycle: Cycle) -> bool:
    return plugin in cycle.profile.pre_filter and plugin.pre_filter(cycle) is SKIP


def _search(cycle: Cycle) -> tuple[Ints, Verdicts] | None:
    """Doubles each node's copies until no more fit, and then bisects between `low` and `high`."""
    low = np.zeros(cycle.table.size, np.int64)
    high = low.copy()
    while (roomy := _with_copies(cycle, high).passed()).any():
        if high.max() > _MOST_PER_NODE:
            return None
        low, high = np.where(roomy, high + 1, low), np.where(roomy, 2 * high + 1, high)
    while (low < high).any():
        middle = (low + high) // 2
        roomy = _with_copies(cycle, middle).passed()
        low, high = np.where(roomy, middle + 1, low), np.where(roomy, high, middle)
    return high, _with_copies(cycle, high)


def _with_copies(cycle: Cycle, copies: Ints) -> Verdicts:
    table = cycle.table
    overlay = PodOverlay(table.size, [cycle.info] * table.size, table.all_rows, 1)
    overlay.signs = copies
    nodes = NodeView(cycle.state).with_overlay(overlay)
    return run_filters(cycle, nodes, nominated_overlay(cycle), Verdicts(table.size))
