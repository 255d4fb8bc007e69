"""A cluster's field for each question of the registry: `askCapacity`, `askNodePlan` and so on."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

import strawberry
from strawberry.scalars import JSON
from strawberry.tools import create_type
from strawberry.types.field import StrawberryField

from api import allowance, questions
from api.graphql.struct_types import generic
from api.graphql.types.answers import RESULT_TYPES
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.planning import registry
from scheduler_core.planning.question import Json
from scheduler_core.planning.registry import Question, RequestField
from scheduler_core.planning.what_if.question import QUESTION as WHAT_IF
from scheduler_core.store.models import Cluster
from tasks.clusters import hash_key

_SCALARS: dict[str, Any] = {"flag": bool, "integer": int, "number": float, "text": str, "choice": str}


def _field(
    question: Question[Any, Any], name: str, description: str, check: Callable[[Json], Json] = dict
) -> StrawberryField:
    fields = question.fields

    def resolve(root: Any, **arguments: object) -> Any:
        given = {each.json_name: _value(root.row, each, arguments.get(each.name)) for each in fields}
        request = questions.read(root.row, question, check(given))
        allowance.charge(root.context.user, heavy=request.is_heavy)
        snapshot = root.cluster.snapshot
        with root.context.budget.untimed():
            return questions.answer(root.row, snapshot, question, request)

    parameters = [Parameter("root", Parameter.POSITIONAL_OR_KEYWORD), *map(_argument, fields)]
    resolve.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    resolve.__name__ = name.replace("-", "_")
    field: StrawberryField = strawberry.field(
        resolve, graphql_type=RESULT_TYPES.of(question.result) | None, description=description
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
