"""What a result's template needs besides the result. A question need not have a function here."""

from collections import Counter
from functools import singledispatch

from scheduler_core.objects.grouping import grouped
from scheduler_core.planning.compare.measures import NodeShares
from scheduler_core.planning.compare.question import CompareResult
from scheduler_core.planning.outages.question import OutagesResult
from scheduler_core.planning.question import Json, QuestionResult
from scheduler_core.planning.rebalance.plan import NodeLoadChange, RebalanceResult, UtilizationBand
from scheduler_core.planning.what_if.result import WhatIfResult
from web.dashboard.charts.result_map import worst_harm

_COLUMNS = 120
_COUNTS = {
    "placed": "Pods placed",
    "unplaced": "Pods not placed",
    "preemptions": "Preemptions",
    "victims": "Pods evicted",
    "nodes_used": "Nodes used",
    "zone_skew": "Worst zone skew",
    "most_on_a_node": "Most replicas on a node",
    "elsewhere": "Pods on another node",
}


@singledispatch
def figures(result: QuestionResult) -> Json:
    return {}


@figures.register
def _what_if(result: WhatIfResult) -> Json:
    details, placements = result.details(), result.placements
    # Only the first of several pods that fail alike is diagnosed.
    causes = {each.message: each.diagnosis for each in reversed(placements) if each.diagnosis}
    troubles = [
        (name, each, None, None) for name in ("blocked", "lost", "stuck") for each in getattr(result, name)
    ]
    placed = [
        (each.outcome, each, each.diagnosis or causes.get(each.message), details.preemptions.get(each.pod))
        for each in sorted(placements, key=lambda each: each.outcome == "scheduled")
    ]
    return {
        "total": sum(result.summary.values()),
        "victim_count": sum(details.evictions.values()),
        "pods": [*troubles, *placed, *(("removed", each, None, None) for each in result.removed)],
    }


@figures.register
def _outages(result: OutagesResult) -> Json:
    outages = [(each, worst_harm(each)) for each in result.outages]
    return {
        "outages": outages,
        "most_displaced": max((each.displaced for each in result.outages), default=0),
        "most_stranded": max((each.stranded for each in result.outages), default=0),
    }


@figures.register
def _rebalance(result: RebalanceResult) -> Json:
    leaving = Counter(each.source for each in result.moves)
    arriving = Counter(each.target for each in result.moves)
    band = result.bands[0] if result.bands else UtilizationBand("", {}, {})
    resources = list(dict.fromkeys(["cpu", "memory", *band.low]))
    loads = [
        (each.node, leaving[each.node], arriving[each.node], [_shift(each, name, band) for name in resources])
        for each in sorted(result.nodes, key=lambda each: not (leaving[each.node] or arriving[each.node]))
    ]
    # By obstacle, as on a real cluster every node has daemon pods that stay for the same reason.
    obstacles = grouped(
        (each.obstacle, f"{each.pod}{each.node and ' on '}{each.node}: {each.reason}")
        for each in result.unresolved
    )
    return {"resources": resources, "loads": loads, "obstacles": list(obstacles.items())}


def _shift(load: NodeLoadChange, resource: str, band: UtilizationBand) -> Json:
    whole = load.allocatable.get(resource) or 1
    before, after = load.before.get(resource, 0) / whole, load.after.get(resource, 0) / whole
    return {
        "resource": resource,
        "before": before,
        "after": after,
        "stays": min(before, after),
        "leaves": max(before - after, 0),
        "arrives": max(after - before, 0),
        "ticks": [end[resource] for end in (band.low, band.high) if resource in end],
    }


@figures.register
def _compare(result: CompareResult) -> Json:
    rows = [
        (title, [getattr(each, field) for each in result.configs], False) for field, title in _COUNTS.items()
    ]
    by_resource = [{each.resource: each for each in config.resources} for config in result.configs]
    for resource in by_resource[0]:
        for field in ("utilization", "imbalance", "fragmentation"):
            values = [getattr(each.get(resource), field, 0) for each in by_resource]
            rows.append((f"{resource} {field}", values, True))
    return {
        "measures": [
            (title, values, 1 if is_share else max(values), is_share) for title, values, is_share in rows
        ],
        "profiles": [
            (config.name, [(name, _skyline(config.nodes, name)) for name in by_resource[0]])
            for config in result.configs
        ],
    }


def _skyline(nodes: list[NodeShares], resource: str) -> list[float]:
    """The nodes' loads, fullest first, thinned to what a chart can show."""
    shares = sorted((each.requested.get(resource, 0) for each in nodes), reverse=True)
    return shares[:: -(-len(shares) // _COLUMNS) or 1]
