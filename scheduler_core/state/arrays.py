"""Array types, and the cache that holds arrays."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Column = NDArray[Any]
Rows = slice | Ints

V = TypeVar("V")

_CELL_BUDGET = 6_000_000
_ABSENT = object()


def cache_capacity(node_count: int) -> int:
    """How many columns one cache may hold: about 48 MB of int64."""
    return min(max(_CELL_BUDGET // max(node_count, 1), 256), 8192)


def numbered(values: Iterable[V]) -> tuple[list[V], Ints]:
    """The distinct values in their first order, and each value's number in that list."""
    numbers: dict[V, int] = {}
    column = np.array([numbers.setdefault(each, len(numbers)) for each in values], np.int64)
    return list(numbers), column


def highest_of(column: Column) -> Any:
    """Like `max`, which takes twice as long. An empty column gives 0."""
    return column.item(column.argmax()) if column.size else 0


def lowest_of(column: Column) -> Any:
    return column.item(column.argmin()) if column.size else 0


class Memo:
    """A bounded cache that empties itself when it is full. That needs no lock, so threads can share one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Hashable, Any] = {}
        self.find = self._values.get
        """The value, or None if it is yet to be built."""

    def get(self, key: Hashable, build: Callable[[], V]) -> V:
        value = self._values.get(key, _ABSENT)
        if value is _ABSENT:
            if len(self._values) >= self._capacity:
                self._values.clear()
            value = self._values[key] = build()
        return value  # type: ignore[no-any-return]
