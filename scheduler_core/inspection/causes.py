"""Why a pod got no node, read from the summary of a decision.

`planning.diagnosis` answers another question: it runs every filter again, to find the nearest fit.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

from scheduler_core.framework.profile import Profile
from scheduler_core.plugins.default_preemption.trials import RULES

Json = Mapping[str, Any]

PREEMPTION_RULES = {rule.code: rule.message for rule in RULES.values()}
"""Why preemption prefers one node to another, by the code that its report gives."""

_GIVE_SEVERAL_REASONS = ("NodeResourcesFit", "VolumeBinding")


class FilterStage(NamedTuple):
    """The nodes that one filter turned away, and how many were left after it."""

    plugin: str
    reasons: list[Json]
    rejected: int
    left: int


def filter_stages(summary: Json, profile: Profile) -> list[FilterStage]:
    """In the order in which the filters ran. What is not among them, such as an extender, comes last."""
    rank = {plugin.name: index for index, plugin in enumerate(profile.filter)}
    ordered = sorted(
        summary.get("reasons", ()), key=lambda each: (rank.get(each["plugin"], len(rank)), each["plugin"])
    )
    reasons = {plugin: list(group) for plugin, group in groupby(ordered, lambda each: each["plugin"])}
    rejected = _rejected(summary, reasons)
    found, left = [], summary.get("evaluated", 0)
    for plugin, its_reasons in reasons.items():
        left -= rejected[plugin]
        found.append(FilterStage(plugin, its_reasons, rejected[plugin], left))
    return found


def main_reason(summary: Json, profile: Profile, message: str) -> Json | None:
    """Of the reasons that the message gives, the commonest of the last filter that turned nodes away."""
    for stage in reversed(filter_stages(summary, profile)):
        if reasons := [each for each in stage.reasons if each["message"] in message]:
            return max(reasons, key=lambda each: each["nodes"])
    return None


def _rejected(summary: Json, reasons: dict[str, list[Json]]) -> dict[str, int]:
    """A summary counts reasons, and a node short of both CPU and memory gives two. This counts nodes."""
    if "nodes" in summary:
        return Counter(entry.get("plugin") for entry in summary["nodes"].values())
    counts = {plugin: [each["nodes"] for each in group] for plugin, group in reasons.items()}
    rejected = {plugin: sum(each) for plugin, each in counts.items()}
    surplus = sum(rejected.values()) - (summary.get("evaluated", 0) - summary.get("feasible", 0))
    for plugin in sorted(counts, key=lambda name: name not in _GIVE_SEVERAL_REASONS):
        overlap = max(min(surplus, rejected[plugin] - max(counts[plugin])), 0)
        rejected[plugin] -= overlap
        surplus -= overlap
    return rejected
