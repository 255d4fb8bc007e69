"""Kubernetes' quantity type. The library has no types of our own, so a value travels as tagged bytes."""

import re
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from scheduler_core.cel.errors import SelectorError, UnsupportedSelectorError
from scheduler_core.cel.texts import MARK
from scheduler_core.objects.quantity import MAX_INT64

TAG = f"{MARK}Q".encode()
_NANO = 10**9
_MAX_LENGTH = _MAX_EXPONENT = 100
_FORM = re.compile(r"([+-]?)0*(\d*)(?:\.(\d*))?([eEinumkKMGTP]*[+-]?\d*)", re.ASCII)
_EXPONENT = re.compile(r"[eE]([+-]?\d+)", re.ASCII)
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWERS_OF_TWO = {f"{letter}i": 10 * power for power, letter in enumerate("KMGTPE", 1)}
_WRONG_FORM = "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"


class CelQuantity(NamedTuple):
    """A quantity in an expression."""

    nanos: int
    is_integer: bool
    """Upstream goes by how it was written: 1000m and 1.5Gi are not integers."""
    is_sum: bool = False

    def pack(self) -> bytes:
        is_integer = self.is_integer and abs(self.nanos) <= MAX_INT64 * _NANO
        return b"%s%d %d %d" % (TAG, self.nanos, is_integer, self.is_sum)

    @classmethod
    def unpack(cls, value: bytes | int) -> "CelQuantity":
        if isinstance(value, int):
            return cls(value * _NANO, True)
        if not value.startswith(TAG):
            raise SelectorError("no such overload")
        nanos, is_integer, is_sum = map(int, value.removeprefix(TAG).split())
        return cls(nanos, bool(is_integer), bool(is_sum))

    @classmethod
    def parse(cls, text: str) -> "CelQuantity":
        match = _FORM.fullmatch(text)
        if not text or not match:
            raise SelectorError(_WRONG_FORM)
        sign, whole, fraction, suffix = match[1], match[2] or "0", match[3] or "", match[4]
        written = _EXPONENT.fullmatch(suffix)
        if not written and suffix not in _POWERS_OF_TEN and suffix not in _POWERS_OF_TWO:
            raise SelectorError("unable to parse quantity's suffix")
        if len(text) > _MAX_LENGTH or (written and abs(int(written[1])) > _MAX_EXPONENT):
            raise UnsupportedSelectorError("a quantity has too many digits")
        number = Fraction(int(whole + fraction), 10 ** len(fraction))
        if bits := _POWERS_OF_TWO.get(suffix):
            value = min(number * 2**bits, Fraction(MAX_INT64))
            is_integer = not fraction and len(whole) + bits * 3 // 10 <= 14
        else:
            power = int(written[1]) if written else _POWERS_OF_TEN[suffix]
            value = number * Fraction(10) ** power
            is_integer = power >= len(fraction) and len(whole + fraction) <= 18
        return cls(ceil(value * _NANO) * (-1 if sign == "-" else 1), is_integer)


def quantity(text: str) -> bytes:
    return CelQuantity.parse(text).pack()


def stored_quantity(text: str) -> bytes:
    """A device's capacity. The API server has rewritten it in its shortest form."""
    parsed = CelQuantity.parse(text.strip())
    was_rewritten = parsed.nanos % _NANO == 0 and not text.removesuffix("i")[:-1].isdigit()
    return parsed._replace(is_integer=parsed.is_integer or was_rewritten or text.endswith("000m")).pack()


def add(left: bytes, right: bytes | int, sign: int = 1) -> bytes:
    first, second = CelQuantity.unpack(left), CelQuantity.unpack(right)
    is_integer = first.is_integer and second.is_integer
    return CelQuantity(first.nanos + sign * second.nanos, is_integer, is_sum=True).pack()


def as_integer(value: bytes) -> int:
    amount = CelQuantity.unpack(value)
    if not amount.is_integer:
        raise SelectorError("cannot convert value to integer")
    return amount.nanos // _NANO


def as_float(value: bytes) -> float:
    return CelQuantity.unpack(value).nanos / _NANO
