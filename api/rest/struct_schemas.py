"""The questions' requests and results are msgspec Structs. This gives their OpenAPI 3.0 schemas."""

from typing import Any

import msgspec

from scheduler_core.planning.question import JsonValue, QuestionResult

_NULL = {"type": "null"}


def schema_of(kind: type) -> dict[str, Any]:
    (root,), definitions = msgspec.json.schema_components(
        [kind], schema_hook=_of_value, ref_template="{name}"
    )
    schema = _translated(root, definitions)
    if isinstance(kind, type) and issubclass(kind, QuestionResult):
        schema["required"] = [*schema["required"], "revision", "warnings"]
    return schema


def _of_value(kind: type[JsonValue]) -> dict[str, Any]:
    return schema_of(kind.json_type)


def _translated(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """References are written out in place; none of these types contains itself."""
    schema = dict(schema)
    if "$ref" in schema:
        return _translated(definitions[schema.pop("$ref")] | schema, definitions)
    if choices := schema.pop("anyOf", None):
        others = [_translated(each, definitions) for each in choices if each != _NULL]
        schema |= others[0] if len(others) == 1 else {"anyOf": others}
        return schema | {"nullable": _NULL in choices}
    if "enum" in schema:
        schema["type"] = "string"
    if not schema.get("required"):
        schema.pop("required", None)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _translated(schema[key], definitions)
    if "properties" in schema:
        schema["properties"] = {
            name: _translated(each, definitions) for name, each in schema["properties"].items()
        }
    return schema
