"""GraphQL types for the structs of a question's result."""

from inspect import cleandoc
from typing import Any, get_args, get_origin

import strawberry
from msgspec import inspect
from strawberry.scalars import JSON
from strawberry.tools import create_type
from strawberry.types.field import StrawberryField

from api.graphql.paging import Page, page_by_position, paged_field
from api.graphql.scalars import Long
from scheduler_core.manifests.schema import shape_of
from scheduler_core.planning.question import QuestionResult, Request, to_json
from scheduler_core.planning.registry import description_of

_SCALARS: dict[type, Any] = {
    inspect.BoolType: bool,
    inspect.IntType: Long,
    inspect.FloatType: float,
    inspect.StrType: str,
    inspect.LiteralType: str,
}


class StructTypes:
    """Makes each struct's type once. Lists of structs at the top of a result are pages."""

    def __init__(self) -> None:
        self._made: dict[type, Any] = {}

    def of(self, struct: type) -> Any:
        return self._made.get(struct) or self.declare(struct, struct.__name__)

    def declare(self, struct: type, name: str, /, **changed: Any) -> Any:
        """`changed` gives a field another type, a whole `strawberry.field`, or None to leave it out."""
        shape = shape_of(struct)
        assert isinstance(shape, inspect.StructType)
        kept = [each for each in shape.fields if changed.get(each.name, True)]
        fields = [self._field(struct, each, changed.get(each.name)) for each in kept]
        self._made[struct] = create_type(name, fields, description=cleandoc(struct.__doc__ or "") or None)
        return self._made[struct]

    def _field(self, struct: type, field: inspect.Field, given: Any) -> StrawberryField:
        if isinstance(given, StrawberryField):
            return given
        name, kind = field.name, given or self._type(field.type)
        item = get_args(kind)[0] if get_origin(kind) is list else None
        is_json = JSON in (kind, *get_args(kind))

        def value(root: Any) -> Any:
            return to_json(getattr(root, name)) if is_json else getattr(root, name)

        def paged(root: Any) -> Any:
            return page_by_position(name, getattr(root, name))

        is_page = not given and issubclass(struct, QuestionResult) and item in self._made.values()
        made: StrawberryField = (paged_field if is_page else strawberry.field)(
            paged if is_page else value,
            graphql_type=generic(Page, item) if is_page else kind,
            description=description_of(field.type) or None,
        )
        made.python_name = name
        return made

    def _type(self, shape: inspect.Type) -> Any:
        match shape:
            case inspect.Metadata(inner):
                return self._type(inner)
            case inspect.UnionType((inner, inspect.NoneType())):
                return self._type(inner) | None
            case inspect.ListType(item) | inspect.VarTupleType(item):
                return generic(list, self._type(item))
            # A scenario in a result is for sending back, so it stays JSON.
            case inspect.StructType(struct) if not issubclass(struct, Request):
                return self.of(struct)
        return _SCALARS.get(type(shape), JSON)


def generic(origin: Any, argument: Any) -> Any:
    """`origin[argument]`, for a type that is made while the program runs."""
    return origin[argument]
