"""An answer, cut down to what its page shows and its row keeps."""

from collections import Counter
from typing import Any

import msgspec

from scheduler_core.objects.requests import pod_requests
from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.question import to_json
from scheduler_core.planning.what_if.result import WhatIfResult

Json = dict[str, Any]

MAX_PLACEMENTS = 1000
_NAMES_KEPT = 20


def result_of(answer: WhatIfResult) -> Json:
    """Trouble first, so that the cut drops only good news while there is any."""
    kept = sorted(answer.placements, key=lambda each: each.outcome == "scheduled")[:MAX_PLACEMENTS]
    # Only the first of several pods that fail alike is diagnosed.
    causes = {each.message: each.diagnosis.cause for each in reversed(kept) if each.diagnosis}
    head: Json = to_json(msgspec.structs.replace(answer, placements=[]))
    return head | {
        "total": len(answer.placements),
        "victim_count": sum(len(each.victims) for each in answer.placements),
        "placements": [_row(each, causes.get(each.message, "")) for each in kept],
        "overlay": _overlay(answer.placements, kept),
    }


def _row(placement: PlacementReport, cause: str) -> Json:
    report = placement.preemption
    return {
        "pod": placement.pod,
        "outcome": placement.outcome,
        "node": placement.node,
        "message": placement.message,
        "cause": placement.diagnosis.cause if placement.diagnosis else cause,
        "victims": list(placement.victims),
        "evicted_from": placement.evicted_from,
        "rule": report.rule.message if report else "",
        "breaks": [each.message for each in report.breaks[:_NAMES_KEPT]] if report else [],
        "fixes": msgspec.to_builtins(placement.fixes or []),
    }


def _overlay(placements: list[PlacementReport], kept: list[PlacementReport]) -> Json:
    arrivals = Counter(each.node for each in placements if each.node)
    evictions = Counter(each.node for each in placements for _ in each.victims)
    marks = {
        node: {"tone": "warn", "text": f"+{count}, evicts {evictions[node]}"}
        if evictions[node]
        else {"tone": "good", "text": f"+{count} pod{'s' * (count > 1)}"}
        for node, count in arrivals.items()
    }
    arriving = [
        {"pod": each.pod, "node": each.node, "requests": pod_requests(each.subject.spec)}
        for each in kept
        if each.node and each.subject
    ]
    leaving = [victim for each in kept for victim in each.victims]
    return {"marks": marks, "arriving": arriving, "leaving": leaving, "dim": bool(marks)}
