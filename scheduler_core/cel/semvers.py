"""Kubernetes' semantic version type, which travels as tagged bytes. Its messages reach pods' conditions."""

import json
import re

from scheduler_core.cel.errors import SelectorError
from scheduler_core.cel.texts import MARK

TAG = f"{MARK}V".encode()
_DIGITS = re.compile(r"[0-9]*")
_WORD = re.compile(r"[0-9A-Za-z-]*")


def semver(text: str, normalize: bool = False) -> bytes:
    """Build metadata is dropped, as no comparison reads it."""
    if normalize:
        text = _normalized(text)
    if not text:
        raise SelectorError("Version string empty")
    if text.count(".") < 2:
        raise SelectorError("No Major.Minor.Patch elements found")
    major, minor, rest = text.split(".", 2)
    rest, has_build, build = rest.partition("+")
    patch, has_prerelease, prerelease = rest.partition("-")
    for name, number in (("major", major), ("minor", minor), ("patch", patch)):
        if not _DIGITS.fullmatch(number):
            raise SelectorError(f"Invalid character(s) found in {name} number {_quoted(number)}")
        _check_number(f"{name.title()} number", number)
    for word in prerelease.split(".") if has_prerelease else ():
        _check_word(word, "prerelease", "Prerelease is empty")
        if word.isdigit():
            _check_number("Numeric PreRelease version", word)
    for word in build.split(".") if has_build else ():
        _check_word(word, "build meta data", "Build meta data is empty")
    return TAG + f"{major}.{minor}.{rest}".encode()


def precedence(value: bytes) -> tuple[tuple[int, ...], bool, list[tuple[int, int | str]]]:
    """A key that orders versions. Its first part is the major, minor and patch numbers."""
    if not value.startswith(TAG):
        raise SelectorError("no such overload")
    numbers, _, prerelease = value.removeprefix(TAG).decode().partition("-")
    words: list[tuple[int, int | str]] = [
        (0, int(word)) if word.isdigit() else (1, word) for word in prerelease.split(".")
    ]
    return tuple(map(int, numbers.split("."))), not prerelease, words


def _normalized(text: str) -> str:
    parts = [re.sub(r"^0+(?=[0-9])", "", part) for part in text.removeprefix("v").split(".", 2)]
    parts = ["0" + part if len(part) > 1 and not part[0].isdigit() else part for part in parts]
    if len(parts) < 3 and {"+", "-"} & set(parts[-1]):
        raise SelectorError("short version cannot contain PreRelease/Build meta data")
    return ".".join([*parts, "0", "0"][:3])


def _check_number(name: str, digits: str) -> None:
    if len(digits) > 1 and digits.startswith("0"):
        raise SelectorError(f"{name} must not contain leading zeroes {_quoted(digits)}")
    if not digits or len(digits) > 20 or int(digits) >= 2**64:
        reason = "value out of range" if digits else "invalid syntax"
        raise SelectorError(f"strconv.ParseUint: parsing {_quoted(digits)}: {reason}")


def _check_word(word: str, name: str, if_empty: str) -> None:
    if not word:
        raise SelectorError(if_empty)
    if not _WORD.fullmatch(word):
        raise SelectorError(f"Invalid character(s) found in {name} {_quoted(word)}")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
