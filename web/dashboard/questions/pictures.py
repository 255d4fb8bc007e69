"""What each question's result page draws, worked out from the result's JSON."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.core.paginator import Page

from scheduler_core.planning.question import Json

Paged = Callable[..., Page[Any]]

_NODES_DRAWN = 60
_PODS_DRAWN = 5000
_COLUMNS = 120
_OUTCOMES = {
    "scheduled": ("Scheduled", "good"),
    "preempts": ("By preemption", "warn"),
    "unschedulable": ("Unschedulable", "bad"),
}
_TROUBLES = {"blocked": "warn", "lost": "bad", "stuck": "bad"}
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


def _what_if(result: Json, paged: Paged) -> Json:
    placements, summary = result["placements"], result["summary"]
    casualties = [
        {
            "pod": each["pod"],
            "outcome": trouble,
            "tone": tone,
            "evicted_from": each["node"],
            "message": _why(each),
        }
        for trouble, tone in _TROUBLES.items()
        for each in result[trouble]
    ]
    counts = [
        *((title, summary[outcome], tone) for outcome, (title, tone) in _OUTCOMES.items()),
        *((trouble.title(), len(result[trouble]), tone) for trouble, tone in _TROUBLES.items()),
    ]
    pods = sorted([*casualties, *placements], key=lambda each: each["outcome"] == "scheduled")
    return {"counts": counts, "pods": paged(pods, size=20), "overlay": _traffic(result)}


def _why(casualty: Json) -> str:
    return (f"budget {casualty['budget']}: " if "budget" in casualty else "") + str(casualty["reason"])


def _traffic(result: Json) -> Json:
    placements = result["placements"]
    gone = {each["pod"]: each["evicted_from"] for each in placements if "evicted_from" in each}
    gone |= {each["pod"]: each["node"] for each in (*result["lost"], *result["stuck"])}
    gone |= {victim: each["node"] for each in placements for victim in each["victims"]}
    leaving, arriving = Counter(gone.values()), Counter(each["node"] for each in placements if each["node"])
    blocked = Counter(each["node"] for each in result["blocked"])
    marks = {}
    for node in leaving | arriving | blocked:
        parts = {"{:,} out": leaving[node], "{:,} in": arriving[node], "{:,} blocked": blocked[node]}
        text = ", ".join(words.format(count) for words, count in parts.items() if count)
        marks[node] = {"tone": "warn" if leaving[node] or blocked[node] else "good", "text": text}
    return {"marks": marks, "leaving": list(gone)[:_PODS_DRAWN], "dim": bool(marks)}


def _capacity(result: Json, paged: Paged) -> Json:
    marks = {node: {"tone": "good", "text": f"+{count:,}"} for node, count in result["nodes"].items()}
    usage = [each | {"then": each["requested"] + each["added"]} for each in result["resources"]]
    return {"overlay": {"marks": marks, "dim": True}, "usage": usage}


def _node_plan(result: Json, paged: Paged) -> Json:
    additions = [
        each
        | {
            "drawn": range(min(each["count"], _NODES_DRAWN)),
            "undrawn": max(each["count"] - _NODES_DRAWN, 0),
            "resources": [
                (name, amount, each["daemons"].get(name, 0))
                for name, amount in each["allocatable"].items()
                if amount and name != "pods"
            ],
        }
        for each in result["add"]
    ]
    return {
        "additions": additions,
        "fit_now": result["pods"] - result["unplaced_before"],
        "fit_then": result["unplaced_before"] - len(result["unplaced"]),
        "unplaced": paged(result["unplaced"]),
    }


def _outages(result: Json, paged: Paged) -> Json:
    outages = [each | _harm(each) for each in result["outages"]]
    # The worst comes first, and so last here, for a node that is in several.
    marks = {node: each["mark"] for each in reversed(outages) if each["mark"] for node in each["nodes"]}
    return {
        "outages": paged(outages, size=20),
        "most_displaced": max((each["displaced"] for each in outages), default=0),
        "survived": len(outages) - result["harmful"],
        "most_stranded": max((each["stranded"] for each in outages), default=0),
        "overlay": {"marks": marks, "dim": True},
    }


def _harm(outage: Json) -> Json:
    marks = (
        (outage["stranded"], "bad", f"strands {outage['stranded']:,}"),
        (outage["workloads_down"], "bad", "workload down"),
        (outage["budgets_broken"], "bad", "breaks a budget"),
        (outage["rules_broken"], "bad", "breaks a rule"),
        (outage["workloads_interrupted"], "warn", "interrupts"),
        (outage["preempted"], "warn", "preempts"),
    )
    mark = next(({"tone": tone, "text": text} for applies, tone, text in marks if applies), None)
    return {"mark": mark, "moved": outage["displaced"] - outage["stranded"]}


def _rebalance(result: Json, paged: Paged) -> Json:
    leaving, arriving = (Counter(move[end] for move in result["moves"]) for end in ("source", "target"))
    band = result["bands"][0] if result["bands"] else {"low": {}, "high": {}}
    resources = list(dict.fromkeys(["cpu", "memory", *band["low"]]))
    touched = leaving.keys() | arriving.keys()
    loads = [
        {
            "node": each["node"],
            "leaving": leaving[each["node"]],
            "arriving": arriving[each["node"]],
            "emptied": each["node"] in result["emptied"],
            "shifts": [_shift(each, name, band) for name in resources],
        }
        for each in sorted(result["nodes"], key=lambda each: each["node"] not in touched)
    ]
    skews = [
        each | {"domains": [(name, count, each["after"][name]) for name, count in each["before"].items()]}
        for each in result["skews"]
    ]
    return {
        "resources": resources,
        "loads": paged(loads, "nodes", 25),
        "moves": paged(result["moves"], "moves"),
        "unresolved": paged(result["unresolved"], "unresolved"),
        "skews": skews,
    }


def _shift(load: Json, resource: str, band: Json) -> Json:
    whole = load["allocatable"].get(resource) or 1
    before, after = (load[when].get(resource, 0) / whole for when in ("before", "after"))
    return {
        "resource": resource,
        "before": before,
        "after": after,
        "stays": min(before, after),
        "leaves": max(before - after, 0),
        "arrives": max(after - before, 0),
        "ticks": [band[end][resource] for end in ("low", "high") if resource in band[end]],
    }


def _compare(result: Json, paged: Paged) -> Json:
    configs = result["configs"]
    rows = [(title, [each[field] for each in configs], False) for field, title in _COUNTS.items()]
    by_resource = [{each["resource"]: each for each in config["resources"]} for config in configs]
    for resource in by_resource[0]:
        for field in ("utilization", "imbalance", "fragmentation"):
            values = [each.get(resource, {}).get(field, 0) for each in by_resource]
            rows.append((f"{resource} {field}", values, True))
    return {
        "measures": [
            {"title": title, "values": values, "whole": 1 if is_share else max(values), "is_share": is_share}
            for title, values, is_share in rows
        ],
        "profiles": [
            (config["name"], [(name, _profile(config["nodes"], name)) for name in by_resource[0]])
            for config in configs
        ],
        "differences": paged(result["differences"]),
    }


def _profile(nodes: list[Json], resource: str) -> list[float]:
    """The nodes' loads, fullest first, thinned to what a chart can show."""
    shares = sorted((each["requested"].get(resource, 0) for each in nodes), reverse=True)
    return shares[:: -(-len(shares) // _COLUMNS) or 1]


PICTURES: dict[str, Callable[[Json, Paged], Json]] = {
    "what-if": _what_if,
    "capacity": _capacity,
    "node-plan": _node_plan,
    "outages": _outages,
    "rebalance": _rebalance,
    "compare": _compare,
}
