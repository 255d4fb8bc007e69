"""Converts the scalars of a plain document to the types of their fields."""

from typing import Any

from msgspec import inspect

from scheduler_core.manifests.schema import BOOLEANS


def coerced(data: Any, shape: inspect.Type) -> Any:
    """YAML reads `cpu: 8` as a number, templates write `count: "3"`, and kubectl takes `deployment`."""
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
