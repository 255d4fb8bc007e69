"""The rows of a what-if's table of pods: one for each pod, or for replicas that fail alike."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from scheduler_core.planning.answer import MainCause, PlacementReport
from scheduler_core.planning.what_if.result import PreemptionBrief, WhatIfResult


class PlacementRow(NamedTuple):
    outcome: str
    report: Any
    diagnosis: MainCause | None
    preemption: PreemptionBrief | None
    stuck: str
    """Why the pod is stuck, if it has a placement as well."""
    replicas: list[str]
    """The other pods that the row stands for."""


def pod_rows(pods: Sequence[tuple[str, Any, MainCause | None, PreemptionBrief | None]]) -> list[PlacementRow]:
    placed = {each.pod for _, each, _, _ in pods if isinstance(each, PlacementReport)}
    stuck = {
        each.pod: each.reason for outcome, each, _, _ in pods if outcome == "stuck" and each.pod in placed
    }
    rows, alike = list[PlacementRow](), dict[Hashable, PlacementRow]()
    for outcome, each, diagnosis, preemption in pods:
        if outcome == "stuck" and each.pod in stuck:
            continue
        row = PlacementRow(outcome, each, diagnosis, preemption, stuck.get(each.pod, ""), [])
        if isinstance(each, PlacementReport) and not (each.node or each.victims):
            fixes = tuple(fix.summary for fix in each.fixes or ())
            family = each.pod.rpartition("-")[0] or each.pod
            first = alike.setdefault(
                (family, outcome, each.evicted_from, each.message, row.stuck, fixes), row
            )
            if first is not row:
                first.replicas.append(each.pod)
                continue
        rows.append(row)
    return sorted(rows, key=lambda each: not each.stuck and each.outcome in ("scheduled", "removed"))


def stuck_and_placed(result: WhatIfResult) -> int:
    """How many stuck pods are counted by their placement too."""
    return len({each.pod for each in result.stuck} & {each.pod for each in result.placements})
