"""PreFilter and Filter, and stopping early as percentageOfNodesToScore asks."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import SKIP, Plugin, PluginError, Reads, Rejection
from scheduler_core.framework.profile import fault
from scheduler_core.framework.verdicts import NOT_EXAMINED, FilterResult, Verdicts
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView, PodOverlay

_NODES, _CLUSTER = Reads.NODES, Reads.CLUSTER
_MIN_NODES = 100
_MIN_PERCENTAGE = 5


def run_pre_filters(cycle: Cycle) -> Verdicts:
    """Sets `cycle.filters`, and returns the verdicts on the nodes that need no filtering."""
    table = cycle.table
    verdicts = Verdicts(table.size)
    cycle.narrowed = True
    skipped: set[str] = set()
    allowed: frozenset[str] | None = None
    narrowing: list[str] = []
    for plugin in cycle.profile.pre_filter:
        try:
            result = plugin.pre_filter(cycle)
        except Exception as error:
            raise fault(f'running PreFilter plugin "{plugin.name}"', error) from error
        if result is SKIP:
            skipped.add(plugin.name)
        elif isinstance(result, Rejection):
            verdicts.reject_all(plugin.name, result)
            if result.unresolvable:
                return verdicts
        elif result is not None:
            allowed = result if allowed is None else allowed & result
            narrowing = sorted([*narrowing, plugin.name])
            if not allowed:
                verdicts.reject_all(plugin.name, _no_common_node(narrowing))
                return verdicts
    cycle.filters = [plugin for plugin in cycle.profile.filter if plugin.name not in skipped]
    if allowed is not None:
        # The nominated node is filtered before the narrowing applies, so it keeps its own verdict,
        # and upstream names the plugin that rejected it among those that narrowed.
        blamed = sorted({*narrowing, *_plugin_rejecting_nomination(cycle)})
        message = f"node(s) didn't satisfy plugin(s) [{' '.join(blamed)}]"
        outside = ~table.named([*allowed, cycle.pod.status.nominated_node_name])
        verdicts.reject(narrowing[0], outside, Rejection.of("NodeNotNamed", message, unresolvable=True))
    cycle.narrowed = verdicts.rejected is not None
    return verdicts


def _plugin_rejecting_nomination(cycle: Cycle) -> list[str]:
    row = cycle.table.row_of.get(cycle.pod.status.nominated_node_name)
    if row is None:
        return []
    node = NodeView(cycle.state, np.array([row]))
    verdict = run_filters(cycle, node, nominated_overlay(cycle), Verdicts(1)).of_node(0)
    return [verdict.plugin] if verdict else []


def _no_common_node(plugins: list[str]) -> Rejection:
    subject = (
        f"plugin {plugins[0]}" if len(plugins) == 1 else f"plugin(s) [{' '.join(plugins)}] simultaneously"
    )
    return Rejection.of("NodeNotNamed", f"node(s) didn't satisfy {subject}", unresolvable=True)


def nominees_ahead(state: ClusterState, pod: PodInfo) -> list[PodInfo]:
    """The nominated pods that this pod must leave room for: the others of at least its priority."""
    return [info for key, info in state.nominees.items() if info.priority >= pod.priority and key != pod.key]


def nominated_overlay(cycle: Cycle) -> PodOverlay | None:
    state = cycle.state
    if not state.nominees:
        return None
    found = sorted(
        (row, info.key)
        for info in nominees_ahead(state, cycle.info)
        if (row := cycle.table.row_of.get(info.pod.status.nominated_node_name)) is not None
    )
    if not found:
        return None
    rows = np.array([row for row, _ in found])
    return PodOverlay(state.nodes.size, [state.nominees[key] for _, key in found], rows, 1)


def run_filters(cycle: Cycle, nodes: NodeView, nominated: PodOverlay | None, verdicts: Verdicts) -> Verdicts:
    """Adds the filters' verdicts. A node with nominated pods must pass both with and without them."""
    if nominated is not None:
        contested = np.flatnonzero(np.isin(nodes.row_numbers, nominated.rows))
        if contested.size:
            view = nodes.only(contested).with_overlay(nominated)
            for stage in _run(cycle, view, Verdicts(contested.size)).stages:
                verdicts.add(replace(stage, codes=_scattered(stage.codes, contested, verdicts.size)))
    return _run(cycle, nodes, verdicts)


def _run(cycle: Cycle, nodes: NodeView, verdicts: Verdicts) -> Verdicts:
    for plugin in cycle.filters:
        try:
            if plugin.name in cycle.profile.unprepared_filters:
                raise PluginError(cycle.profile.unprepared_filters[plugin.name])
            if plugin.costly and verdicts.rejected is not None:
                open_ = np.flatnonzero(~verdicts.rejected)
                codes = evaluate_filter(cycle, plugin, nodes.only(open_)) if open_.size else None
                codes = None if codes is None else _scattered(codes, open_, verdicts.size)
            else:
                codes = evaluate_filter(cycle, plugin, nodes)
            if codes is not None:
                if codes.shape != (verdicts.size,):
                    raise PluginError(f"returned {codes.size} codes for {verdicts.size} nodes")
                verdicts.add(FilterResult(plugin.name, codes, partial(plugin.rejection, cycle)))
        except Exception as error:
            # Upstream would not have reached this plugin if every node was already rejected.
            if verdicts.passed().any():
                raise fault(f'running "{plugin.name}" filter plugin', error) from error
    return verdicts


def evaluate_filter(cycle: Cycle, plugin: Plugin, nodes: NodeView) -> Column | None:
    reads = plugin.reads
    reusable = reads is _NODES or (reads is not _CLUSTER and nodes.rows is ALL_ROWS and not nodes.has_overlay)
    if not reusable or plugin.name in cycle.uncached:
        return plugin.filter(cycle, nodes)
    codes = cycle.reuse(plugin, "filter", plugin.filter)
    if isinstance(codes, int):
        return np.full(len(nodes), codes) if codes else None
    return nodes.take(codes)


def _scattered(codes: Column, positions: Ints, size: int) -> Column:
    full = np.zeros(size, codes.dtype)
    full[positions] = codes
    return full


def nodes_to_find(node_count: int, percentage: int) -> int:
    """How many feasible nodes are enough. 0 means upstream's default, which shrinks as the cluster grows."""
    if node_count < _MIN_NODES:
        return node_count
    percentage = percentage or max(_MIN_PERCENTAGE, 50 - node_count // 125)
    return max(_MIN_NODES, node_count * percentage // 100)


class SamplingCursor:
    """The node at which the next search starts. All profiles of a scheduler share one."""

    def __init__(self) -> None:
        self._start = 0

    def sample(self, table: NodeTable, eligible: Mask, verdicts: Verdicts, wanted: int) -> Verdicts:
        """The verdicts of a search through the eligible nodes that stops at feasible node `wanted` + 1."""
        order = table.scan_order[eligible[table.scan_order]]
        order = np.roll(order, -self._start)
        feasible_at = np.flatnonzero(verdicts.passed()[order])
        examined = int(feasible_at[wanted]) if len(feasible_at) > wanted else len(order)
        self._start = (self._start + examined) % table.size
        unexamined = np.zeros(table.size, np.bool_)
        unexamined[order[examined:]] = True
        return with_unexamined(verdicts, unexamined)


def with_unexamined(verdicts: Verdicts, nodes: Mask) -> Verdicts:
    """A copy of the verdicts in which `nodes` were not examined."""
    result = Verdicts(verdicts.size)
    result.reject("", nodes, NOT_EXAMINED)
    for stage in verdicts.stages:
        result.add(stage)
    return result
