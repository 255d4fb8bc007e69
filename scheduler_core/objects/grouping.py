"""Sorting values into groups."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    """Each key with its values. Both keep the order in which they came."""
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


@lru_cache(maxsize=4096)
def natural_key(name: str) -> str:
    """Sorts rack-2 before rack-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
