"""What it takes for a placement to agree with a recorded decision."""

import json

from scheduler_core.objects.quantity import milli

# Anything else counts only in the total: the log does not list extenders' scores, VolumeBinding's is
# always 0, and Stowage's own plugins must add nothing.
SCORERS = {
    "ImageLocality",
    "InterPodAffinity",
    "NodeAffinity",
    "NodeResourcesBalancedAllocation",
    "NodeResourcesFit",
    "PodTopologySpread",
    "TaintToleration",
}


def difference(expected, got):
    """The first way in which they differ, or None."""
    # An answer has no outcome for an attempt that failed: the pod is unschedulable, and the message says why.
    if got["outcome"] != expected["outcome"] and (expected["outcome"], got["outcome"]) != (
        "error",
        "unschedulable",
    ):
        return f"{in_brief(got)}; expected {in_brief(expected)}"
    if expected["outcome"] == "invalid":
        return None
    if expected["outcome"] == "scheduled":
        return scoring_difference(expected, got) or allocation_difference(expected, got)
    if got["message"] != expected["message"]:
        return f"message {got['message']!r}; expected {expected['message']!r}"
    if expected["outcome"] == "preempts":
        ours, theirs = ((each["node"], sorted(each["victims"])) for each in (got, expected))
        if ours != theirs:
            return f"preempts {ours}; expected {theirs}"
    return None


def allocation_difference(expected, got):
    if "allocations" not in got:
        return None
    ours, theirs = (
        {name: essence(of) for name, of in each["allocations"].items()} for each in (got, expected)
    )
    return None if ours == theirs else f"allocates {ours}; expected {theirs}"


def essence(allocation):
    """An allocation without what is random, or spelt in more than one way."""
    devices = [
        (
            "{request}: {driver}/{pool}/{device}".format(**result),
            bool(result.get("adminAccess")),
            "shareID" in result,
            {name: milli(amount) for name, amount in result.get("consumedCapacity", {}).items()},
            list(result.get("bindingConditions", ())),
        )
        for result in allocation.get("devices", {}).get("results", ())
    ]
    return devices, json.dumps(allocation.get("nodeSelector"), sort_keys=True)


def in_brief(decision):
    return f"{decision['outcome']} ({decision.get('message') or decision.get('node', '')})"


def scoring_difference(expected, got):
    feasible = {name for name, node in got["nodes"].items() if node["feasible"]}
    if feasible != set(expected["feasible"]):
        extra, lacking = (
            sorted(feasible - set(expected["feasible"])),
            sorted(set(expected["feasible"]) - feasible),
        )
        return f"wrongly feasible: {extra}; wrongly ruled out: {lacking}"
    totals = expected.get("totals") or {
        name: sum(scores.values()) for name, scores in expected["scores"].items()
    }
    for name, total in totals.items():
        node = got["nodes"][name]
        ours, theirs = plugin_scores(node["scores"]), plugin_scores(expected["scores"].get(name, {}))
        if (ours, node["total"]) != (theirs, total):
            return f"{name} scores {node['total']} {ours}; expected {total} {theirs}"
    best = [name for name in feasible if totals.get(name, 0) == max(totals.values(), default=0)]
    return None if got["node"] in best else f"{got['node']} is not a top-scoring node"


def plugin_scores(scores):
    return {name: score for name, score in scores.items() if name in SCORERS}
