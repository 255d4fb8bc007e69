"""TopologyLinks from a table, as a spreadsheet saves it: one row for each link, under a header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize
from zlib import crc32

import msgspec

from scheduler_core.manifests.source import RawDocument, SourceText, printable
from scheduler_core.manifests.validation.basics import is_name
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.links import UNTYPED_ENDS, LinkEnd, LinkSpec, TopologyLink
from scheduler_core.objects.meta import ObjectMeta

TABLE_SUFFIXES = (".csv", ".tsv")

_HEAD_BYTES = 2**14
_HEAD_ROWS = 40
_MANIFEST = re.compile(rb"""(?:^[ \t-]*|[{,][\s-]*)["']?(?:apiVersion|kind)["']?\s*:""", re.M)
_TITLES = {
    "name": "name|link|link name",
    "source": "source|src|from|a|end a|a end|end 1|end1",
    "target": "target|destination|dest|dst|to|b|end b|b end|z end|end 2|end2",
    "latency": "latency|delay",
    "bandwidth": "bandwidth|capacity|speed",
}
_FIGURES = ("latency", "bandwidth")
_COLUMN_ADVICE = {
    "latency": ", or head the column like `latency (us)`",
    "bandwidth": ", or head the column like `bandwidth (Gbit/s)`",
}
_REQUIRED = ("source", "target", *_FIGURES)
_SUM = re.compile(r"(?:grand )?(?:totals?|sum|average):?", re.I)
_TYPED_END = re.compile(r"(node|switch|label) ?[:/=] ?(.+)", re.I | re.S)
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


class _TableHeader(NamedTuple):
    """A table's header row: its delimiter, and the position and unit of each column."""

    delimiter: str
    line: int
    columns: dict[str, int]
    units: dict[str, str]


def link_entries(source: SourceText, findings: Findings, in_folder: bool) -> Iterator[RawDocument] | None:
    """The table's links, or None if the text is no table. A request body has no name, so content decides."""
    head = source.text[:_HEAD_BYTES]
    if _MANIFEST.search(head):
        return None
    header = _find_header(head.decode(errors="ignore"))
    missing = [each for each in _REQUIRED if not header or each not in header.columns]
    if header and not missing:
        return _LinkTable(source, header, findings).entries()
    if not source.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES) and len(missing) > 1:
        return None
    if in_folder and len(missing) > 1:
        findings.warn(f"{source.name}: skipped, as it is not a table of links")
        return iter(())
    message = f"a table of links needs a header with {', '.join(_REQUIRED)}; found no {', '.join(missing)}"
    raise InputError(Problem(message, source.name, line=header.line if header else None))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row of the table, with the line on which it begins."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, [" ".join(normalize("NFKC", cell).replace("\u200b", "").split()) for cell in row]
        line = reader.line_num + 1


def _find_header(text: str) -> _TableHeader | None:
    found = (
        _as_header(delimiter, line, row)
        for delimiter in ",;\t|"
        for line, row in islice(_rows(text, delimiter), _HEAD_ROWS)
    )
    best = max(found, key=lambda each: len(each.columns), default=None)
    return best if best and len(best.columns) > 1 else None


def _as_header(delimiter: str, line: int, row: list[str]) -> _TableHeader:
    header = _TableHeader(delimiter, line, {}, {})
    for index, cell in enumerate(row):
        words = " ".join(re.sub(r"[-_()\[\],:*]", " ", cell[:80]).split())
        for column, titles in _TITLES.items():
            unit = "(?: ?(?:in )?(.+))?" if column in _FIGURES else "()"
            if column not in header.columns and (match := re.fullmatch(f"(?:{titles}){unit}", words, re.I)):
                header.columns[column] = index
                header.units[column] = (match[1] or "").lower() if words.isupper() else match[1] or ""
    return header


class _LinkTable:
    """Turns the rows of one table into TopologyLink manifests."""

    def __init__(self, source: SourceText, header: _TableHeader, findings: Findings) -> None:
        self._source, self._header, self._findings = source, header, findings
        self._marks: set[str] = set()
        self._names: Counter[str] = Counter()
        self._pairs: set[frozenset[str]] = set()

    def entries(self) -> Iterator[RawDocument]:
        rows = list(self._link_rows())
        # Some sheets give the units in a second row of the header.
        if (
            rows
            and not any(re.search(r"\d", rows[0][1][each]) for each in _FIGURES)
            and len(rows[0][1]["source"]) < 2
        ):
            units = rows.pop(0)[1]
            self._header.units.update(
                {each: units[each].strip("()[]-") or self._header.units[each] for each in _FIGURES}
            )
        if not rows and not self._findings.problems:
            raise InputError(Problem("the table has no links under its header", self._source.name))
        self._marks = decimal_marks(cells[each] for _, cells in rows for each in _FIGURES)
        for line, cells in rows:
            if link := self._link(line, cells):
                yield RawDocument(msgspec.json.encode(to_manifest(link)), (line - 1, 0))

    def _link_rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        header = self._header
        try:
            rows = list(_rows(self._source.text.decode(), header.delimiter))
        except csv.Error as error:
            raise InputError(Problem(f"not a valid table: {error}", self._source.name)) from None
        titles = next(row for line, row in rows if line == header.line)
        for line, row in rows:
            if line <= header.line or not any(row) or row == titles:
                continue
            cells = {name: row[index] if index < len(row) else "" for name, index in header.columns.items()}
            filled = [cell for cell in row if cell]
            is_sum = _SUM.fullmatch(filled[0]) and not (cells["source"] and cells["target"])
            if (
                is_sum
                or filled[0].startswith("#")
                or (len(filled) == 1 and not any(cells[each] for each in _FIGURES))
            ):
                self._warn(line, "skipped a row that is a note or a total, and not a link")
            elif any(row[len(titles) :]):
                self._refuse(
                    line, "", "has more cells than the header; put quotes around a cell with a comma"
                )
            else:
                yield line, cells

    def _link(self, line: int, cells: dict[str, str]) -> TopologyLink | None:
        problems = len(self._findings.problems)
        figures = {}
        for column in _REQUIRED:
            try:
                if not cells[column]:
                    raise ValueError("is empty")
                if column in _FIGURES:
                    figures[column] = self._figure(column, cells[column])
            except ValueError as error:
                self._refuse(line, column, str(error))
        if len(self._findings.problems) > problems:
            return None
        names = (cells["source"], cells["target"])
        typed = [link_end(name) for name in names]
        ends = tuple(end or LinkEnd(switch=name) for end, name in zip(typed, names, strict=True))
        untyped = ",".join(str(index) for index, end in enumerate(typed) if end is None)
        name = self._name(line, cells.get("name", ""), ends)
        metadata = ObjectMeta(name=name, annotations={UNTYPED_ENDS: untyped} if untyped else {})
        return TopologyLink(metadata, LinkSpec(ends, **figures))

    def _figure(self, column: str, cell: str) -> str:
        number, unit = split(cell, self._marks, comma_likely=self._header.delimiter == ";")
        read = latency if column == "latency" else bandwidth
        return read(number, unit or self._header.units[column], _COLUMN_ADVICE[column])

    def _name(self, line: int, given: str, ends: Iterable[LinkEnd]) -> str:
        sides = [end.node or end.switch or f"{end.label.rpartition('/')[2]}-{end.value}" for end in ends]
        if given:
            name = slug(given)
            self._names[name] += 1
            if self._names[name] > 1:
                self._refuse(line, "name", f"`{printable(given)}` is the name of an earlier link")
            return name
        if frozenset(sides) in self._pairs:
            self._warn(line, "joins the same ends as an earlier row, so it is a second, parallel link")
        self._pairs.add(frozenset(sides))
        name = stem = slug("-to-".join(sides))
        while self._names[name]:
            self._names[stem] += 1
            name = f"{stem}-{self._names[stem]}"
        self._names[name] += 1
        return name

    def _refuse(self, line: int, column: str, message: str) -> None:
        self._findings.refuse(Problem(message, self._source.name, field=column, line=line))

    def _warn(self, line: int, message: str) -> None:
        self._findings.warn(str(Problem(message, self._source.name, line=line)), message)


def link_end(cell: str) -> LinkEnd | None:
    """Parses one end of a link. Returns None for a bare name, which may be a node or a switch."""
    kind, text = (match[1].lower(), match[2]) if (match := _TYPED_END.fullmatch(cell)) else ("", cell)
    if kind in ("node", "switch"):
        return LinkEnd(node=text.lower()) if kind == "node" else LinkEnd(switch=text)
    label, equals, value = text.partition("=")
    return LinkEnd(label=label.strip(), value=value.strip()) if equals or kind else None


def slug(text: str) -> str:
    name = "-".join(re.findall(r"[a-z0-9]+", text.lower()))
    if is_name(text.lower()) and len(text) <= 240:
        return text.lower()
    lossless = text.isascii() and 0 < len(name) <= 240
    return name if lossless else f"{name[:230].rstrip('-') or 'link'}-{crc32(text.encode()):08x}"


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
            decimal = digits.rstrip("0").rstrip(mark) if digits.endswith("0") else f"{digits}0"
            raise ValueError(f"`{digits}` can be read two ways; write {whole} or {decimal}")
    elif "," in digits and "." in digits:
        digits = digits.replace("," if digits.index(",") < digits.index(".") else ".", "")
    try:
        return Decimal(digits.replace(",", ".") + (match[3] or "")).normalize(), match[4] or ""
    except ArithmeticError:
        raise ValueError(f"`{printable(cell)}` is not a number with its unit") from None


def latency(number: Decimal, unit: str, advice: str = "") -> str:
    for name, spellings in _TIME_UNITS.items():
        if re.fullmatch(spellings, unit.casefold()):
            return f"{number:f}{name}"
    if number or unit:
        raise _no_unit(unit, f"20us{advice}")
    return "0"


def bandwidth(number: Decimal, unit: str, advice: str = "") -> str:
    if _BYTES.fullmatch(unit):
        raise ValueError(f"{unit} is bytes a second; give bits, like 25 Gbit/s")
    match = _RATE.fullmatch(unit)
    if not match or (not unit and 0 < number < 10**6):
        raise _no_unit(unit, f"25G{advice}")
    prefix = (match[1] or "").capitalize()
    return f"{number:f}{'k' if prefix == 'K' else prefix}"


def _no_unit(unit: str, example: str) -> ValueError:
    return ValueError(
        f"{f'`{printable(unit)}` is not its unit' if unit else 'needs its unit'}; write it like {example}"
    )
