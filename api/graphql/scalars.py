"""Values that GraphQL has no type for."""

from collections.abc import Mapping
from typing import Any, NewType

import strawberry

Long = NewType("Long", int)

SCALARS: Mapping[object, Any] = {
    Long: strawberry.scalar(
        name="Long", description="A whole number that may exceed 32 bits. A JSON number.", serialize=int
    )
}


def micros(nanoseconds: float) -> float:
    return nanoseconds / 1000


def as_is(value: object) -> Any:
    """For an engine's result that has the attributes which its GraphQL type declares."""
    return value
