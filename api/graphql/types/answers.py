"""The types of the questions' results. They are generated, but `whatIf` has names and fields of its own."""

from operator import itemgetter
from typing import Any, get_args

import strawberry
from strawberry.scalars import JSON

from api.graphql.paging import Page, SortOrder, page_by_position, paged_field
from api.graphql.scalars import Long
from api.graphql.struct_types import StructTypes, generic
from api.problems import invalid
from scheduler_core.planning.answer import (
    AffectedPod,
    BlockedEviction,
    Outcome,
    PlacementReport,
    RolloutReport,
)
from scheduler_core.planning.what_if.result import WhatIfResult

_VERDICTS = SortOrder("node verdicts", itemgetter(0))


@strawberry.type(name="NodeVerdict")
class NodeVerdictType:
    node: str
    feasible: bool
    total: Long | None = None
    scores: JSON | None = strawberry.field(default=None, description="By plugin, normalised and weighted.")
    plugin: str | None = strawberry.field(default=None, description="The one that rejected it.")
    reasons: list[str] | None = None
    codes: list[str] | None = None


@strawberry.type(name="Summary")
class SummaryType:
    scheduled: int
    preempts: int
    unschedulable: int
    gated: int = 0


def nodes(root: PlacementReport, feasible: bool | None = None) -> Page[NodeVerdictType] | None:
    if root.nodes is None:
        return None
    found = [each for each in root.nodes.to_json().items() if feasible in (None, each[1]["feasible"])]
    return Page(found, _VERDICTS, lambda each: NodeVerdictType(node=each[0], **each[1]))


def summary(root: WhatIfResult) -> SummaryType:
    return SummaryType(**root.summary)


def placements(root: WhatIfResult, outcome: str | None = None) -> Any:
    if outcome not in (None, *get_args(Outcome)):
        raise invalid("outcome", f"give one of {', '.join(get_args(Outcome))}")
    return page_by_position("placements", root.placements, lambda each: outcome in (None, each.outcome))


RESULT_TYPES = StructTypes()
_casualty = RESULT_TYPES.declare(AffectedPod, "Casualty")
_blocked = RESULT_TYPES.declare(BlockedEviction, "Blocked")
_rollout = RESULT_TYPES.declare(
    RolloutReport, "Rollout", replicas=int, updated=int, old=int, fewest_ready=int
)
_placement = RESULT_TYPES.declare(
    PlacementReport,
    "Placement",
    devices=list[int],
    nodes=paged_field(nodes, description="With `explain`: each node's scores, or why it was rejected."),
    **dict.fromkeys(("diagnosis", "preemption", "fixes"), JSON | None),
)
RESULT_TYPES.declare(
    WhatIfResult,
    "Answer",
    summary=strawberry.field(summary),
    placements=paged_field(
        placements,
        graphql_type=generic(Page, _placement),
        description="In the order in which they were tried.",
    ),
    blocked=generic(list, _blocked),
    lost=generic(list, _casualty),
    stuck=generic(list, _casualty),
    rollouts=generic(list, _rollout),
    saved_details=None,
)
