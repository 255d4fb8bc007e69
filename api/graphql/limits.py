"""What one request may ask for. Its shape is checked before it runs, and its work while it runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any

from graphql import (
    DocumentNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    GraphQLField,
    GraphQLNamedType,
    GraphQLSchema,
    InlineFragmentNode,
    IntValueNode,
    Node,
    OperationDefinitionNode,
    SelectionSetNode,
    VariableNode,
    Visitor,
    get_named_type,
    visit,
)
from strawberry.extensions import SchemaExtension
from strawberry.utils.str_converters import to_camel_case

from api.graphql.paging import MAX_PAGE_SIZE, PAGE_SIZE
from scheduler_core.objects.interrupts import Interrupted, check_interrupt
from scheduler_core.planning import registry

MAX_TOKENS = 10_000
MAX_FIELDS = 400
"""As written. Validation compares fields in pairs."""
MAX_SELECTIONS = 2000
"""With fragments spread out."""
MAX_DEPTH = 15
MAX_ALIASES = 30
MAX_COST = 5_000_000
MAX_VALUES = 200_000
MAX_SECONDS = 20

_MAX_DIGITS = 40
_QUESTIONS = ("whatIf", *(to_camel_case(f"ask_{name.replace('-', '_')}") for name in registry.names()))
_WEIGHTS = {"cutOff": 100, "path": 100, "nodesWithin": 100, **dict.fromkeys(_QUESTIONS, 1_000_000)}


def _refusal(message: str, node: Node | None = None, code: str = "TOO_COMPLEX") -> GraphQLError:
    return GraphQLError(message, node, extensions={"code": code})


class Exhausted(Interrupted):
    """Ends the request. After an ordinary exception, GraphQL would go on to the next field."""


class RequestBudget:
    def __init__(self) -> None:
        self._values = 0
        self._deadline = monotonic() + MAX_SECONDS

    def spend(self) -> None:
        self._values += 1
        if self._values > MAX_VALUES:
            raise Exhausted(f"The answer would hold over {MAX_VALUES:,} values. Ask for smaller pages.")
        check_interrupt()

    def check(self, creating: int = 0) -> None:
        """The query's watch, so that its time runs out inside a field too."""
        if monotonic() > self._deadline:
            raise Exhausted(f"The query ran for over {MAX_SECONDS} seconds. Ask for smaller pages.")

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """For work that no smaller page would shorten."""
        left, self._deadline = self._deadline - monotonic(), inf
        try:
            yield
        finally:
            self._deadline = monotonic() + left


class LimitsExtension(SchemaExtension):
    def on_validate(self) -> Iterator[None]:
        context = self.execution_context
        if context.graphql_document:
            check(context.schema._schema, context.graphql_document, context.variables or {})
        yield

    def resolve(self, _next: Callable[..., Any], root: Any, info: Any, *args: Any, **kwargs: Any) -> Any:
        info.context.budget.spend()
        return _next(root, info, *args, **kwargs)


def check(schema: GraphQLSchema, document: DocumentNode, variables: Mapping[str, Any]) -> None:
    """Refuses a query that is too large. It runs before validation, which is costly and finds the rest."""
    visit(document, _SizeCheck())
    estimate = _CostEstimate(schema, document, variables)
    for operation in document.definitions:
        if isinstance(operation, OperationDefinitionNode) and (cost := estimate.of(operation)) > MAX_COST:
            raise _refusal(
                f"The query's cost is {cost:,} and the limit is {MAX_COST:,}. Nested pages multiply: "
                f"give them a smaller `first` (it is {PAGE_SIZE} unless given).",
                operation,
            )
    estimate.spread_unused_fragments()


class _SizeCheck(Visitor):
    count = 0

    def enter_field(self, node: Node, *_: object) -> None:
        self.count += 1
        if self.count > MAX_FIELDS:
            raise _refusal(f"The query has over {MAX_FIELDS} fields and fragment spreads.")

    enter_fragment_spread = enter_field

    def enter_int_value(self, node: IntValueNode, *_: object) -> None:
        if len(node.value) > _MAX_DIGITS:
            raise _refusal(f"A number has over {_MAX_DIGITS} digits.", node, "BAD_INPUT")


class _CostEstimate:
    """The number of values in the answer if every page is full, with more for those that are hard to find."""

    def __init__(self, schema: GraphQLSchema, document: DocumentNode, variables: Mapping[str, Any]) -> None:
        self._schema, self._given = schema, variables
        self._fragments = {
            each.name.value: each for each in document.definitions if isinstance(each, FragmentDefinitionNode)
        }
        self._used: set[str] = set()
        self._defaults: dict[str, Any] = {}
        self._selections = self._aliases = 0

    def of(self, operation: OperationDefinitionNode) -> int:
        declared = operation.variable_definitions or ()
        self._defaults = {each.variable.name.value: each.default_value for each in declared}
        return self._cost(operation.selection_set, self._schema.query_type, 1, 1, ())

    def spread_unused_fragments(self) -> None:
        """They never run, but validation spreads them out too."""
        for name, fragment in self._fragments.items():
            if name not in self._used:
                self._cost(fragment.selection_set, None, 1, 1, (name,))

    def _cost(
        self,
        selections: SelectionSetNode,
        parent: GraphQLNamedType | None,
        depth: int,
        size: int,
        within: tuple[str, ...],
    ) -> int:
        """`size` is the parent's if that is a page, and `within` names the fragments being spread."""
        cost = 0
        for each in selections.selections:
            self._selections += 1
            if self._selections > MAX_SELECTIONS or len(within) > MAX_DEPTH:
                raise _refusal("The query's fragments spread out into too many fields.")
            if isinstance(each, FieldNode):
                cost += self._field_cost(each, parent, depth, within) * (
                    size if each.name.value == "results" else 1
                )
            elif isinstance(each, InlineFragmentNode):
                kind = (
                    self._schema.get_type(each.type_condition.name.value) if each.type_condition else parent
                )
                cost += self._cost(each.selection_set, kind, depth, size, within)
            elif isinstance(each, FragmentSpreadNode) and (name := each.name.value) in self._fragments:
                fragment = self._fragments[name]
                self._used.add(name)
                kind = self._schema.get_type(fragment.type_condition.name.value)
                if name not in within:
                    cost += self._cost(fragment.selection_set, kind, depth, size, (*within, name))
        return cost

    def _field_cost(
        self, node: FieldNode, parent: GraphQLNamedType | None, depth: int, within: tuple[str, ...]
    ) -> int:
        self._aliases += node.alias is not None
        if self._aliases > MAX_ALIASES:
            raise _refusal(f"The query has over {MAX_ALIASES} aliases.", node)
        name = node.name.value
        field: GraphQLField | None = getattr(parent, "fields", {}).get(name)
        # A field that the type lacks may be introspection, whose depth has a rule of its own.
        if field and depth > MAX_DEPTH:
            raise _refusal(f"The query is over {MAX_DEPTH} fields deep.", node)
        size = self._page_size(node) if field and "first" in field.args else 1
        inner, kind = node.selection_set, get_named_type(field.type) if field else None
        return _WEIGHTS.get(name, 1) + (self._cost(inner, kind, depth + 1, size, within) if inner else 0)

    def _page_size(self, node: FieldNode) -> int:
        size: Any = next((each.value for each in node.arguments or () if each.name.value == "first"), None)
        if isinstance(size, VariableNode):
            size = self._given.get(size.name.value, self._defaults.get(size.name.value))
        if isinstance(size, IntValueNode):
            size = int(size.value)
        if not isinstance(size, int | float):
            return PAGE_SIZE
        if not 0 <= size <= MAX_PAGE_SIZE:
            raise _refusal(f"first: give a number from 0 to {MAX_PAGE_SIZE}", node, "BAD_INPUT")
        return int(size)
