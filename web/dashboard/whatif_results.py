"""An answer, cut down to what its page shows and its row keeps."""

from collections import Counter
from typing import Any

import msgspec

from scheduler_core.planning.answer import PlacementReport
from scheduler_core.planning.question import to_json
from scheduler_core.planning.what_if.result import WhatIfDetails, WhatIfResult

Json = dict[str, Any]


def result_of(answer: WhatIfResult) -> Json:
    kept, details = answer.placements, answer.details()
    # Only the first of several pods that fail alike is diagnosed.
    causes = {each.message: each.diagnosis.cause for each in reversed(kept) if each.diagnosis}
    head: Json = to_json(msgspec.structs.replace(answer, placements=[]))
    return head | {
        "total": sum(answer.summary.values()),
        "victim_count": sum(details.evictions.values()),
        "placements": [_row(each, causes.get(each.message, ""), details) for each in kept],
        "overlay": _overlay(details, kept),
    }


def _row(placement: PlacementReport, cause: str, details: WhatIfDetails) -> Json:
    report = details.preemptions.get(placement.pod)
    return {
        "pod": placement.pod,
        "outcome": placement.outcome,
        "node": placement.node,
        "message": placement.message,
        "cause": placement.diagnosis.cause if placement.diagnosis else cause,
        "victims": list(placement.victims),
        "evicted_from": placement.evicted_from,
        "rule": report.rule if report else "",
        "breaks": report.breaks if report else [],
        "fixes": msgspec.to_builtins(placement.fixes or []),
    }


def _overlay(details: WhatIfDetails, kept: list[PlacementReport]) -> Json:
    arrivals, evictions = details.arrivals, Counter(details.evictions)
    marks = {
        node: {"tone": "warn", "text": f"+{count}, evicts {evictions[node]}"}
        if evictions[node]
        else {"tone": "good", "text": f"+{count} pod{'s' * (count > 1)}"}
        for node, count in arrivals.items()
    }
    arriving = [
        {"pod": each.pod, "node": each.node, "requests": details.requests[each.pod]}
        for each in kept
        if each.pod in details.requests
    ]
    leaving = [victim for each in kept for victim in each.victims]
    return {"marks": marks, "arriving": arriving, "leaving": leaving, "dim": bool(marks)}
