"""A parsed expression as a tree. The library gives and takes one only as the protobuf cel.expr.ParsedExpr."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

from scheduler_core.cel.errors import SelectorError


class NodeKind(IntEnum):
    """What a node is. The value is its field's number in cel.expr.Expr."""

    CONSTANT = 3
    NAME = 4
    SELECT = 5
    CALL = 6
    LIST = 7
    MAP = 8
    LOOP = 9


class ConstantKind(IntEnum):
    """The numbers of the fields of cel.expr.Constant that we read."""

    INT = 3
    STRING = 6
    BYTES = 7


class Expr(NamedTuple):
    """One node of the tree.

    The children of a method call start with its target. Those of a map are keys and values in turn. Those of
    a loop, which macros such as `all` and `cel.bind` become, are its range, the accumulator's first
    value, the condition, the step and the result.
    """

    kind: NodeKind
    name: str = ""
    """Of the variable, the field, the function or a loop's accumulator."""
    children: tuple["Expr", ...] = ()
    is_method: bool = False
    is_presence_test: bool = False
    optional: tuple[int, ...] = ()
    """The positions of a list's or a map's entries that are written with a question mark."""
    variables: tuple[str, ...] = ()
    constant: bytes = b""

    def walk(self) -> Iterator["Expr"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def is_bind(self) -> bool:
        return self.variables == ("#unused",)

    @property
    def constant_kind(self) -> int | None:
        return self.constant[0] >> 3 if self.constant else None

    @property
    def text(self) -> str | None:
        """The value of a string literal."""
        is_text = self.constant_kind == ConstantKind.STRING
        return _text(_fields(self.constant)[ConstantKind.STRING]) if is_text else None

    @property
    def number(self) -> int | None:
        """The value of an integer literal, read as unsigned."""
        is_number = self.constant_kind == ConstantKind.INT
        return _fields(self.constant)[ConstantKind.INT][0] if is_number else None


_LOOP_PARTS = (2, 4, 5, 6, 7)
_LOOP_VARIABLES = (1, 8)


def text_literal(text: str) -> Expr:
    return Expr(NodeKind.CONSTANT, constant=_field(ConstantKind.STRING, text))


def decode_tree(serialized: bytes) -> Expr:
    parsed = _fields(serialized)[2][0]
    return _decode(_fields(parsed)[2][0])


def encode_tree(tree: Expr) -> bytes:
    return _field(1, "type.googleapis.com/cel.expr.ParsedExpr") + _field(
        2, _field(2, _encode(tree, count(1)))
    )


def _decode(data: bytes) -> Expr:
    outer = _fields(data)
    kind = NodeKind(max(outer))
    body = outer[kind][0]
    parts = _fields(body)
    match kind:
        case NodeKind.CONSTANT:
            return Expr(kind, constant=body)
        case NodeKind.NAME:
            return Expr(kind, _text(parts[1]))
        case NodeKind.SELECT:
            return Expr(kind, _text(parts[2]), (_decode(parts[1][0]),), is_presence_test=bool(parts[3]))
        case NodeKind.CALL:
            return Expr(kind, _text(parts[2]), tuple(map(_decode, parts[1] + parts[3])), bool(parts[1]))
        case NodeKind.LIST:
            optional = tuple(_numbers(b"".join(parts[2])))
            return Expr(kind, children=tuple(map(_decode, parts[1])), optional=optional)
        case NodeKind.MAP:
            if parts[1]:
                raise SelectorError(f"compilation failed: undeclared reference to '{_text(parts[1])}'")
            entries = [_fields(entry) for entry in parts[2]]
            children = tuple(_decode(entry[number][0]) for entry in entries for number in (3, 4))
            optional = tuple(position for position, entry in enumerate(entries) if entry[5])
            return Expr(kind, children=children, optional=optional)
        case NodeKind.LOOP:
            children = tuple(_decode(parts[number][0]) for number in _LOOP_PARTS)
            variables = tuple(_text(parts[number]) for number in _LOOP_VARIABLES if parts[number])
            return Expr(kind, _text(parts[3]), children, variables=variables)


def _encode(node: Expr, ids: Iterator[int]) -> bytes:
    children = [_encode(child, ids) for child in node.children]
    parts: list[tuple[int, Any]]
    match node.kind:
        case NodeKind.CONSTANT:
            return _field(2, next(ids)) + _field(node.kind, node.constant)
        case NodeKind.NAME:
            parts = [(1, node.name)]
        case NodeKind.SELECT:
            parts = [(1, children[0]), (2, node.name), (3, node.is_presence_test)]
        case NodeKind.CALL:
            parts = [(1, children.pop(0))] if node.is_method else []
            parts += [(2, node.name), *((3, child) for child in children)]
        case NodeKind.LIST:
            parts = [*((1, child) for child in children), *((2, position) for position in node.optional)]
        case NodeKind.MAP:
            parts = [
                (2, _field(1, next(ids)) + _field(3, key) + _field(4, value) + _field(5, at in node.optional))
                for at, (key, value) in enumerate(zip(children[::2], children[1::2], strict=True))
            ]
        case NodeKind.LOOP:
            parts = [(3, node.name), *zip(_LOOP_PARTS, children, strict=True)]
            # The library evaluates a bind that it recognises lazily, and can then take a value that an
            # earlier loop left behind. Under another name it is an ordinary loop over nothing.
            variables = ("@unused",) if node.is_bind else node.variables
            parts += zip(_LOOP_VARIABLES, variables, strict=False)
    return _field(2, next(ids)) + _field(node.kind, b"".join(_field(*part) for part in parts))


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode()


def _fields(data: bytes) -> defaultdict[int, list[Any]]:
    """The values of a protobuf message by field number."""
    found: defaultdict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        value, at = (8, at) if tag & 7 == 1 else _read_varint(data, at)
        if tag & 7 == 0:
            found[tag >> 3].append(value)
        else:
            found[tag >> 3].append(data[at : at + value])
            at += value
    return found


def _numbers(packed: bytes) -> Iterator[int]:
    at = 0
    while at < len(packed):
        number, at = _read_varint(packed, at)
        yield number


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data
