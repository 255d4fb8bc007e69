"""Where a piece of input came from, and reporting its problems. Lines are found only when needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml
from msgspec import Raw

from scheduler_core.objects.errors import Findings, Problem
from scheduler_core.objects.limits import MAX_WARNINGS
from scheduler_core.objects.unknowns import Unknown

Path = tuple[str | int, ...]
Json = bytes | Raw

YamlParser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_MAX_SHOWN = 80


class RawDocument(NamedTuple):
    """A document, or an item of one, as JSON whatever it was written in."""

    json: Json
    start: tuple[int, int] | None = None
    """For YAML: the line and column, from 0, of a node that holds the entry."""
    path: Path = ()
    """The way from that node to the entry."""
    items: Sequence["RawDocument"] = ()
    """A YAML list's items, which are converted one by one and are absent from `json`."""

    def child(self, json: Json, *steps: str | int) -> "RawDocument":
        return RawDocument(json, self.start, self.path + steps) if self.start else RawDocument(json)


class SourceText(NamedTuple):
    """A file's name and text, for finding the line of a problem."""

    name: str
    text: bytes = b""
    edited: bool = False
    """Whether it is a person's edit of one object. A value that is not known is then a slip."""

    def line_of(self, entry: RawDocument, path: Path = ()) -> int | None:
        """The line of a field, or of the nearest thing around it that was written."""
        if (located := self.text_of(entry)) is None:
            return None
        text, line = located
        return line + _lines_down(text, entry.path + path)

    def text_of(self, entry: RawDocument) -> tuple[bytes, int] | None:
        """A text that begins with the entry, or with the node that holds it, and the number of that line."""
        if entry.start:
            line, column = entry.start
            return b" " * column + self.text.split(b"\n", line)[-1][column:], line + 1
        text = bytes(entry.json)
        offset = self.text.find(text)
        return None if offset < 0 else (text, self.line_at(offset))

    def line_at(self, offset: int) -> int:
        return self.text.count(b"\n", 0, offset) + 1


def printable(text: str, limit: int = _MAX_SHOWN) -> str:
    """Users' text made safe for a message: short, and with control characters spelt out."""
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[:limit])
    return shown + "..." if len(text) > limit else shown


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{printable(step)}" for step in path)
    return "".join(steps).removeprefix(".")


def _lines_down(text: bytes, path: Path) -> int:
    events = iter(YamlParser(text).get_event, None)
    line = 0
    try:
        node: yaml.Event = next(each for each in events if isinstance(each, yaml.NodeEvent))
        for step in path:
            line, node = _step_into(node, step, events)
    except (yaml.YAMLError, StopIteration):
        pass
    return line


def _step_into(node: yaml.Event, step: str | int, events: Iterator[yaml.Event]) -> tuple[int, yaml.Event]:
    index = 0
    while isinstance(node, yaml.CollectionStartEvent):
        first = next(events)
        if isinstance(first, yaml.CollectionEndEvent) or first.start_mark is None:
            break
        in_mapping = isinstance(node, yaml.MappingStartEvent)
        value = next(events) if in_mapping else first
        if step == (getattr(first, "value", None) if in_mapping else index):
            return first.start_mark.line, value
        depth = isinstance(value, yaml.CollectionStartEvent) + 0
        while depth:
            event = next(events)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        index += 1
    raise StopIteration


@dataclass(slots=True, eq=False, repr=False)
class Report:
    """The errors and warnings about one object. It adds the file, line and name to each."""

    _findings: Findings
    source: SourceText
    entry: RawDocument
    kind: str = ""
    namespace: str = ""
    name: str = ""
    stored: bool = False
    """Whether an API server has accepted the object already."""
    refusals: int = 0
    remarks: int = 0
    """Refusals and warnings together."""
    newer: tuple[Path, ...] = ()
    """The values of a stored object that only a newer API server would have accepted."""

    @property
    def may_be_newer(self) -> bool:
        return self.stored and not self.source.edited

    def refuse(self, path: Path, message: str) -> None:
        self.refusals += 1
        self.remarks += 1
        self._findings.refuse(self._problem(path, message))

    def refuse_manifest(self, path: Path, message: str) -> None:
        """Refuses a manifest, but not an object from a cluster: older API servers let some errors pass."""
        if not self.stored:
            self.refuse(path, message)

    def refuse_unless_newer(self, path: Path, message: str) -> None:
        """Refuses a manifest. In an object from a cluster, the value is noted so that it gets a stand-in."""
        if self.may_be_newer:
            self.newer += (path,)
        else:
            self.refuse(path, message)

    def doubt(self, path: Path, message: str) -> None:
        """Accepts a manifest that an API server would refuse, and keeps the answer from being a yes."""
        message += ", or an API server refuses it"
        self.warn(path, message)
        if len(self._findings.unknowns) < MAX_WARNINGS:
            self._findings.unknowns.append(
                Unknown("unmodelled-field", self._subject, f"{dotted(path)}: {message}")
            )

    def warn(self, path: Path, message: str) -> None:
        self.remarks += 1
        self._findings.warn(lambda: str(self._problem(path, message)), (path[-1:], message))

    @property
    def _subject(self) -> str:
        key = f"{self.namespace}/{self.name}" if self.namespace and self.name else self.name
        return printable(f"{self.kind} {key}".strip(), limit=350)

    def _problem(self, path: Path, message: str) -> Problem:
        return Problem(
            message, self.source.name, self._subject, dotted(path), self.source.line_of(self.entry, path)
        )


def mapping_in(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """Empty for a value of another type, which is reported when the object is decoded."""
    return value if isinstance(value := parent.get(key), dict) else {}
