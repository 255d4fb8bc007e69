"""A `cached_property` for values that are slow to compute, and that each request computes for itself."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):  # noqa: N801
    """As in Python 3.12. In 3.11 all instances share one lock, so one request would wait for another's."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()
