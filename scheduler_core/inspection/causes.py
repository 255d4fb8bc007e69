"""Why a pod got no node, read from the summary of a decision.

`planning.diagnosis` answers another question: it runs every filter again, to find the nearest fit.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from scheduler_core.framework.profile import Profile
from scheduler_core.objects.grouping import grouped

_GIVE_SEVERAL_REASONS = ("NodeResourcesFit", "VolumeBinding")
# DynamicResources' PostFilter speaks first. That it has released a claim is worth keeping.
_POST_FILTERS = re.compile(
    r",? (?:no new claims to deallocate|still not schedulable|plugin disabled|preemption: )"
)


class ReasonCount(Struct):
    """How many nodes were rejected for one reason."""

    plugin: str
    code: str
    message: str
    nodes: int


class TopNode(Struct):
    """One of the best nodes for a pod, with its weighted score from each plugin."""

    node: str
    total: int
    scores: dict[str, int]


class DecisionSummary(Struct):
    """What is stored of a decision, as `Decision.summary` gives it."""

    evaluated: int = 0
    feasible: int = 0
    reasons: list[ReasonCount] = []
    top: list[TopNode] = []


class FilterStage(NamedTuple):
    """The nodes that one filter turned away, and how many were left after it."""

    plugin: str
    reasons: list[ReasonCount]
    rejected: int
    left: int


def filter_stages(
    summary: DecisionSummary, profile: Profile, rejected: Mapping[str, int] | None = None
) -> list[FilterStage]:
    """In the order in which the filters ran. What is not among them, such as an extender, comes last.

    `rejected` is the number of nodes that each plugin turned away. Without it, that is estimated.
    """
    rank = {plugin.name: index for index, plugin in enumerate(profile.filter)}
    ordered = sorted(summary.reasons, key=lambda each: (rank.get(each.plugin, len(rank)), each.plugin))
    reasons = grouped((each.plugin, each) for each in ordered)
    counts = rejected or _estimate_rejected(summary, reasons)
    found, left = [], summary.evaluated
    for plugin, its_reasons in reasons.items():
        left -= counts[plugin]
        found.append(FilterStage(plugin, its_reasons, counts[plugin], left))
    return found


def without_preemption(message: str) -> str:
    """kube-scheduler's message without its second half, which says why evicting would not help."""
    reasons = _POST_FILTERS.split(message, maxsplit=1)[0]
    # After a PreFilter's rejection, that half is only DynamicResources' "not found".
    return reasons.removesuffix(" not found") if reasons.endswith(". not found") else reasons


def _estimate_rejected(summary: DecisionSummary, reasons: dict[str, list[ReasonCount]]) -> dict[str, int]:
    """A summary counts reasons, and a node short of both CPU and memory gives two. This counts nodes."""
    counts = {plugin: [each.nodes for each in group] for plugin, group in reasons.items()}
    rejected = {plugin: sum(each) for plugin, each in counts.items()}
    surplus = sum(rejected.values()) - (summary.evaluated - summary.feasible)
    for plugin in sorted(counts, key=lambda name: name not in _GIVE_SEVERAL_REASONS):
        overlap = max(min(surplus, rejected[plugin] - max(counts[plugin])), 0)
        rejected[plugin] -= overlap
        surplus -= overlap
    return rejected
