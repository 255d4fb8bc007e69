"""Amounts stacked into a bar. Positions and sizes are percentages of its length."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple


class BarSlice(NamedTuple):
    kind: str
    """Its CSS class."""
    amount: float
    start: float
    size: float
    title: str


class Bar(NamedTuple):
    slices: list[BarSlice]
    mark: float | None


def bar(
    whole: float, parts: Iterable[tuple[str, float]], mark: float | None = None, titles: Sequence[str] = ()
) -> Bar:
    """`whole` is the amount that fills the bar. A part is a kind and an amount. Empty ones are left out."""
    unit, start, slices = 100 / whole if whole else 0, 0.0, []
    for (kind, amount), title in zip(parts, titles or repeat(""), strict=False):
        if amount > 0:
            slices.append(BarSlice(kind, amount, round(start, 2), round(amount * unit, 2), title))
            start += amount * unit
    return Bar(slices, None if mark is None else round(mark * unit, 2))
