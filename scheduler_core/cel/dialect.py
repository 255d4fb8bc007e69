"""Where Kubernetes' CEL differs from the library's: what it refuses, and what it evaluates differently."""

import re
from collections.abc import Collection, Mapping
from functools import cache

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.functions import NOT_MODELLED, RENAMED, TAKE_PATTERNS
from scheduler_core.cel.library import parse
from scheduler_core.cel.syntax import ConstantKind, Expr, NodeKind, text_literal
from scheduler_core.objects.releases import Release

_LIST_EXTENSIONS = ("slice", "flatten", "sort", "@sortByAssociatedKeys", "distinct", "reverse", "range")
_SIMPLE_FORMAT = re.compile(r"(?:[^%]|%[sd%])*")

# In these templates A and B are the operands. A value of type bytes is a quantity or a version.
_DOMAIN = "A[?B].orValue({})"
_OPTIONAL_DOMAIN = f"optional.of({_DOMAIN})"
_NOT_OURS = "cel.bind(a, A, type(a) == bytes ? fail('no such overload: {}') : a)"
_BOTH = "cel.bind(a, A, cel.bind(b, B, type(a) == bytes ? {} : {}))"
_SAME = "type({0}) == bytes && comparable(a, {0}) && a.compareTo({0}) == 0"
_OPERATORS = {
    "_==_": _BOTH.format("(comparable(a, b) ? a.compareTo(b) == 0 : fail('no such overload'))", "a == b"),
    "_!=_": _BOTH.format(f"!({_SAME.format('b')})", "a != b"),
    "@in": _BOTH.format(f"b.exists(c, {_SAME.format('c')})", "a in b"),
}
_WORK_ON_BYTES = ("_<_", "_<=_", "_>_", "_>=_", "_+_", "size", "string")


def check_support(tree: Expr) -> None:
    for node in tree.walk():
        if node.constant_kind == ConstantKind.BYTES or (node.kind, node.name) == (NodeKind.NAME, "bytes"):
            raise UnsupportedSelectorError("it uses bytes")
        if node.kind != NodeKind.CALL:
            continue
        if node.name in NOT_MODELLED:
            raise UnsupportedSelectorError(f"it calls {node.name}()")
        if node.name == "cel.@mapInsert":
            raise UnsupportedSelectorError("it calls transformMap() or transformMapEntry()")
        if node.name == "format" and node.children:
            template = node.children[0].text
            if template is None or not _SIMPLE_FORMAT.fullmatch(template):
                raise UnsupportedSelectorError("it calls format() with more than %s and %d")


def check_release(tree: Expr, release: Release) -> None:
    """Refuses what this version's API server does not accept in a new expression."""
    for node in tree.walk():
        if (feature := _feature_needed(node)) and not release.has(feature):
            what = "a macro with two variables" if node.variables else f"this form of {node.name}()"
            raise SelectorError(f"compilation failed: Kubernetes {release} does not accept {what}")


def _feature_needed(node: Expr) -> str | None:
    if len(node.variables) == 2:
        return "CELTwoVariableComprehensions"
    if node.kind == NodeKind.CALL and node.name in ("semver", "isSemver") and len(node.children) == 2:
        return "CELSemverNormalization"
    if node.kind == NodeKind.CALL and node.name in _LIST_EXTENSIONS:
        return "CELListExtensions"
    return None


def check_literals(node: Expr) -> None:
    """Refuses a list or a map that mixes types, except among the arguments of format()."""
    if node.kind == NodeKind.CALL and node.name == "format":
        return
    groups = {NodeKind.LIST: [node.children], NodeKind.MAP: [node.children[::2], node.children[1::2]]}
    for group in groups.get(node.kind, ()):
        if len({child.constant_kind for child in group if child.constant}) > 1:
            raise SelectorError("compilation failed: the entries of a list or a map must have one type")
    for child in node.children:
        check_literals(child)


def rewrite(node: Expr, domain_lookups: Collection[int]) -> Expr:
    """A tree that gives, in the library, what this one gives in Kubernetes."""
    children = [rewrite(child, domain_lookups) for child in node.children]
    if id(node) in domain_lookups:
        # Every domain is there. One that the device does not have is empty.
        if node.is_presence_test:
            return _template("true")
        key = text_literal(node.name) if node.kind == NodeKind.SELECT else children[1]
        return _fill(_OPTIONAL_DOMAIN if "?" in node.name else _DOMAIN, children[0], key)
    if node.kind == NodeKind.CALL and node.name in RENAMED:
        node = node._replace(name=RENAMED[node.name])
    if node.kind == NodeKind.CALL and children and _may_be_ours(node.children[0]):
        if node.name in _OPERATORS:
            return _fill(_OPERATORS[node.name], *children)
        if node.name in _WORK_ON_BYTES:
            named = "string(kubernetes.Semver)" if node.name == "string" else node.name
            children[0] = _fill(_NOT_OURS.format(named), children[0])
    if node.kind == NodeKind.CALL and node.name in TAKE_PATTERNS and node.children[1].text is None:
        children[1] = _fill("smallPattern(A)", children[1])
    node = node._replace(children=tuple(children))
    return _fill("formatted(A)", node) if (node.kind, node.name) == (NodeKind.CALL, "format") else node


def _may_be_ours(node: Expr) -> bool:
    """Whether the value may be a quantity or a version."""
    if node.kind == NodeKind.NAME:
        return not node.name.startswith("@")
    is_arithmetic = node.name in ("_+_", "_-_", "_*_", "_/_", "_%_", "size", "compareTo")
    is_literal = node.kind in (NodeKind.CONSTANT, NodeKind.LIST, NodeKind.MAP)
    return not is_literal and not (node.kind == NodeKind.CALL and is_arithmetic)


def _fill(template: str, *operands: Expr) -> Expr:
    return _substitute(_template(template), dict(zip("AB", operands, strict=False)))


@cache
def _template(text: str) -> Expr:
    return parse(text)


def _substitute(node: Expr, operands: Mapping[str, Expr]) -> Expr:
    if node.kind == NodeKind.NAME and node.name in operands:
        return operands[node.name]
    # The template's own variables get names that no user can write.
    return node._replace(
        name=f"@{node.name}" if node.name in ("a", "b", "c") else node.name,
        variables=tuple("@c" if name == "c" else name for name in node.variables),
        children=tuple(_substitute(child, operands) for child in node.children),
    )
