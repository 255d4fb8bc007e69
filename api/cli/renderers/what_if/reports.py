"""A what-if's result for a pull request (Markdown) and for a CI system's test tab (JUnit XML)."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from itertools import islice
from xml.etree import ElementTree

from api.cli.renderers.what_if.table import (
    ROLLOUT_HEADER,
    Row,
    detail_lines,
    placement_row,
    rollout_row,
    tally,
    trouble_rows,
    without_repeated_fixes,
    without_unused_origin,
)
from api.cli.text import counted, printable
from scheduler_core.planning.what_if.result import WhatIfResult

# GitHub refuses a comment of more than 65,536 characters.
_MAX_CHARACTERS = 60_000
_MAX_CELL = 600
_ROWS_SHOWN = 25
_DETAILS_SHOWN = 5
_LINES_SHOWN = 30


def markdown(result: WhatIfResult) -> str:
    """Trouble comes first, and the rest is folded away or left out to fit in a comment."""
    troubled, fine, details = list[Row](), list[Row](), list[str]()
    for each in without_repeated_fixes(result.placements):
        (fine if each.outcome == "scheduled" else troubled).append(placement_row(each))
        if each.outcome != "scheduled" and (lines := list(islice(detail_lines(each), _LINES_SHOWN))):
            details.append(_folded(f"Why {escape(_short(each.pod))}", _block(lines)))
    troubled += trouble_rows(result)
    rollouts = sorted(result.rollouts, key=lambda each: each.outcome != "hangs")
    sections = [
        f"### Stowage: {'this change fits' if result.ok else 'this change does not fit'}\n\n{tally(result)}.",
        _table(ROLLOUT_HEADER, [rollout_row(each) for each in rollouts]),
        _table(*without_unused_origin(troubled)),
        *details[:_DETAILS_SHOWN],
        _folded(counted(len(result.warnings), "warning"), _block(result.warnings[:_LINES_SHOWN])),
        _folded(f"{counted(len(fine), 'pod')} scheduled", _table(*without_unused_origin(fine))),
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


def junit(result: WhatIfResult) -> str:
    """A test case for each rollout and each pod. The cases fail exactly when the command exits 1."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="stowage whatif")
    for group, name, failure, lines in _cases(result):
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(name))
        if failure:
            output = ElementTree.SubElement(case, "failure", type=failure, message=printable(lines[0]))
        else:
            output = ElementTree.SubElement(case, "system-out")
        output.text = "\n".join(map(printable, lines))
    for each in (root, suite):
        each.set("tests", str(len(suite.findall("testcase"))))
        each.set("failures", str(len(suite.findall("testcase/failure"))))
        each.set("errors", "0")
    ElementTree.SubElement(suite, "system-err").text = "\n".join(map(printable, result.warnings))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(result: WhatIfResult) -> Iterator[tuple[str, str, str | None, list[str]]]:
    """Each case's group, name, type of failure if it fails, and text."""
    for rollout in result.rollouts:
        failure: str | None = "hangs" if rollout.outcome == "hangs" else None
        yield "rollouts", rollout.workload, failure, [rollout.message, rollout.strategy]
    for each in result.placements:
        detail = placement_row(each)[-1]
        summary = filter(None, (each.outcome, each.node and f"on {each.node}", detail and f"({detail})"))
        failure = None if each.outcome == "scheduled" else each.outcome
        yield "pods", each.pod, failure, [" ".join(summary), *detail_lines(each)]
    for pod, trouble, *_, detail in trouble_rows(result):
        yield trouble, pod, trouble, [detail]
    if result.ok and not (result.placements or result.rollouts):
        # CI systems take a report without cases for a broken one.
        yield "pods", "no pod changes", None, [f"{tally(result)}."]
