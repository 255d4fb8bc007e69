"""Why an API server would refuse a selector that compiles here: its estimate of cost, and its stricter types.

Upstream takes a value whose size it cannot tell, such as that of `orValue`, to be endless. What is not listed
here counts as small, so this errs towards accepting.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from scheduler_core.cel.analysis import MAX_ENTRIES, MAX_TEXT
from scheduler_core.cel.syntax import ConstantKind, Expr, NodeKind
from scheduler_core.objects.releases import Release

_MAX_COST = 1_000_000
_TOO_COSTLY = "its estimated cost is over the limit"
_ENDLESS = "{} is given a value whose size cannot be estimated; read the attribute by name, after has()"
_MIXED = "the entries of a list or a map must have one type; wrap each in dyn()"
_LITERAL_TYPES = {1: "null", 2: "bool", ConstantKind.INT: "int", 4: "uint", 5: "double"}
_COMPARISONS = ("_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_")
_KEEP_SIZE = ("lowerAscii", "upperAscii", "trim", "substring", "find", "replace")
_READ_ALL = (*_KEEP_SIZE, "contains", "matches", "findAll", "split", "indexOf", "lastIndexOf")
_PARSE = ("quantity", "isQuantity", "semver", "isSemver")
_OPAQUE = ("quantity", "semver")


class Estimate(NamedTuple):
    """What upstream knows of a value. An empty type is one that we do not work out."""

    size: float = 1
    type: str = ""
    item: "Estimate | None" = None
    """What an index gives, and for a list each item."""


_SMALL, _UNSIZED = Estimate(), Estimate(inf)
_KEY = Estimate(MAX_ENTRIES, "string")
_FIELDS = {
    "driver": Estimate(MAX_TEXT, "string"),
    "attributes": Estimate(MAX_ENTRIES, "section", Estimate(MAX_ENTRIES, "map", Estimate(MAX_TEXT, "dyn"))),
    "capacity": Estimate(MAX_ENTRIES, "section", Estimate(MAX_ENTRIES, "map", Estimate(inf, "quantity"))),
}


class _RefusalError(Exception):
    """Ends the estimate at the first reason to refuse."""


@lru_cache(maxsize=1024)
def likely_refusal(expression: str, release: Release) -> str:
    """For an expression that compiles. Empty if no reason is found."""
    from scheduler_core.cel.library import parse  # Clusters without devices never load the library.

    try:
        CostEstimator(release).visit(parse(expression), {"device": Estimate(type="device")}, 1)
    except _RefusalError as error:
        return str(error)
    return ""


class CostEstimator:
    """Adds up a lower bound of upstream's estimate."""

    def __init__(self, release: Release) -> None:
        self._follows_values = release.has("CELSizesFollowValues")
        self._cost: float = 0

    def visit(self, node: Expr, scope: Mapping[str, Estimate], times: float) -> Estimate:
        if node.kind == NodeKind.CONSTANT:
            kind = _LITERAL_TYPES.get(node.constant_kind or 0, "")
            return Estimate(type=kind) if node.text is None else Estimate(len(node.text), "string")
        if node.kind == NodeKind.NAME:
            self._cost += times
            if self._cost > _MAX_COST:
                raise _RefusalError(_TOO_COSTLY)
            return scope.get(node.name, _SMALL)
        if node.kind == NodeKind.LOOP:
            return self._loop(node, scope, times)
        if node.kind == NodeKind.CALL and node.name == "format":
            return _SMALL
        given = [self.visit(child, scope, times) for child in node.children]
        if node.kind == NodeKind.SELECT:
            return Estimate(type="bool") if node.is_presence_test else _field(given[0], node.name)
        if node.kind == NodeKind.CALL:
            if _reads_endless(node.name, given):
                raise _RefusalError(_ENDLESS.format(node.name.strip("_@")))
            return self._result(node.name, given) if given else _SMALL
        is_list = node.kind == NodeKind.LIST
        for group in (given,) if is_list else (given[::2], given[1::2]):
            if len({each.type for each in group} - {""}) > 1 and not node.optional:
                raise _RefusalError(_MIXED)
        item = max(given if is_list else given[1::2], key=lambda each: each.size, default=_SMALL)
        if is_list:
            return Estimate(len(given), "list", self._passed_on(item))
        return Estimate(len(given) // 2, item=self._passed_on(item))

    def _passed_on(self, value: Estimate) -> Estimate:
        """At first, a size was lost on its way through a variable, a literal or dyn()."""
        if self._follows_values or value.type not in ("string", "dyn", "map"):
            return value
        return Estimate(inf, value.type, value.item and self._passed_on(value.item))

    def _loop(self, node: Expr, scope: Mapping[str, Estimate], times: float) -> Estimate:
        over, start, condition, step, result = node.children
        items, first = self.visit(over, scope, times), self.visit(start, scope, times)
        if node.is_bind:
            return self.visit(result, {**scope, node.name: self._passed_on(first)}, times)
        each = {"map": _KEY, "section": _KEY, "list": items.item}.get(items.type)
        known = each if each and len(node.variables) == 1 else _SMALL
        inner = {**scope, node.name: _SMALL} | dict.fromkeys(node.variables, known)
        for part in (condition, step) if items.size else ():
            self.visit(part, inner, times * items.size)
        return _SMALL

    def _result(self, name: str, given: Sequence[Estimate]) -> Estimate:
        first = given[0]
        if name == "_[_]":
            return first.item or _SMALL
        if name in ("_[?_]", "_?._"):
            return _unsized(first.item or _UNSIZED)._replace(type="")
        if name in ("orValue", "value"):
            # Only for attributes and capacities is it sure not to be a number, whose size is known.
            kind = "quantity" if given[-1].type == "quantity" else ""
            return first._replace(type=kind) if first.size == inf else _SMALL
        if name in _KEEP_SIZE:
            return Estimate(first.size, "string")
        if name == "split":
            return Estimate(1, "list", Estimate(inf, "string"))
        if name == "charAt":
            return Estimate(inf, "string")
        if name == "dyn":
            return self._passed_on(first)._replace(type="dyn")
        if name in _OPAQUE:
            return Estimate(inf, name)
        return Estimate(type="int" if name == "size" else "bool" if name in _COMPARISONS else "")


def _unsized(value: Estimate) -> Estimate:
    if value.type not in ("", "dyn", "map", "quantity"):
        return _SMALL
    return Estimate(inf, value.type, value.item and _unsized(value.item))


def _field(parent: Estimate, name: str) -> Estimate:
    if parent.type == "device":
        return _FIELDS.get(name, _SMALL)
    item = parent.item or _SMALL
    return _unsized(item) if parent.type == "section" else item


def _reads_endless(name: str, given: Sequence[Estimate]) -> bool:
    endless = [each.size == inf for each in given]
    if name in ("contains", "matches"):
        return any(endless) and all(each.size for each in given)
    if name in _READ_ALL or name in _PARSE:
        return any(endless[:1])
    if name in ("startsWith", "endsWith", "@in"):
        return any(endless[1:]) and given[-1].type != "map"
    if name == "_+_":
        return all(endless) or (any(endless) and any(each.type == "string" for each in given))
    is_constant = name == "_==_" and any(each.type in _OPAQUE for each in given)
    return name in _COMPARISONS and all(endless) and not is_constant
