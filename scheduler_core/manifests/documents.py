"""Splits a JSON or YAML text into documents, each as JSON.

YAML is read without guessing types: a scalar becomes a number or a boolean only if that loses nothing. So the
label `1.10` keeps its zero and `on` stays a word. The schema decides later what a field means.
"""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import msgspec
import yaml

from scheduler_core.manifests.source import Json, RawDocument, SourceText, YamlParser, printable
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt, interruptible
from scheduler_core.objects.limits import ALIAS_ALLOWANCE_BYTES, MAX_ALIAS_RATIO, MAX_DEPTH, MAX_OBJECTS

_LOOKS_LIKE_JSON = re.compile(rb'\s*(?:\[\s*)*(?:\{\s*["}]|\])')
_BETWEEN_DOCUMENTS = re.compile(r"(?:\s|^---|^Cluster info dumped to .*)*", re.M)
_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels"
HAND_WRITTEN_BYTES = 2**16
_MAX_YAML_RETRY_BYTES = 2**22
_split = msgspec.json.Decoder(msgspec.Raw).decode_lines
_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)
_DECIMAL = re.compile(r"-?\d{1,15}\.\d{1,15}", re.ASCII)
_NUMBER_STARTS = frozenset("-0123456789")
_FREE_FORM_KINDS = ("ConfigMap", "CustomResourceDefinition", "Secret")
"""Charts often repeat a key in these, and no answer depends on them."""
_HINTS = (
    (re.compile(rb"^ *\t"), "indent with spaces, not tabs"),
    (re.compile(rb"\{\{"), "this looks like a template; render it first, as with `helm template`"),
)
_FILE_HINTS = (
    (re.compile(rb"\xc2\xa0"), "the file holds non-breaking spaces, which may be the cause"),
    (re.compile(rb"^ */[/*]", re.M), "neither JSON nor YAML has // or /* comments"),
)


def too_deep(source: str) -> InputError:
    return InputError(Problem(_TOO_DEEP, source))


def too_many_objects(source: str, limit: int = MAX_OBJECTS) -> InputError:
    return InputError(Problem(f"holds more than the limit of {limit:,} objects", source))


def documents(source: SourceText, findings: Findings, split_items: bool = True) -> Iterator[RawDocument]:
    if not _LOOKS_LIKE_JSON.match(source.text):
        return _yaml_documents(source, findings, split_items)
    try:
        return map(RawDocument, _json_documents(source, findings))
    except RecursionError:
        raise too_deep(source.name) from None
    except json.JSONDecodeError as error:
        problem = _json_problem(error, source.name)
    # JSON with comments or trailing commas, or followed by YAML documents, is still YAML.
    if len(source.text) <= _MAX_YAML_RETRY_BYTES:
        try:
            return iter(list(_yaml_documents(source, findings, split_items)))
        except InputError:
            pass
    raise InputError(problem)


def _json_documents(source: SourceText, findings: Findings) -> list[Json]:
    # Only the slower parser sees repeated keys, and those occur only in hand-written files.
    if len(source.text) > HAND_WRITTEN_BYTES:
        try:
            return list(_split(source.text))
        except msgspec.DecodeError:
            pass
    return list(_slow_split(source, findings))


def _slow_split(source: SourceText, findings: Findings) -> Iterator[bytes]:
    def note_repeats(pairs: list[tuple[str, Any]]) -> int:
        check_interrupt()
        last = dict(pairs)
        for key in (key for key, value in pairs if last[key] != value) if len(last) < len(pairs) else ():
            findings.warn(f"{source.name}: the key `{printable(key)}` appears twice; the last value is used")
        return hash(repr(pairs)) if len(source.text) <= HAND_WRITTEN_BYTES else 0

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
            members = (each.values() if isinstance(each, dict) else each for each in interruptible(level))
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


def _yaml_documents(source: SourceText, findings: Findings, split_items: bool) -> Iterator[RawDocument]:
    try:
        yield from _YamlReader(source, findings, split_items).documents()
    except yaml.MarkedYAMLError as error:
        # PyYAML's own text would quote the line, which may hold a secret.
        line = error.problem_mark.line if error.problem_mark else 0
        raise InputError(_syntax_problem(source, line, f"{error.problem} {error.context or ''}")) from None
    except yaml.reader.ReaderError as error:
        message = "not JSON or YAML: it holds control characters or binary data"
        raise InputError(Problem(message, source.name, line=source.line_at(error.position))) from None


def _syntax_problem(source: SourceText, line: int, cause: str) -> Problem:
    written = source.text.split(b"\n", line + 1)[line : line + 1]
    hints = [hint for pattern, hint in _HINTS if written and pattern.search(written[0])]
    hints += [hint for pattern, hint in _FILE_HINTS if pattern.search(source.text)]
    return Problem("; ".join([f"not valid YAML: {cause.strip()}", *hints]), source.name, line=line + 1)


def _unquoted(text: str) -> Any:
    if text[:1] not in _NUMBER_STARTS:
        return _WORDS.get(text, text)
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and msgspec.json.encode(float(text)) == text.encode():
        return float(text)
    return text


def _may_matter(document: Any) -> bool:
    return not isinstance(document, dict) or document.get("kind") not in _FREE_FORM_KINDS


class _YamlReader:
    """Builds one JSON document after another from the YAML parser's events."""

    def __init__(self, source: SourceText, findings: Findings, split_items: bool) -> None:
        self._source = source
        self._findings = findings
        self._split_items = split_items
        self._next = YamlParser(source.text).get_event
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._items: list[RawDocument] = []
        self._aliased_bytes = 0
        self._repeats: list[Problem] = []
        """The repeated keys of the objects that are being read. They matter only in some kinds."""

    def documents(self) -> Iterator[RawDocument]:
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent):
                self._items = []
                entry = self._entry(event, 0)
                if entry.json != b"null":
                    yield entry._replace(items=self._items)

    def _entry(self, event: Any, depth: int) -> RawDocument:
        outer, self._repeats = self._repeats, []
        value = self._node(event, depth)
        repeats, self._repeats = self._repeats, outer
        for problem in repeats if repeats and _may_matter(value) else ():
            self._findings.warn(str(problem), problem.message)
        return RawDocument(self._encode(value, event), (event.start_mark.line, event.start_mark.column))

    def _encode(self, value: Any, event: Any) -> bytes:
        try:
            return msgspec.json.encode(value)
        except RecursionError:
            self._refuse(event, _TOO_DEEP)

    def _node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.ScalarEvent:
            value = _unquoted(event.value) if event.implicit[0] else self._quoted_or_tagged(event)
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth >= MAX_DEPTH:
            self._refuse(event, _TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = [self._node(each, depth + 1) for each in self._members()]
        if event.anchor:
            self._anchors[event.anchor] = (value, len(self._encode(value, event)))
        return value

    @staticmethod
    def _quoted_or_tagged(event: Any) -> Any:
        typed = event.tag and event.tag.endswith((":int", ":bool", ":null", ":float"))
        return _unquoted(event.value) if typed else event.value

    def _members(self) -> Iterator[Any]:
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            check_interrupt()
            yield event

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: list[Any] = []
        while type(key := self._next()) is not yaml.MappingEndEvent:
            check_interrupt()
            name = key.value if type(key) is yaml.ScalarEvent and not key.anchor else self._odd_key(key)
            event = self._next()
            if (
                depth == 1
                and name == "items"
                and self._split_items
                and type(event) is yaml.SequenceStartEvent
            ):
                self._take_items(mapping, key)
                continue
            value = self._node(event, depth)
            if name == "<<" and key.implicit[0]:
                merged += (sources := value if isinstance(value, list) else [value])
                if not all(isinstance(each, dict) for each in sources):
                    self._refuse(key, "`<<` can merge only mappings")
                continue
            if name in mapping:
                self._repeated(key, name, mapping[name] != value)
            mapping[name] = value
        inherited = {key: each for defaults in reversed(merged) for key, each in defaults.items()}
        return inherited | mapping if merged else mapping

    def _take_items(self, mapping: dict[str, Any], key: Any) -> None:
        """A dump's items are kept as compact JSON; as dicts they would take ten times the memory."""
        if "items" in mapping:
            self._repeated(key, "items", differs=True)
        mapping["items"] = []
        self._items = [self._entry(each, 2) for each in self._members()]

    def _odd_key(self, event: Any) -> str:
        if isinstance(event, yaml.CollectionStartEvent):
            raise InputError(_syntax_problem(self._source, event.start_mark.line, "a key must be text"))  # type: ignore[union-attr]
        value = self._node(event, 0)
        if isinstance(value, dict | list):
            self._refuse(event, "not valid YAML: a key must be text")
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    def _repeated(self, key: Any, name: str, differs: bool) -> None:
        line = key.start_mark.line + 1
        if name in ("apiVersion", "kind", "items") and key.start_mark.column == 0:
            self._refuse(key, f"`{name}` appears twice in one document; put a `---` line between objects")
        if differs:
            message = f"the key `{printable(name)}` appears twice; the last value is used"
            self._repeats.append(Problem(message, self._source.name, line=line))

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            self._refuse(event, "not valid YAML: an alias (*name) has no complete anchor (&name) before it")
        value, size = self._anchors[event.anchor]
        self._aliased_bytes += size
        if self._aliased_bytes > ALIAS_ALLOWANCE_BYTES + MAX_ALIAS_RATIO * len(self._source.text):
            limit = f"{ALIAS_ALLOWANCE_BYTES >> 20} MiB plus {MAX_ALIAS_RATIO} times the file's size"
            self._refuse(event, f"aliases expand to more than the limit of {limit}")
        return value

    def _refuse(self, event: Any, message: str) -> NoReturn:
        raise InputError(Problem(message, self._source.name, line=event.start_mark.line + 1))
