"""Label selectors and node selectors."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from math import inf
from typing import Generic, Literal, NamedTuple, TypeVar

from scheduler_core.objects.meta import Labels, Model

T = TypeVar("T")

_INTEGER = re.compile(r"[+-]?\d{1,30}", re.ASCII)


class LabelSelectorRequirement(Model):
    """An entry of a label selector's `matchExpressions`."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class LabelSelector(Model):
    """A label selector as a manifest writes it. `Selector.of` prepares it for matching."""

    match_labels: Labels = {}
    match_expressions: tuple[LabelSelectorRequirement, ...] = ()


class NodeSelectorRequirement(Model):
    """One condition on a node's labels or name."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()


class NodeSelectorTerm(Model):
    """Conditions that a node must all meet."""

    match_expressions: tuple[NodeSelectorRequirement, ...] = ()
    match_fields: tuple[NodeSelectorRequirement, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        """An empty term matches no node."""
        values = [(each, labels.get(each.key)) for each in self.match_expressions]
        values += [(each, name) for each in self.match_fields]
        return bool(values) and all(
            Requirement(each.key, each.operator, each.values).accepts(value) for each, value in values
        )

    def __str__(self) -> str:
        rules = (*self.match_expressions, *self.match_fields)
        return (
            ",".join(str(Requirement(each.key, each.operator, each.values)) for each in rules) or "<nothing>"
        )


class NodeSelector(Model):
    """Terms of which a node must meet at least one."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)

    def __str__(self) -> str:
        return " or ".join(map(str, self.node_selector_terms))


def as_int64(text: str | None) -> int | None:
    if text is None or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None


class Requirement(NamedTuple):
    """One condition on one label."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value (None when the label is absent) meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = as_int64(value), as_int64(self.values[0]) if len(self.values) == 1 else None
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1:
            sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}[self.operator]
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(NamedTuple):
    """A label selector in canonical form, so that equal selectors hash alike."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def of(selector: LabelSelector | None) -> "Selector":
        """A null selector matches nothing, an empty one everything."""
        if selector is None:
            return NOTHING
        if not selector.match_expressions:
            return Selector.of_labels(selector.match_labels)
        expressions = (
            Requirement(each.key, each.operator, tuple(sorted(each.values)))
            for each in selector.match_expressions
        )
        return Selector.of_labels(selector.match_labels).narrowed(expressions)

    @staticmethod
    def of_labels(labels: Mapping[str, str]) -> "Selector":
        return _selector_of(tuple(labels.items()))

    def narrowed(self, more: Iterable[Requirement]) -> "Selector":
        return Selector(tuple(sorted({*self.requirements, *more})))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for each in self.requirements:
            value = labels.get(each.key)
            if not (value in each.values if each.operator == "In" else each.accepts(value)):
                return False
        return True

    @property
    def anchors(self) -> list[list[tuple[str, str]]]:
        """Groups of labels. Every match carries one label of each group, so an index may use any one group.

        It should use the rarest: charts give most of their labels to many workloads.
        """
        listing = (each for each in self.requirements if each.operator == "In")
        return [[(each.key, value) for value in dict.fromkeys(each.values)] for each in listing]

    def __str__(self) -> str:
        return "<nothing>" if self == NOTHING else ",".join(map(str, self.requirements)) or "<everything>"


@lru_cache(maxsize=32768)
def _selector_of(labels: tuple[tuple[str, str], ...]) -> Selector:
    return Selector(tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels)]))


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", "In"),))


class SelectorIndex(Generic[T]):
    """Values that each have a namespace and a selector. It finds those for a pod without trying them all."""

    def __init__(self, entries: Iterable[tuple[str, Selector, T]]) -> None:
        self._filed: dict[tuple[str, ...], list[tuple[int, Selector, T]]] = {}
        for position, (namespace, selector, value) in enumerate(entries):
            for key in self._rarest_keys(namespace, selector):
                self._filed.setdefault(key, []).append((position, selector, value))

    def __bool__(self) -> bool:
        return bool(self._filed)

    def matching(self, namespace: str, labels: Mapping[str, str]) -> list[T]:
        """In the order in which they were given."""
        found = [
            (position, value)
            for label in ((), *labels.items())
            for position, selector, value in self._filed.get((namespace, *label), ())
            if selector.matches(labels)
        ]
        return [value for _, value in sorted(found)]

    def _rarest_keys(self, namespace: str, selector: Selector) -> list[tuple[str, ...]]:
        """Of the selector's `anchors`, the one under which the least is filed."""
        rarest: list[tuple[str, ...]] = [(namespace,)]
        least = inf
        for labels in selector.anchors:
            keys: list[tuple[str, ...]] = [(namespace, *label) for label in labels]
            if (size := sum([len(self._filed.get(key, ())) for key in keys])) < least:
                rarest, least = keys, size
            if not least:
                break
        return rarest
