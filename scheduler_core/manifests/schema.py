"""Turns JSON into typed objects. Clean input is decoded directly; other input is coerced field by field."""

import re
from collections import deque
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect

from scheduler_core.manifests.fields import IGNORED, NOT_MODELLED
from scheduler_core.manifests.secrets import is_kept_annotation
from scheduler_core.manifests.source import Json, Path, Report, printable
from scheduler_core.objects.limits import MAX_WARNINGS

T = TypeVar("T")

BOOLEANS = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,30}(?:\.0*)?(?:[eE]\+?\d{1,2})?", re.ASCII)
_OCTAL_OR_HEX = re.compile(r"0o?[0-7]{1,21}|0x[0-9a-fA-F]{1,16}")
_SHAPES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}
_UNREAD_FIELDS = frozenset().union(*IGNORED.values())
"""One of these that is misspelt or misplaced changes no answer, and gets no warning."""


def nearest(word: str, names: Iterable[str], cutoff: float = 0.75) -> str | None:
    by_lower = {name.lower(): name for name in names}
    word = word[:100].lower()
    started = [name for name in by_lower if len(word) >= 6 and name.startswith(word)]
    matches = get_close_matches(word, by_lower, n=1, cutoff=cutoff) or started
    return by_lower[matches[0]] if matches else None


def did_you_mean(word: str, names: Iterable[str], cutoff: float = 0.75) -> str:
    """The end of a message that suggests the nearest name. It is empty if none is near."""
    return f"; did you mean {meant}?" if (meant := nearest(word, names, cutoff)) else ""


@cache
def decoder(model: type[T]) -> Callable[[Json], T]:
    return msgspec.json.Decoder(model).decode


@cache
def strict_decoder(model: type) -> Callable[[Json], object]:
    """Raises ValidationError at any field that Kubernetes does not have, at the speed of decoding."""
    return msgspec.json.Decoder(_strict_type(shape_of(model))).decode


def shape_of(model: type) -> inspect.Type:
    """Inspecting a type is slow enough to show in the time of a request, so each is inspected once."""
    return _object_shapes()[model] if model in IGNORED else _other_shape(model)


_other_shape = cache(inspect.type_info)


@cache
def _object_shapes() -> dict[type, inspect.Type]:
    """The kinds and their parts, in one pass. One by one, each workload would inspect a pod's spec again."""
    return dict(zip(IGNORED, inspect.multi_type_info(IGNORED), strict=True))


@cache
def fields_of(model: type) -> dict[str, inspect.Field]:
    return {each.encode_name: each for each in cast(inspect.StructType, shape_of(model)).fields}


def without_null(shape: inspect.Type) -> inspect.Type:
    return shape.types[0] if isinstance(shape, inspect.UnionType) and len(shape.types) == 2 else shape


def _strict_type(shape: inspect.Type) -> Any:
    shape = without_null(shape)
    if isinstance(shape, inspect.VarTupleType) and (item := _strict_type(shape.item_type)) is not msgspec.Raw:
        return list[item]  # type: ignore[valid-type]
    if isinstance(shape, inspect.DictType) and (value := _strict_type(shape.value_type)) is not msgspec.Raw:
        return dict[str, value]  # type: ignore[valid-type]
    if isinstance(shape, inspect.StructType) and shape.cls in IGNORED:
        return _strict_struct(shape.cls)
    return msgspec.Raw


@cache
def _strict_struct(model: type) -> type:
    members = dict.fromkeys(IGNORED[model], msgspec.Raw)
    members |= {name: _strict_type(each.type) for name, each in fields_of(model).items()}
    fields = [(name, member, None) for name, member in members.items()]
    return msgspec.defstruct(model.__name__, fields, forbid_unknown_fields=True, gc=False)


def coerce(data: Any, model: type[T], report: Report) -> T | None:
    """Converts plain data to a typed object. Returns None if there were problems, and reports them."""
    before = report.refusals
    clean = _Coercer(model, report).value(data, shape_of(model), ())
    return msgspec.convert(clean, model) if report.refusals == before else None


@lru_cache(maxsize=256)
def _valid_paths(root: type, name: str) -> list[Path]:
    """The places in a kind of object where a field of this name belongs."""
    homes = []
    queue: deque[tuple[Path, inspect.Type]] = deque([((), shape_of(root))])
    while queue:
        path, shape = queue.popleft()
        shape = without_null(shape)
        if isinstance(shape, inspect.VarTupleType):
            queue.append(((*path[:-1], f"{path[-1]}[]"), shape.item_type))
        elif isinstance(shape, inspect.StructType) and shape.cls in IGNORED:
            homes += [(*path, name)] if name in fields_of(shape.cls) else []
            queue.extend(((*path, key), each.type) for key, each in fields_of(shape.cls).items())
    return homes


def _nearest_valid_path(root: type, path: Path) -> str | None:
    here = [step for step in path if isinstance(step, str)]

    def distance(home: Path) -> int:
        steps = [str(step).removesuffix("[]") for step in home]
        shared = next((i for i, (a, b) in enumerate(zip(here, steps, strict=False)) if a != b), len(steps))
        return len(here) + len(steps) - 2 * shared

    homes = _valid_paths(root, here[-1])
    return ".".join(map(str, min(homes, key=distance))) if homes else None


@lru_cache(maxsize=1024)
def _nearest_field(model: type, name: str, stored: bool) -> str | None:
    if not stored:
        return nearest(name, [*fields_of(model), *IGNORED[model]])
    # It is a newer field, unless it looks just like a slip in an edited export.
    return nearest(name, [each for each in fields_of(model) if abs(len(each) - len(name)) < 2], cutoff=0.85)


class _Coercer:
    """Converts plain data to fit a type, and reports each field that cannot be converted.

    Messages give the type of what was found and never its value, which could be a misplaced secret.
    """

    def __init__(self, root: type, report: Report) -> None:
        self._root = root
        self._report = report

    def value(self, data: Any, shape: inspect.Type, path: Path) -> Any:
        shape = without_null(shape)
        match shape:
            case inspect.StrType():
                return self._text(data, path)
            case inspect.StructType() if isinstance(data, dict):
                return self._struct(data, shape, path)
            case inspect.DictType() if isinstance(data, dict):
                return {
                    self._text(key, path): self.value(each, shape.value_type, (*path, key))
                    for key, each in data.items()
                    if each is not None and (path[-1] != "annotations" or is_kept_annotation(key))
                }
            case inspect.VarTupleType() if isinstance(data, list):
                members = ((index, each) for index, each in enumerate(data) if each is not None)
                return [self.value(each, shape.item_type, (*path, index)) for index, each in members]
            case inspect.DictType() if data == []:
                return {}
            case inspect.StructType() | inspect.DictType():
                return self._wrong("a mapping", data, path)
            case inspect.VarTupleType():
                return [] if data == {} else self._wrong("a list", data, path)
            case inspect.IntType():
                return self._integer(data, path)
            case inspect.BoolType():
                known = BOOLEANS.get(str(data).lower())
                return self._wrong("true or false", data, path) if known is None else known
            case inspect.LiteralType():
                return self._choice(data, [str(each) for each in shape.values], path)
            case inspect.DateTimeType():
                return self._time(data, path)
        return data if type(data) is int else self._text(data, path)

    def _struct(self, data: dict[str, Any], shape: inspect.StructType, path: Path) -> dict[str, Any]:
        fields = fields_of(shape.cls)
        clean = {}
        for name, each in data.items():
            if each is None:
                continue
            if name not in fields:
                if shape.cls in IGNORED and name not in IGNORED[shape.cls]:
                    self._unknown(shape.cls, (*path, name))
            elif (
                each != ""
                or fields[name].required
                or isinstance(without_null(fields[name].type), inspect.StrType)
            ):
                clean[name] = self.value(each, fields[name].type, (*path, name))
        for name, field in fields.items():
            if field.required and name not in clean:
                slip = nearest(name, data.keys() - fields.keys())
                hint = f"; is `{printable(slip)}` a slip for it?" if slip else ""
                self._report.refuse((*path, name), f"is required{hint}")
        return clean

    def _unknown(self, model: type, path: Path) -> None:
        name = str(path[-1])
        if reason := NOT_MODELLED.get(model, {}).get(name):
            self._report.warn(path, reason)
        elif self._report.remarks > MAX_WARNINGS:
            # Looking for what was meant is slow, and this one will only be counted.
            self._report.warn(path, "unknown field, ignored")
        elif home := _nearest_valid_path(self._root, path):
            self._report.warn(path, f"is ignored here; it belongs at {home}")
        elif (meant := _nearest_field(model, name, self._report.stored)) in fields_of(model):
            self._report.warn(path, f"unknown field, ignored; did you mean {meant}?")
        elif not (self._report.stored or meant or name in _UNREAD_FIELDS):
            self._report.warn(path, "unknown field, ignored")

    def _text(self, data: Any, path: Path) -> Any:
        if isinstance(data, str):
            if "\0" in data:
                self._report.refuse(path, "holds a NUL character or invalid Unicode")
            return data
        if isinstance(data, dict | list):
            return self._wrong("text", data, path)
        return str(data).lower()

    def _integer(self, data: Any, path: Path) -> Any:
        text = str(data).strip() if isinstance(data, str | int | float) else ""
        if _OCTAL_OR_HEX.fullmatch(text):
            # As kubectl reads them.
            return int(text, 16 if "x" in text else 8)
        if _WHOLE_NUMBER.fullmatch(text):
            return int(Decimal(text))
        return self._wrong("a whole number", data, path)

    def _choice(self, data: Any, choices: list[str], path: Path) -> Any:
        if data not in choices:
            hint = did_you_mean(data, choices, cutoff=0.6) if isinstance(data, str) else ""
            self._report.refuse(path, f"must be one of {', '.join(filter(None, choices))}{hint}")
        return data

    def _time(self, data: Any, path: Path) -> Any:
        try:
            time = datetime.fromisoformat(data)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (TypeError, ValueError, OverflowError):
            return self._wrong("a time such as 2026-01-31T12:00:00Z", data, path)

    def _wrong(self, expected: str, data: Any, path: Path) -> Any:
        found = _SHAPES.get(type(data), "a fraction" if isinstance(data, float) else "a number")
        self._report.refuse(path, f"expected {expected}, found {found}")


def coerced(data: Any, shape: inspect.Type) -> Any:
    """Converts scalars to their fields' types, as with `cpu: 8`, `count: "3"` and `kind: deployment`."""
    match shape:
        case inspect.Metadata():
            return coerced(data, shape.type)
        case inspect.UnionType():
            return coerced(data, shape.types[0])
        case inspect.StructType() if isinstance(data, dict):
            types = {each.encode_name: each.type for each in shape.fields}
            return {key: coerced(each, types[key]) if key in types else each for key, each in data.items()}
        case inspect.DictType() if isinstance(data, dict):
            return {key: coerced(each, shape.value_type) for key, each in data.items()}
        case inspect.VarTupleType() if isinstance(data, list | tuple):
            return [coerced(each, shape.item_type) for each in data]
        case inspect.BoolType() if isinstance(data, str):
            return BOOLEANS.get(data.lower(), data)
        case inspect.LiteralType() if isinstance(data, str):
            return next((each for each in shape.values if str(each).lower() == data.lower()), data)
        case inspect.StrType() if isinstance(data, int | float):
            return str(data).lower()
        case inspect.IntType() | inspect.FloatType() if isinstance(data, str | float):
            return _number(data)
    return data


def _number(data: str | float) -> object:
    try:
        number = float(data)
    except ValueError:
        return data
    return int(number) if number.is_integer() else number
