"""Kubernetes quantities ("500m", "1.5Gi") and Go durations ("20us", "1h30m") in exact integer arithmetic."""

import re
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import NewType

Quantity = NewType("Quantity", str)
ResourceList = dict[str, Quantity]

MAX_INT64 = 2**63 - 1
_MAX_LENGTH = 64
_MAX_EXPONENT = 64
_FORM = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_SUFFIXES = {"n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), **_DECIMAL, **_BINARY}
# With these and a whole number, as nearly every quantity is written, no fraction arises.
_THOUSANDTHS = {"m": 1, "": 1000, **{suffix: size * 1000 for suffix, size in (_DECIMAL | _BINARY).items()}}
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_DURATION_PART = re.compile(r"(\d+\.?\d*|\.\d+) ?(ns|us|ms|s|m|h)", re.ASCII)
_DURATION = re.compile(f"(?:{_DURATION_PART.pattern})+", re.ASCII)
_MICRO_SIGNS = str.maketrans("\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}", "uu")
_MAX_DURATION_LENGTH = 40


@lru_cache(maxsize=65536)
def milli(quantity: str) -> int:
    """Thousandths of a unit, rounded up as the API server rounds them."""
    suffix = quantity.lstrip("0123456789")
    if suffix in _THOUSANDTHS and len(suffix) < len(quantity) < 19:
        return min(int(quantity.removesuffix(suffix)) * _THOUSANDTHS[suffix], MAX_INT64 * 1000)
    match = _FORM.fullmatch(quantity.strip()) if len(quantity) <= _MAX_LENGTH else None
    if not match or abs(int(match[2] or 0)) > _MAX_EXPONENT:
        raise ValueError(f"{quantity[:_MAX_LENGTH]!r} is not a quantity; write it like 500m, 2 or 1.5Gi")
    number, exponent, suffix = match.groups()
    scale = Fraction(10) ** int(exponent) if exponent else _SUFFIXES.get(suffix, 1)
    value = (int(number) if number.isdigit() else Fraction(number)) * scale * 1000
    magnitude = min(ceil(abs(value)), MAX_INT64 * 1000)
    return magnitude if value >= 0 else -magnitude


def whole(quantity: str) -> int:
    """Whole units, rounded up."""
    return -(-milli(quantity) // 1000)


def from_milli(thousandths: int) -> Quantity:
    return Quantity(f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000))


def scheduler_units(resource: str, thousandths: int) -> int:
    """What the scheduler counts in: millicores for cpu, whole units for the rest."""
    return min(thousandths if resource == "cpu" else -(-thousandths // 1000), MAX_INT64)


def readable(resource: str, amount: int) -> str:
    """An amount in scheduler units, for people: "3.2" of cpu, "1.5Gi" of memory."""
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-"):
        for suffix, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def exact_quantity(thousandths: int) -> Quantity:
    """The shortest form with a whole number, such as 8Gi, 25G or 1500m."""
    forms = (
        f"{thousandths // size}{suffix}" for suffix, size in _THOUSANDTHS.items() if not thousandths % size
    )
    return Quantity(min(forms, key=len))


@lru_cache(maxsize=4096)
def nanoseconds(duration: str) -> int:
    text = duration.strip().translate(_MICRO_SIGNS)
    if text == "0":
        return 0
    shown = repr(duration[:_MAX_DURATION_LENGTH])
    if text.startswith("-"):
        raise ValueError(f"{shown} is negative")
    if len(text) > _MAX_DURATION_LENGTH or not _DURATION.fullmatch(text):
        raise ValueError(f"{shown} is not a duration with its unit; write it like 20us, 5ms, 90s or 1h30m")
    total = round(sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in _DURATION_PART.findall(text)))
    if total >= 2**63:
        raise ValueError(f"{shown} is too long a time")
    return total


def scaled(value: int | str | None, default: int | str, total: int, round_up: bool = True) -> int:
    """A number of pods from a number or a percentage."""
    value = default if value is None else value
    if isinstance(value, int):
        return value
    return (int(value.removesuffix("%")) * total + 99 * round_up) // 100
