"""The string functions whose bounds and messages differ in the library from those of Kubernetes."""

from scheduler_core.cel.errors import SelectorError

MARK = "\ufdd0"
"""Starts the bytes of a quantity or a version. It is no character, yet valid UTF-8: format() copies bytes
into a string, and the library crashes when it passes Python a string that is not."""


def formatted(text: str) -> str:
    """The result of format(), which does not take Kubernetes' types."""
    if MARK in text:
        raise SelectorError(
            "error during formatting: string clause cannot be used on a quantity or a version"
        )
    return text


def substring(text: str, start: int, end: int | None = None) -> str:
    if end is not None and start > end:
        raise SelectorError(f"invalid substring range. start: {start}, end: {end}")
    return text[_position(start, len(text)) : None if end is None else _position(end, len(text))]


def char_at(text: str, index: int) -> str:
    return text[_position(index, len(text)) : index + 1]


def index_of(text: str, part: str, start: int = 0) -> int:
    return text.find(part, _position(start)) if part else start


def last_index_of(text: str, part: str, start: int | None = None) -> int:
    if start is None:
        return text.rfind(part)
    if not part:
        return start
    return text.rfind(part, 0, start + len(part)) if _position(start) < len(text) else -1


def _position(index: int, most: int | None = None) -> int:
    if index < 0 or (most is not None and index > most):
        raise SelectorError(f"index out of range: {index}")
    return index
