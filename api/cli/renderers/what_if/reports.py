"""A what-if's result for a pull request (Markdown) and for a CI system's test tab (JUnit XML)."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from api.cli.listing import EVERYTHING, Listing, Row
from api.cli.placement_text import DEVICES_HEADER
from api.cli.renderers.what_if.table import (
    AUTOSCALING_HEADER,
    ROLLOUT_HEADER,
    autoscaling_rows,
    detail_lines,
    details_of,
    fates,
    given_rows,
    listed_rollouts,
    outcomes_of,
    pod_groups,
    pod_table,
    rollout_row,
    tally,
    trouble_elsewhere,
)
from api.cli.text import counted, printable
from api.cli.verdict_text import accept_hint, accept_option, scope_note, unknowns_heading
from api.unknowns import unknown_rows
from scheduler_core.planning.what_if.result import WhatIfResult

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_CELL = 600
_ROWS_SHOWN = 25
_DETAILS_SHOWN = 5
_LINES_SHOWN = 30
_UNKNOWN_HEADER = ("NOT KNOWN", "CODE", "WHAT TO SUPPLY", "OR ACCEPT IT WITH")
_HEADLINES = {
    "whatif": {
        "yes": "this change fits",
        "no": "this change does not fit",
        "unknown": "whether this change fits is unknown",
    },
    "drain": {
        "yes": "this drain is safe",
        "no": "this drain is not safe",
        "unknown": "whether this drain is safe is unknown",
    },
}


class _TestCase(NamedTuple):
    group: str
    name: str
    lines: list[str]
    tag: Literal["system-out", "failure", "error"] = "system-out"
    type: str = ""


def markdown(result: WhatIfResult, listing: Listing = EVERYTHING, command: str = "whatif") -> str:
    """Trouble comes first, and the rest is folded away or left out to fit in a comment."""
    fine, troubled = pod_groups(result, listing)
    ending, hanging = listed_rollouts(result, listing)
    unknowns = [(*each[:3], accept_option(each)) for each in unknown_rows(result.unknowns)]
    warnings = listing.warnings(result.warnings)
    sections = [
        f"### Stowage: {_HEADLINES[command][result.verdict]}\n\n{tally(result).removesuffix('.')}.",
        escape(_short(f"{scope_note(listing)} {trouble_elsewhere(result, listing)}".strip())),
        f"{unknowns_heading(result)}:\n\n{_table(_UNKNOWN_HEADER, unknowns)}" if unknowns else "",
        _table(ROLLOUT_HEADER, [rollout_row(each) for each in (*hanging, *ending)]),
        _table(*pod_table(troubled)),
        _table(AUTOSCALING_HEADER, autoscaling_rows(result, listing)),
        *(
            _folded(f"Why {escape(_short(pod))}", _block(lines[:_LINES_SHOWN]))
            for pod, lines in islice(details_of(troubled, listing.all_nodes), _DETAILS_SHOWN)
        ),
        _folded(counted(len(warnings), "warning"), _block(warnings[:_LINES_SHOWN])),
        _folded(f"{counted(sum(map(len, fine)), 'pod')} {outcomes_of(fine)}", _table(*pod_table(fine))),
        _folded("Devices given", _table(DEVICES_HEADER, given_rows([*troubled, *fine]))),
    ]
    text = ""
    for section in filter(None, sections):
        if len(text) + len(section) > _MAX_CHARACTERS:
            return f"{text}The rest is too long for a comment; `-o json` has it all.\n"
        text += f"{section}\n\n"
    return text[:-1]


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _MAX_CELL else f"{text[:_MAX_CELL]}..."


def _code(text: str) -> str:
    """Inside a code span nothing is markup, a link or a mention."""
    text = _short(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cell(text: str) -> str:
    # A table is cut at its bars before anything else is read, and parsers differ over a backslash before one.
    return "" if text in ("", "-") else re.sub(r"\\*\|", r"\\|", _code(text))


def _table(header: Row, rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    cells = [[each.capitalize() for each in header], ["---"] * len(header)]
    cells += [list(map(_cell, row)) for row in rows[:_ROWS_SHOWN]]
    more = f"\n\nAnd {len(rows) - _ROWS_SHOWN:,} more." if len(rows) > _ROWS_SHOWN else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + more


def _block(lines: Sequence[str]) -> str:
    text = "\n".join(map(_short, lines))
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}text\n{text}\n{fence}" if lines else ""


def _folded(summary: str, body: str) -> str:
    """The summary is HTML."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>" if body else ""


def junit(result: WhatIfResult, listing: Listing = EVERYTHING, command: str = "whatif") -> str:
    """A test case for each rollout, pod and unknown.

    A case fails exactly when the verdict is no. An unknown is an error: a test that could not be run.
    """
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"stowage {command}")
    ElementTree.SubElement(
        ElementTree.SubElement(suite, "properties"), "property", name="verdict", value=result.verdict
    )
    # CI systems take a report without cases for a broken one.
    nothing = _TestCase("pods", "no pod changes", [tally(result)])
    for each in list(_cases(result, listing)) or [nothing]:
        case = ElementTree.SubElement(suite, "testcase", classname=each.group, name=printable(each.name))
        about = {"type": each.type, "message": printable(each.lines[0])} if each.type else {}
        ElementTree.SubElement(case, each.tag, about).text = "\n".join(map(printable, each.lines))
    for element in (root, suite):
        for name, path in {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}.items():
            element.set(name, str(len(suite.findall(path))))
    notes = filter(None, (scope_note(listing), *listing.warnings(result.warnings)))
    ElementTree.SubElement(suite, "system-err").text = "\n".join(map(printable, notes))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(result: WhatIfResult, listing: Listing) -> Iterator[_TestCase]:
    for row in unknown_rows(result.unknowns):
        yield _TestCase("unknowns", row.subjects, [row.message, accept_hint(row)], "error", row.code)
    for rollout in result.rollouts:
        if listing.has(rollout.workload):
            case = _TestCase("rollouts", rollout.workload, [rollout.message, rollout.strategy])
            yield case._replace(tag="failure", type="hangs") if rollout.outcome == "hangs" else case
    for workload, *_, message in autoscaling_rows(result, listing):
        yield _TestCase("autoscaling", workload, [message])
    for each in (each for each in fates(result) if listing.has(each.pod)):
        case = _TestCase(each.outcome, each.pod, [each.detail])
        if each.placement:
            summary = (each.outcome, each.node and f"on {each.node}", each.detail and f"({each.detail})")
            lines = [" ".join(filter(None, summary)), *detail_lines(each.placement, listing.all_nodes)]
            case = _TestCase("pods", each.pod, lines)
        yield case._replace(tag="failure", type=each.outcome) if each.is_trouble else case
    if elsewhere := trouble_elsewhere(result, listing):
        yield _TestCase("namespaces", "other namespaces", [elsewhere], "failure", "not-listed")
