"""The questions that Stowage answers. The command line, REST, GraphQL, jobs and forms are built from here.

A question is a folder of this package whose `question.py` defines `QUESTION`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import import_module
from inspect import cleandoc
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_type_hints

from msgspec import NODEFAULT, inspect

from scheduler_core.manifests.schema import shape_of
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.planning import unread
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Input, Json, QuestionRequest, QuestionResult, bare, distinct
from scheduler_core.planning.splitting import SplitQuestion

RequestT = TypeVar("RequestT", bound=QuestionRequest)
ResultT = TypeVar("ResultT", bound=QuestionResult)

FieldKind = Literal["flag", "integer", "number", "text", "choice", "manifests", "document"]

_FROM_READING = ("warnings", "unknowns")
_KINDS: dict[type, FieldKind] = {
    inspect.BoolType: "flag",
    inspect.IntType: "integer",
    inspect.FloatType: "number",
    inspect.StrType: "text",
    inspect.LiteralType: "choice",
    inspect.CustomType: "manifests",
}


@dataclass(frozen=True)
class RequestField:
    """One field of a request, as an option or a form field needs to know it."""

    name: str
    json_name: str
    kind: FieldKind
    """Of one item, if the field is a list. A struct or a mapping is a "document"."""
    many: bool
    required: bool
    default: Any
    choices: tuple[str, ...]
    minimum: float | None
    maximum: float | None
    help: str
    inputs: tuple[Input, ...]
    """At least one. Each has a label and help, and has flags unless it is the positional manifests."""


@dataclass(frozen=True)
class Question(Generic[RequestT, ResultT]):
    """A request type, a result type, and the function from one to the other."""

    name: str
    """Its folder's name with hyphens. Routes and saved results use it."""
    title: str
    request: type[RequestT]
    """Its docstring is the question's help text."""
    result: type[ResultT]
    answer: Callable[[QuestionContext, RequestT], ResultT]
    """Callers use `ask`."""
    ok_when: str = "the answer is yes"
    """Ends the sentence "It exits 0 when ..."."""
    activity: str = "Answering"
    """Shown while it runs."""
    example: Json = field(default_factory=dict)
    """A request that the demo cluster can answer."""
    split: type[SplitQuestion[RequestT, Any, ResultT]] | None = None
    """How several processes can share the work. Its `answer` is then the question's."""

    def ask(self, context: QuestionContext, request: RequestT) -> ResultT:
        """The answer, with its verdict, its revision, and the warnings about all that went into it."""
        context = unread.for_asking(context, request)
        return self._concluded(context, request, self.answer(context, request))

    def divide(self, context: QuestionContext, request: RequestT) -> SplitQuestion[RequestT, Any, ResultT]:
        """The first step of `ask` in parts, for a question that has a `split`."""
        assert self.split
        return self.split(unread.for_asking(context, request), request)

    def combine(self, work: SplitQuestion[RequestT, Any, ResultT], answers: Iterable[bytes]) -> ResultT:
        """What `ask` would give, from the answers to all parts in order."""
        return self._concluded(work.context, work.request, work.combine_parts(answers))

    def _concluded(self, context: QuestionContext, request: RequestT, result: ResultT) -> ResultT:
        given, catalog = request.normalized(), context.state.catalog
        result.revision, result.kubernetes_version = context.revision, str(context.release)
        unknowns = distinct(context.unknowns, given.unknowns, result.unknowns)
        unlisted = unread.unlisted(catalog, self.name, request, result)
        result.unknowns = distinct(unread.confirmed(catalog, request, unknowns), unlisted)
        said = {*map(str, unknowns), *unread.gap_warnings(catalog.all(UnlistedKind))}
        warnings = distinct(context.warnings, given.warnings, result.warnings, context.scheduler.notes)
        result.warnings = [each for each in warnings if each not in said]
        result.conclude(request.accept)
        return result

    @property
    def help(self) -> str:
        return cleandoc(self.request.__doc__ or "")

    @cached_property
    def fields(self) -> Sequence[RequestField]:
        """The request's fields that people give. `config` is the last."""
        shape, hints = shape_of(self.request), get_type_hints(self.request, include_extras=True)
        assert isinstance(shape, inspect.StructType)
        return [_described(each, hints[each.name]) for each in shape.fields if each.name not in _FROM_READING]


def _described(field: inspect.Field, hint: Any) -> RequestField:
    shape, help_ = bare(field.type), description_of(field.type)
    item = bare(shape.item_type) if isinstance(shape, inspect.VarTupleType) else shape
    kind = _KINDS.get(type(item), "document")
    usual: Json = {
        "flags": () if kind == "manifests" else (f"--{field.name.replace('_', '-')}",),
        "label": field.name.replace("_", " ").capitalize(),
        "help": help_,
    }
    given = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, Input)]
    inputs = [
        replace(each, **{name: value for name, value in usual.items() if not getattr(each, name)})
        for each in given or [Input(document=kind == "document")]
    ]
    return RequestField(
        field.name,
        field.encode_name,
        kind,
        many=item is not shape,
        required=field.required,
        default=None if field.default is NODEFAULT else field.default,
        choices=getattr(item, "values", ()),
        minimum=getattr(item, "ge", None),
        maximum=getattr(item, "le", None),
        help=help_,
        inputs=tuple(inputs),
    )


def description_of(shape: inspect.Type) -> str:
    """What the type's `Meta(description=...)` says."""
    schema = shape.extra_json_schema if isinstance(shape, inspect.Metadata) else None
    return str((schema or {}).get("description", ""))


@cache
def names() -> list[str]:
    """The names of all questions. None is imported, so a command loads only its own."""
    return sorted(each.parent.name.replace("_", "-") for each in Path(__file__).parent.glob("*/question.py"))


def get(name: str) -> Question[Any, Any]:
    question: Question[Any, Any] = import_module(f"{__package__}.{name.replace('-', '_')}.question").QUESTION
    return question


def questions() -> list[Question[Any, Any]]:
    return [get(name) for name in names()]
