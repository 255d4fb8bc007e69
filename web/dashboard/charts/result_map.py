"""A result's map: the nodes as its answer leaves them, and what it marks on them."""

from collections import Counter
from collections.abc import Mapping
from functools import singledispatch

from django.template.defaultfilters import pluralize

from scheduler_core.planning.afterwards import RESOURCES, NodeAfterwards, PodAfterwards
from scheduler_core.planning.capacity.question import CapacityResult
from scheduler_core.planning.outages.question import Outage, OutagesResult
from scheduler_core.planning.question import Json, QuestionResult
from scheduler_core.planning.what_if.result import WhatIfResult
from web.dashboard.charts.node_map import ALL_NODES, OTHER_COLOUR, flags_of, legend_of, rows_by_value

Marks = dict[str, Json]
"""By node, a label's `tone` and `text`."""

_CHANGE_TONES = {"new": "info", "deleted": "bad", "failed": "bad", "cordoned": "warn"}


def result_map(result: QuestionResult, nodes: list[NodeAfterwards] | None) -> Json:
    """What parts/map.html needs. Without `nodes`, as in an older result, it marks the state before."""
    marks = _marks(result, nodes)
    overlay: Json = {"marks": marks, "dim": bool(marks)}
    if nodes is None:
        return {"overlay": overlay}
    for node in nodes:
        if node.change and node.name not in marks:
            marks[node.name] = _mark(_CHANGE_TONES[node.change], "")
    return {"overlay": overlay | {"dim": bool(marks), "picture": _picture(nodes)}}


def _mark(tone: str, text: str) -> Json:
    return {"tone": tone, "text": text}


@singledispatch
def _marks(result: QuestionResult, nodes: list[NodeAfterwards] | None) -> Marks:
    nodes = nodes or []
    return _moves(
        {each.name: each.arrived for each in nodes}, {"{:,} out": {each.name: each.left for each in nodes}}
    )


@_marks.register
def _what_if(result: WhatIfResult, nodes: list[NodeAfterwards] | None) -> Marks:
    details = result.details()
    if nodes is None:
        victims = {victim for each in result.placements for victim in each.victims}
        gone = {each.pod: each.evicted_from for each in result.placements if each.evicted_from}
        gone |= {each.pod: each.node for each in result.lost}
        out = Counter(node for pod, node in gone.items() if pod not in victims)
    else:
        out = Counter({each.name: each.left for each in nodes}) - Counter(details.evictions)
    # Pods that are tried alone arrive in no state, and pods that were pending may arrive without a placement.
    arrivals = Counter(details.arrivals) | Counter({each.name: each.arrived for each in nodes or ()})
    harms = {
        "evicts {:,}": details.evictions,
        "{:,} out": out,
        "{:,} blocked": Counter(each.node for each in result.blocked),
        "{:,} stuck": Counter(each.node for each in result.stuck),
    }
    return _moves(arrivals, harms)


@_marks.register
def _capacity(result: CapacityResult, nodes: list[NodeAfterwards] | None) -> Marks:
    return {node: _mark("good", f"+{count:,}") for node, count in result.nodes.items()}


@_marks.register
def _outages(result: OutagesResult, nodes: list[NodeAfterwards] | None) -> Marks:
    # The worst comes first, and so last here, for a node that is in several.
    harms = ((each, worst_harm(each)) for each in reversed(result.outages))
    return {node: mark for each, mark in harms if mark for node in each.nodes}


def worst_harm(outage: Outage) -> Json | None:
    marks = (
        (outage.stranded, "bad", f"strands {outage.stranded:,}"),
        (outage.workloads_down, "bad", "workload down"),
        (outage.budgets_broken, "bad", "breaks a budget"),
        (outage.rules_broken, "bad", "breaks a rule"),
        (outage.workloads_interrupted, "warn", "interrupts"),
        (outage.preempted, "warn", "preempts"),
    )
    return next((_mark(tone, text) for applies, tone, text in marks if applies), None)


def _moves(arrivals: Mapping[str, int], harms: Mapping[str, Mapping[str, int]]) -> Marks:
    """`harms` has counts by node under the format of their text."""
    marks = {}
    for node in set(arrivals).union(*harms.values()):
        count = arrivals.get(node, 0)
        if harm := [text.format(counts[node]) for text, counts in harms.items() if counts.get(node)]:
            marks[node] = _mark("warn", ", ".join([f"+{count:,}", *harm] if count else harm))
        elif count:
            marks[node] = _mark("good", f"+{count:,} pod{pluralize(count)}")
    return marks


def _picture(nodes: list[NodeAfterwards]) -> Json:
    """As `NodeMap.as_json` gives it, grouped by zone. Cards are coloured by namespace, and tiles by load."""
    detailed = all(each.residents is not None for each in nodes)
    totals: Counter[str] = Counter()
    for pod in (pod for each in nodes for pod in each.residents or () if pod.move == "stays"):
        totals[_namespace(pod)] += pod.requests[0]
    legend = legend_of(totals)
    colours = {name: index for index, name in enumerate(legend)}
    has_zones = any(each.zone for each in nodes)
    groups = rows_by_value((each.zone or None) if has_zones else ALL_NODES for each in nodes)
    return {
        "detailed": detailed,
        "resources": RESOURCES,
        "colour": "namespace" if detailed else "load",
        "legend": legend,
        "groups": [
            {"name": name, "nodes": [_node(nodes[row], colours) for row in rows]}
            for name, rows in groups.items()
        ],
    }


def _node(node: NodeAfterwards, colours: Mapping[str, int]) -> Json:
    entry: Json = {name: getattr(node, name) for name in ("name", "allocatable", "requested", "pods")}
    if node.change:
        entry["change"] = node.change
    if (
        flags := ["deleted"]
        if node.change == "deleted"
        else flags_of(node.ready, node.cordoned, node.tainted)
    ):
        entry["flags"] = flags
    if node.arrived or node.left:
        entry |= {"before": node.requested_before, "arriving": node.arriving}
    if node.residents is not None:
        drawn = (
            {
                "key": pod.key,
                "category": _namespace(pod),
                "colour": colours.get(_namespace(pod), OTHER_COLOUR),
                "requests": pod.requests,
                "move": pod.move,
            }
            for pod in node.residents
        )
        entry["residents"] = sorted(drawn, key=lambda pod: (pod["move"] != "stays", pod["colour"]))
    return entry


def _namespace(pod: PodAfterwards) -> str:
    return pod.key.partition("/")[0]
