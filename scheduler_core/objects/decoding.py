"""msgspec's validation errors, in the words of someone who writes YAML."""

import re
from difflib import get_close_matches
from typing import Any

from msgspec import ValidationError, inspect

_MOST_QUOTED = 80
_TYPES = {
    "object": "a mapping",
    "array": "a list",
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "datetime": "a time such as 2026-01-31T12:00:00Z",
    "null": "nothing",
}
_FOUND = _TYPES | {"int": "a number", "float": "a fraction"}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "above", "<": "below", "": "exactly"}
_PLACE = re.compile(r"(.*) - at (?:`key` in )?`\$([^`]*)`", re.DOTALL)
_STEP = re.compile(r"\.(\w+)|\[[^]]*\]")


def explain(error: ValidationError, kind: Any) -> tuple[str, str]:
    """Where a document does not fit the type, such as `.changes[0].count`, and what is wrong there."""
    placed = _PLACE.fullmatch(str(error))
    text, path = placed.groups() if placed else (str(error), "")
    if match := re.fullmatch(r"Expected `([^`]+)`, got `(\w+)`", text):
        wanted = (_TYPES.get(each, each) for each in match[1].split(" | ") if each != "null")
        return path, f"expected {' or '.join(wanted)}, found {_FOUND.get(match[2], match[2])}"
    if match := re.fullmatch(r"Expected `(?:int|float)` ([<>]=?) (\S+)", text):
        return path, f"must be {_BOUNDS[match[1]]} {float(match[2]):,.15g}"
    if match := re.match(r"Expected `(\w+)` of length ([<>]=|) ?(\d+)", text):
        one, several = ("character", "characters") if match[1] == "str" else ("entry", "entries")
        return path, f"must have {_BOUNDS[match[2]]} {int(match[3]):,} {one if match[3] == '1' else several}"
    if match := re.fullmatch(r"Object missing required field `(.*)`", text):
        return f"{path}.{match[1]}", "is required"
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        names = [each.encode_name for each in getattr(_shape_at(kind, path), "fields", ())]
        listed = f"; the fields here are {', '.join(names)}" if names else ""
        return path, f"unknown field `{_quoted(match[1])}`{_nearest(match[1], names) or listed}"
    if match := re.fullmatch(r"Invalid enum value '?(.*?)'?", text, re.DOTALL):
        shape = _shape_at(kind, path)
        allowed = getattr(getattr(shape, "key_type", shape), "values", ())
        choices = [str(each) for each in allowed if each != ""]
        rule = f"must be one of {', '.join(choices)}" if choices else "is not one of the choices"
        return path, rule + _nearest(match[1], choices)
    return path, text[:1].lower() + text[1:]


def _shape_at(kind: Any, path: str) -> inspect.Type | None:
    shape = _bare(inspect.type_info(kind))
    for name in _STEP.findall(path):
        fields = {each.encode_name: each.type for each in getattr(shape, "fields", ())}
        shape = _bare(fields.get(name) or getattr(shape, "item_type", getattr(shape, "value_type", None)))
    return shape


def _bare(shape: inspect.Type | None) -> inspect.Type | None:
    match shape:
        case inspect.Metadata(inner) | inspect.UnionType((inner, *_)):
            return _bare(inner)
    return shape


def _nearest(word: str, names: list[str]) -> str:
    by_lower = {name.lower(): name for name in names}
    matches = get_close_matches(word[:_MOST_QUOTED].lower(), by_lower, n=1)
    return f"; did you mean {by_lower[matches[0]]}?" if matches else ""


def _quoted(word: str) -> str:
    return ascii(word[:_MOST_QUOTED])[1:-1]
