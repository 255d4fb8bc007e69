"""Splits a text into documents, each as JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from scheduler_core.manifests.source import Json, RawDocument, SourceText, printable
from scheduler_core.manifests.yaml_documents import yaml_documents
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.limits import MAX_DEPTH, MAX_OBJECTS

_LOOKS_LIKE_JSON = re.compile(rb'\s*(?:\[\s*)*(?:\{\s*["}]|\])')
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s|^---|^Cluster info dumped to .*)*", re.M)
_HAND_WRITTEN_BYTES = 2**16
_MAX_YAML_RETRY_BYTES = 2**22
_split = msgspec.json.Decoder(msgspec.Raw).decode_lines


def too_deep(source: str) -> InputError:
    return InputError(Problem(f"nested deeper than the limit of {MAX_DEPTH} levels", source))


def too_many_objects(source: str, limit: int = MAX_OBJECTS) -> InputError:
    return InputError(Problem(f"holds more than the limit of {limit:,} objects", source))


def documents(source: SourceText, findings: Findings, split_items: bool = True) -> Iterator[RawDocument]:
    if not _LOOKS_LIKE_JSON.match(source.text):
        return yaml_documents(source, findings, split_items)
    try:
        return map(RawDocument, _json_documents(source, findings))
    except RecursionError:
        raise too_deep(source.name) from None
    except json.JSONDecodeError as error:
        problem = _json_problem(error, source.name)
    # JSON with comments or trailing commas, or followed by YAML documents, is still YAML.
    if len(source.text) <= _MAX_YAML_RETRY_BYTES:
        try:
            return iter(list(yaml_documents(source, findings, split_items)))
        except InputError:
            pass
    raise InputError(problem)


def _json_documents(source: SourceText, findings: Findings) -> list[Json]:
    # Only the slower parser sees repeated keys, and those occur only in hand-written files.
    if len(source.text) > _HAND_WRITTEN_BYTES:
        try:
            return list(_split(source.text))
        except msgspec.DecodeError:
            pass
    return list(_slow_split(source, findings))


def _slow_split(source: SourceText, findings: Findings) -> Iterator[bytes]:
    def note_repeats(pairs: list[tuple[str, Any]]) -> int:
        last = dict(pairs)
        for key in (key for key, value in pairs if last[key] != value) if len(last) < len(pairs) else ():
            findings.warn(f"{source.name}: the key `{printable(key)}` appears twice; the last value is used")
        return hash(repr(pairs)) if len(source.text) <= _HAND_WRITTEN_BYTES else 0

    decoder = json.JSONDecoder(object_pairs_hook=note_repeats, parse_int=str, parse_float=str)
    text, end = source.text.decode(), 0
    while (gap := _BETWEEN_DOCUMENTS.match(text, end)) and gap.end() < len(text):
        end = decoder.raw_decode(text, gap.end())[1]
        yield _without_surrogates(text[gap.end() : end].encode(), source.name)


def _without_surrogates(document: bytes, source: str) -> bytes:
    """Replaces lone surrogates, which msgspec refuses, by NUL, which is refused only in kept fields."""
    try:
        _split(document)
    except msgspec.DecodeError:
        return to_json(plain(document, source), source)
    return document


def _json_problem(error: json.JSONDecodeError, source: str) -> Problem:
    cut_short = error.pos >= len(error.doc.rstrip()) or (
        "\n" not in error.doc[error.pos :] and "Unterm" in error.msg
    )
    cause = "the file ends in the middle of a document; was it cut short?" if cut_short else error.msg
    cause = cause.removesuffix(" at").removesuffix(" starting")
    column = "" if cut_short else f" at column {error.colno}"
    return Problem(f"not valid JSON: {cause[0].lower()}{cause[1:]}{column}", source, line=error.lineno)


def _float(text: str) -> float | str:
    return float(text) if repr(float(text)) == text else text


def _int(text: str) -> int | str:
    return int(text) if len(text) <= 19 else text


_decode_plain = json.JSONDecoder(parse_float=_float, parse_int=_int, parse_constant=str).decode


def plain(document: Json, source: str) -> Any:
    """Decodes JSON to plain data. A number that would not be written back the same stays text."""
    text = bytes(document)
    if (containers := text.count(b"{") + text.count(b"[")) > MAX_OBJECTS:
        raise too_many_objects(source)
    try:
        data = _decode_plain(text.decode())
    except RecursionError:
        raise too_deep(source) from None
    if containers > MAX_DEPTH:
        level = [data]
        for _ in range(MAX_DEPTH):
            members = (each.values() if isinstance(each, dict) else each for each in level)
            level = [each for group in members for each in group if isinstance(each, dict | list)]
        if level:
            raise too_deep(source)
    return data


def to_json(data: Any, source: str) -> bytes:
    try:
        try:
            return msgspec.json.encode(data)
        except UnicodeEncodeError:
            return re.sub(
                "[\ud800-\udfff]", r"\\u0000", json.dumps(data, ensure_ascii=False, default=str)
            ).encode()
    except RecursionError:
        raise too_deep(source) from None
    except (TypeError, ValueError, OverflowError):
        raise InputError(Problem("holds values that JSON cannot express", source)) from None
