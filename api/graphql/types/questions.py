"""A cluster's field for each question of the registry: `askCapacity`, `askNodePlan` and so on.

The types of the results are generated, but `whatIf` has names and fields of its own.
"""

from collections.abc import Callable
from inspect import Parameter, Signature
from operator import itemgetter
from typing import Annotated, Any, get_args

import strawberry
from strawberry.scalars import JSON
from strawberry.tools import create_type
from strawberry.types.field import StrawberryField

from api import allowance, questions
from api.graphql.paging import Page, SortOrder, page_by_position, paged_field
from api.graphql.scalars import Long
from api.graphql.struct_types import StructTypes, generic
from api.problems import invalid
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.planning import registry
from scheduler_core.planning.answer import (
    AffectedPod,
    BlockedEviction,
    Outcome,
    PlacementReport,
    RolloutReport,
)
from scheduler_core.planning.question import Json
from scheduler_core.planning.registry import Question, RequestField
from scheduler_core.planning.what_if.question import QUESTION as WHAT_IF
from scheduler_core.planning.what_if.result import WhatIfResult
from scheduler_core.store.models import Cluster
from tasks.analyses.questions import read
from tasks.clusters import hash_key

_SCALARS: dict[str, Any] = {"flag": bool, "integer": int, "number": float, "text": str, "choice": str}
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


_RESULT_TYPES = StructTypes()
_casualty = _RESULT_TYPES.declare(AffectedPod, "Casualty")
_blocked = _RESULT_TYPES.declare(BlockedEviction, "Blocked")
_rollout = _RESULT_TYPES.declare(
    RolloutReport, "Rollout", replicas=int, updated=int, old=int, fewest_ready=int
)
_placement = _RESULT_TYPES.declare(
    PlacementReport,
    "Placement",
    devices=list[int],
    nodes=paged_field(nodes, description="With `explain`: each node's scores, or why it was rejected."),
    **dict.fromkeys(("diagnosis", "preemption", "fixes"), JSON | None),
)
_RESULT_TYPES.declare(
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
    removed=generic(list, _casualty),
    rollouts=generic(list, _rollout),
    saved_details=None,
)


def _field(
    question: Question[Any, Any], name: str, description: str, check: Callable[[Json], Json] = dict
) -> StrawberryField:
    fields = question.fields

    def resolve(root: Any, **arguments: object) -> Any:
        given = {each.json_name: _value(root.row, each, arguments.get(each.name)) for each in fields}
        request = read(root.row, question, check(given))
        allowance.charge(root.context.user, heavy=request.is_heavy)
        snapshot = root.cluster.snapshot
        with root.context.budget.untimed():
            return questions.answer(root.row, snapshot, question, request)

    parameters = [Parameter("root", Parameter.POSITIONAL_OR_KEYWORD), *map(_argument, fields)]
    resolve.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    resolve.__name__ = name.replace("-", "_")
    field: StrawberryField = strawberry.field(
        resolve, graphql_type=_RESULT_TYPES.of(question.result) | None, description=description
    )
    return field


def _argument(field: RequestField) -> Parameter:
    kind, notes = _SCALARS.get(field.kind, JSON), [field.help]
    if kind is JSON:
        notes.append("As JSON, or as YAML in a string.")
    elif field.many:
        kind = generic(list, kind)
    notes += [f"One of {', '.join(field.choices)}."] if field.choices else []
    default = Parameter.empty if field.required else None if field.many else field.default
    argument = strawberry.argument(description=" ".join(filter(None, notes)) or None)
    annotation = generic(Annotated, (kind | None if default is None else kind, argument))
    return Parameter(field.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _value(cluster: Cluster, field: RequestField, value: object) -> object:
    if field.kind == "manifests" and isinstance(value, str):
        return read_bytes(value.encode(), field.json_name, hash_key=hash_key(cluster))
    if field.kind == "manifests" and isinstance(value, dict):
        return [value]
    if field.name == "feature_gates" and isinstance(value, str) and "=" in value:
        return value
    if field.kind == "document" and isinstance(value, str):
        return read_document(value.encode(), field.json_name)
    return value


_WHAT_IF_HELP = "Where would the pods go? Like `askWhatIf`, but it needs manifests, a scenario or both."

QuestionFields: Any = create_type(
    "QuestionFields",
    [
        _field(WHAT_IF, "what_if", _WHAT_IF_HELP, questions.with_subject),
        *(_field(each, f"ask_{each.name}", each.help) for each in registry.questions()),
    ],
)
