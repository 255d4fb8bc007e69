"""Latencies and bandwidths as people type them into a spreadsheet. Each function raises ValueError."""

import re
from collections.abc import Iterable
from decimal import Decimal

from scheduler_core.manifests.source import printable

_FIGURE = re.compile(
    r"'?([-+\u2212]?) ?([\d.,][\d.,' \u2019]{0,30}?)([eE][-+]?\d{1,2})? ?([^\d.,' ].{0,30})?", re.ASCII
)
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_TIME_UNITS = {
    "ns": "ns|nsec|nanos|nanoseconds?",
    "us": "[u\N{GREEK SMALL LETTER MU}]s(?:ec)?|micros|microseconds?",
    "ms": "ms|msec|millis|milliseconds?",
    "s": "s|sec|seconds?",
}
_RATE = re.compile(r"([kmgt]i?)?(?: ?(?:b|bits?)(?:ps|/s|/sec| s)?|be)?", re.I)
_BYTES = re.compile(r"[kKMGT]?i?B(?:ps|/s|/sec)")


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells use for decimals, where that is beyond doubt."""
    numbers = (match[2].strip() for cell in cells if (match := _FIGURE.fullmatch(cell)))
    return {
        found[-1] for each in numbers if not _GROUPED.fullmatch(each) and (found := re.findall("[.,]", each))
    }


def split(cell: str, marks: set[str], comma_likely: bool) -> tuple[Decimal, str]:
    """The number and its unit. 1,500 is read by the table's other decimal marks, and refused without any."""
    if not (match := _FIGURE.fullmatch(cell)):
        raise ValueError(f"`{printable(cell)}` is not a number with its unit")
    if match[1] not in ("", "+"):
        raise ValueError(f"`{printable(cell)}` is negative")
    digits = re.sub("[' \u2019]", "", match[2])
    if grouped := _GROUPED.fullmatch(digits):
        mark, whole = grouped[1], digits.replace(grouped[1], "")
        if digits.count(mark) > 1 or (marks and mark not in marks):
            digits = whole
        elif marks != {mark} and (mark == "," or comma_likely):
            raise ValueError(f"`{digits}` can be read two ways; write {whole} or {digits}0")
    elif "," in digits and "." in digits:
        digits = digits.replace("," if digits.index(",") < digits.index(".") else ".", "")
    try:
        return Decimal(digits.replace(",", ".") + (match[3] or "")).normalize(), match[4] or ""
    except ArithmeticError:
        raise ValueError(f"`{printable(cell)}` is not a number with its unit") from None


def latency(number: Decimal, unit: str) -> str:
    for name, spellings in _TIME_UNITS.items():
        if re.fullmatch(spellings, unit.casefold()):
            return f"{number:f}{name}"
    if number or unit:
        raise _no_unit(unit, "20us, or head the column like `latency (us)`")
    return "0"


def bandwidth(number: Decimal, unit: str) -> str:
    if _BYTES.fullmatch(unit):
        raise ValueError(f"{unit} is bytes a second; give bits, like 25 Gbit/s")
    match = _RATE.fullmatch(unit)
    if not match or (not unit and 0 < number < 10**6):
        raise _no_unit(unit, "25G, or head the column like `bandwidth (Gbit/s)`")
    prefix = (match[1] or "").capitalize()
    return f"{number:f}{'k' if prefix == 'K' else prefix}"


def _no_unit(unit: str, example: str) -> ValueError:
    return ValueError(
        f"{f'`{printable(unit)}` is not its unit' if unit else 'needs its unit'}; write it like {example}"
    )
