"""How the views, and the structs that they take and give, appear in the OpenAPI document."""

from typing import Any

import msgspec
from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema_field
from rest_framework import serializers

from api.json_patches import OPERATIONS
from api.problems import MEDIA_TYPE
from api.rest.bodies import JSON_PATCH, MERGE_PATCH
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.question import JsonValue, QuestionResult

MANIFEST_BODY = {"application/yaml": OpenApiTypes.OBJECT, "application/json": OpenApiTypes.OBJECT}
MERGE_PATCH_BODY = {MERGE_PATCH: OpenApiTypes.OBJECT}
_OPERATION = {
    "type": "object",
    "required": ["op", "path"],
    "properties": {
        "op": {"type": "string", "enum": list(OPERATIONS)},
        "path": {"type": "string"},
        "from": {"type": "string"},
        "value": {},
    },
}
PATCH_BODY = {**MERGE_PATCH_BODY, JSON_PATCH: {"type": "array", "items": _OPERATION}}
_IF_MATCH = OpenApiParameter(
    "If-Match", str, OpenApiParameter.HEADER, description="An ETag. If it is out of date, the reply is 412."
)
_NULL = {"type": "null"}


class ProblemPlaceSerializer(serializers.Serializer[None]):
    def get_fields(self) -> dict[str, Any]:
        # Not class attributes: `source` is taken there.
        places = {name: serializers.CharField(required=False) for name in ("source", "object", "field")}
        return {
            "message": serializers.CharField(),
            **places,
            "line": serializers.IntegerField(required=False),
        }


class ProblemSerializer(serializers.Serializer[None]):
    """An RFC 9457 problem document."""

    def get_fields(self) -> dict[str, Any]:
        return {
            **{name: serializers.CharField() for name in ("type", "title", "detail")},
            "status": serializers.IntegerField(),
            "errors": ProblemPlaceSerializer(many=True, required=False),
        }


class OperationSchema(AutoSchema):
    view: Any

    def get_operation_id(self) -> str:
        return f"{self.view.basename}_{self.view.action}".replace("-", "_")

    def get_override_parameters(self) -> list[Any]:
        query = self.view.parameters.get(self.view.action)
        in_path = [
            OpenApiParameter(name, int if name == "id" else str, OpenApiParameter.PATH)
            for name in ("cluster", "kind", "namespace", "name", "username", "id")
            if f"{{{name}}}" in self.path
        ]
        is_conditional = self.view.action in self.view.conditional
        return [*in_path, *([query] if query else []), *([_IF_MATCH] if is_conditional else [])]

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        if (operation := super().get_operation(*args, **kwargs)) is None:
            return None
        problem = self.resolve_serializer(ProblemSerializer, "response").ref
        operation["responses"]["default"] = {
            "description": "An error.",
            "content": {MEDIA_TYPE: {"schema": problem}},
        }
        return operation


class BearerScheme(OpenApiAuthenticationExtension):
    target_class = "api.rest.access.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class CookieScheme(SessionScheme):
    target_class = "api.rest.access.CookieAuthentication"
    name = "session"


def schema_of(kind: type) -> dict[str, Any]:
    """The OpenAPI 3.0 schema of a msgspec Struct."""
    (root,), definitions = msgspec.json.schema_components(
        [kind], schema_hook=_of_value, ref_template="{name}"
    )
    schema = _translated(root, definitions)
    if isinstance(kind, type) and issubclass(kind, QuestionResult):
        schema["required"] = [*schema["required"], "verdict", "unknowns", "revision", "warnings"]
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


@extend_schema_field(schema_of(list[Unknown]))
class UnknownListField(serializers.JSONField):
    pass
