"""An answer's verdict and unknowns as text."""

import shlex
from collections.abc import Iterable, Iterator

from api.cli.listing import Listing
from api.unknowns import UnknownRow, unknown_rows
from scheduler_core.objects.releases import DEFAULT_RELEASE
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.question import QuestionResult


def verdict_lines(result: QuestionResult, listing: Listing) -> Iterator[str]:
    if result.unknowns:
        yield from ("", f"{unknowns_heading(result)}:", *unknown_lines(result.unknowns), "")
    if result.kubernetes_version != str(DEFAULT_RELEASE):
        yield f"Answered as Kubernetes {result.kubernetes_version}."
    yield " ".join(filter(None, (f"Verdict: {result.verdict}.", scope_note(listing))))


def unknowns_heading(result: QuestionResult) -> str:
    if result.verdict == "unknown":
        return "Nothing is known to fail, but the answer leaves out what is not known"
    return "The answer also leaves out what is not known"


def unknown_lines(unknowns: Iterable[Unknown]) -> Iterator[str]:
    for row in unknown_rows(unknowns):
        yield f"  {row}"
        yield f"    {accept_hint(row)}"


def accept_hint(row: UnknownRow) -> str:
    return f"To make this a warning, add {accept_option(row)}"


def accept_option(row: UnknownRow) -> str:
    return f"--accept {shlex.quote(row.accept)}"


def scope_note(listing: Listing) -> str:
    if not listing.namespace:
        return ""
    return f"Only namespace {listing.namespace} is listed; the counts and the verdict cover all namespaces."
