"""Works out, without running an expression, what it reads of a device and the most that it can cost.

The library cannot be stopped while it runs, so the cost has to be known first.
"""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.functions import FUNCTIONS, MAX_COMPUTED_PATTERN, TAKE_PATTERNS, regex
from scheduler_core.cel.syntax import Expr, NodeKind
from scheduler_core.objects.releases import Release

MAX_COST = 20_000_000
"""A unit is about one character or list item handled. Kubernetes allows a million of its own larger units."""
MAX_ENTRIES, MAX_TEXT = 32, 64
"""Kubernetes' limits on a device's attributes and capacities, and on the length of each."""
SECTIONS = ("attributes", "capacity")
OWN_DOMAIN = "/"
"""Stands for the domain in `device.attributes[device.driver]`."""
_NODE_COST = 10
_PYTHON_CALL_COST = 200
_COPY_COST = 4
_MAX_TYPE_NODES = 500_000
_IN_PYTHON = {each.name.lower() for each in FUNCTIONS}
_LISTS_IN_PYTHON = {each.name.lower() for each in FUNCTIONS if each.parameters.startswith("list")}
_LOOKUPS = ("_[_]", "_[?_]", "_?._")
_CHOICES = ("_?_:_", "or", "orValue")
_SAME_SIZE = ("dyn", "of", "ofNonZeroValue", "value", "slice", "sort", "@sortByAssociatedKeys", "distinct")
_SAME_TEXT = ("reverse", "lowerAscii", "upperAscii", "trim", "substring", "charAt", "find", "semver")
_QUADRATIC = (
    "contains",
    "equivalent",
    "intersects",
    "distinct",
    "indexOf",
    "lastIndexOf",
    "replace",
    "split",
)


class ValueBound(NamedTuple):
    """What is known of a value: how large it can be, and which part of the device it is."""

    length: int = 1
    item: "ValueBound | None" = None
    """Covers a list's items, or a map's keys and values."""
    part: Literal["", "device", "driver", "section", "domain"] = ""
    section: str = ""
    domain: str | None = None

    @property
    def weight(self) -> int:
        return 1 + self.length * (self.item.weight if self.item else 1)


_SCALAR = ValueBound()
_TEXT = ValueBound(MAX_TEXT)
Scope = Mapping[str, ValueBound]


def _widest(bounds: Iterable[ValueBound | None]) -> ValueBound:
    known = [bound for bound in bounds if bound]
    items = [bound.item for bound in known if bound.item]
    return ValueBound(max((bound.length for bound in known), default=0), _widest(items) if items else None)


def check_type_sizes(tree: Expr) -> None:
    """Comes before the library's checker, which writes out the type of every node in full.

    A list or a map adds to a type. A map such as {a: a} can double it, and so can {}, whose type is inferred.
    """
    nodes = list(tree.walk())
    literals = [each for each in nodes if each.kind in (NodeKind.LIST, NodeKind.MAP)]
    keys = (each.children[::2] for each in literals if each.kind == NodeKind.MAP)
    doublings = sum(not (each and all(key.constant for key in each)) for each in keys)
    if len(nodes) * len(literals) << doublings > _MAX_TYPE_NODES:
        raise UnsupportedSelectorError("it has too many lists and maps")


class SelectorAnalysis:
    """The cost and the reads of one expression, for devices with at most so many domains and entries."""

    def __init__(
        self, tree: Expr, release: Release, domains: int = MAX_ENTRIES, entries: int = MAX_ENTRIES
    ) -> None:
        self.cost = 0
        self.names: set[tuple[str, str, str]] = set()
        """The section, domain and name of each attribute or capacity that it reads."""
        self.whole_sections: set[str] = set()
        """The sections of which it may read anything."""
        self.domain_lookups: set[int] = set()
        """The id() of each node that looks a domain up."""
        self._release = release
        self._domain = ValueBound(entries, _TEXT, "domain")
        # An item of a section is a domain's name or its map.
        self._section = ValueBound(domains, ValueBound(MAX_TEXT, _TEXT), "section")
        self._use(self._visit(tree, {"device": ValueBound(part="device")}, 1))

    def _spend(self, cost: int) -> None:
        self.cost += cost
        if self.cost > MAX_COST:
            raise UnsupportedSelectorError("it could cost too much to evaluate")

    def _use(self, bound: ValueBound, follows: bool = False) -> ValueBound:
        """Notes a use other than a lookup by name. Unless it `follows`, we lose track of the value."""
        if bound.part == "device" or (bound.part == "section" and not follows):
            raise UnsupportedSelectorError(f"it passes {bound.section or 'device'} around as a whole")
        if bound.section:
            self.whole_sections.add(bound.section)
        return ValueBound(bound.length, bound.item)

    def _visit(self, node: Expr, scope: Scope, times: int) -> ValueBound:
        self._spend(times * _NODE_COST)
        if node.kind == NodeKind.CONSTANT:
            return ValueBound(len(node.constant))
        if node.kind == NodeKind.NAME:
            return scope.get(node.name.removeprefix("."), _SCALAR)
        if node.kind == NodeKind.LOOP:
            return self._loop(node, scope, times)
        given = [self._visit(child, scope, times) for child in node.children]
        if node.kind == NodeKind.SELECT:
            found = self._lookup(node, given[0], node.name)
            return _SCALAR if node.is_presence_test else found
        if node.kind != NodeKind.CALL:
            return ValueBound(len(given), _widest([self._use(each) for each in given]))
        if node.name in _LOOKUPS:
            self._spend(times * self._use(given[1]).weight)
            is_own = given[1].part == "driver" and given[0].part == "section"
            return self._lookup(node, given[0], OWN_DOMAIN if is_own else node.children[1].text)
        if node.name == "@in" and given[1].part == "domain":
            self._use(given[0])
            self._lookup(node, given[1], node.children[0].text)
            return _SCALAR
        follows = node.name in ("size", "@in", "_==_", "_!=_")
        given = [self._use(each, follows) for each in given]
        # The library can crash when it passes Python a list of maps.
        if node.name.lower() in _LISTS_IN_PYTHON and given[0].item and given[0].item.item:
            raise UnsupportedSelectorError(f"it calls {node.name}() on a list of lists or maps")
        self._spend(times * (_call_cost(node, given) + _PYTHON_CALL_COST * (node.name.lower() in _IN_PYTHON)))
        result = _call_result(node, given)
        self._spend(times * result.weight)
        return result

    def _lookup(self, node: Expr, within: ValueBound, key: str | None) -> ValueBound:
        if within.part == "device":
            return self._device_field(node, key)
        if within.part == "section":
            self.domain_lookups.add(id(node))
            is_literal_slash = key == OWN_DOMAIN and node.children[-1].text == key
            return self._domain._replace(section=within.section, domain=None if is_literal_slash else key)
        if within.part == "domain" and within.domain is not None and key is not None:
            self.names.add((within.section, within.domain, key))
        else:
            self._use(within)
        return within.item or _SCALAR

    def _device_field(self, node: Expr, name: str | None) -> ValueBound:
        if node.kind != NodeKind.SELECT:
            raise UnsupportedSelectorError("it reads a field of device other than with a plain dot")
        if name in SECTIONS:
            return self._section._replace(section=name)
        if name == "driver":
            return _TEXT._replace(part="driver")
        if name == "allowMultipleAllocations" and self._release.has("DRAConsumableCapacity"):
            return _SCALAR
        raise SelectorError(f"compilation failed: undefined field '{name}'")

    def _loop(self, node: Expr, scope: Scope, times: int) -> ValueBound:
        over, start, condition, step, result = node.children
        items, first = self._visit(over, scope, times), self._visit(start, scope, times)
        if node.is_bind:
            return self._visit(result, {**scope, node.name: first}, times)
        items = self._use(items, follows=True)
        # A list's items are not told from a map's keys, so both variables get the bound of either.
        each = _widest([items.item, _SCALAR])
        inner = {**scope, node.name: first} | dict.fromkeys(node.variables, each)
        rounds = max(items.length, 1)
        self._visit(condition, inner, times * rounds)
        added = self._use(self._visit(step, inner, times * rounds))
        total = ValueBound(rounds * added.length, added.item) if added.item else added
        if added.item:  # Each round copies the list so far, and no copy is freed until the end.
            self._spend(times * rounds * total.length * _COPY_COST)
        return self._visit(result, {**scope, node.name: total}, times)


def _call_cost(node: Expr, given: list[ValueBound]) -> int:
    weights = [each.weight for each in given]
    if node.name in TAKE_PATTERNS and len(given) > 1:
        pattern = node.children[1].text
        size = MAX_COMPUTED_PATTERN if pattern is None else int(regex(pattern).programsize)
        return size * (10 + weights[0] * (weights[0] if node.name == "findAll" else 1) // 10)
    if node.name in _QUADRATIC:
        return sum(weights) + max(weights) * (sorted(weights)[-2:][0]) // 10
    return 0 if node.name in ("size", *_CHOICES) else sum(weights)


def _call_result(node: Expr, given: list[ValueBound]) -> ValueBound:
    name = node.name
    if not given:
        return _SCALAR
    first, last = given[0], given[-1]
    if name in _CHOICES or name in _SAME_SIZE or name in _SAME_TEXT:
        return _widest(given)
    if name == "_+_":
        return ValueBound(first.length + last.length, _widest(given).item)
    if name in ("first", "last", "min", "max"):
        return first.item or _SCALAR
    if name in ("split", "findAll"):
        return ValueBound(first.length + 1, first)
    if name == "replace":
        return ValueBound((first.length + 1) * (_widest(given[2:]).length + 1))
    if name == "join":
        return ValueBound(first.weight + first.length * (last.length if len(given) > 1 else 0))
    if name in ("string", "quote", "format"):
        return ValueBound(32 + (32 if name == "format" else 2) * sum(each.weight for each in given))
    if name == "flatten":
        levels = [first.item]
        while levels[-1]:
            levels.append(levels[-1].item)
        return ValueBound(first.weight, _widest(levels))
    if name == "range":
        length = node.children[-1].number
        if length is None:
            raise UnsupportedSelectorError("it calls lists.range with something other than a number")
        return ValueBound(length, _SCALAR)
    return _SCALAR
