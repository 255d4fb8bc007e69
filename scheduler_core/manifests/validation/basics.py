"""Names, labels, numbers and selectors."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.manifests.source import Path, Report, printable
from scheduler_core.objects.limits import MAX_RULES
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import RUN_FOR
from scheduler_core.objects.quantity import ResourceList, milli, nanoseconds
from scheduler_core.objects.selectors import (
    LabelSelector,
    LabelSelectorRequirement,
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
)

_Expressions = Iterable[LabelSelectorRequirement | NodeSelectorRequirement]

MAX_INT32 = 2**31 - 1
MAX_NAME = 253
_MAX_ANNOTATION_BYTES = 256 * 1024
_DNS_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_DNS_LABEL}(?:\.{_DNS_LABEL})*")
_LABEL_TEXT = re.compile(r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_ANY_CASE_KINDS = ("CSIDriver",)
_NAME_RULE = "lower-case letters, digits, '-' and '.', with a letter or digit at each end, 253 at most"
_LABEL_RULE = "letters, digits, '-', '_' and '.', with a letter or digit at each end, 63 at most"


def is_name(text: str) -> bool:
    return len(text) <= MAX_NAME and _SUBDOMAIN.fullmatch(text) is not None


@lru_cache(maxsize=16384)
def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and "." not in text and is_name(text)


@lru_cache(maxsize=16384)
def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return _LABEL_TEXT.fullmatch(name) is not None and (not slash or is_name(prefix))


@lru_cache(maxsize=65536)
def is_label_value(text: str) -> bool:
    return not text or _LABEL_TEXT.fullmatch(text) is not None


def with_paths(entries: Iterable[Any], path: Path) -> Iterator[tuple[Path, Any]]:
    return (((*path, index), each) for index, each in enumerate(entries))


def check_rule_count(count: int, path: Path, report: Report) -> None:
    if count > MAX_RULES:
        report.refuse(path, f"has more than the limit of {MAX_RULES:,} entries")


def check_name(text: str, path: Path, report: Report) -> None:
    if not is_name(text):
        report.refuse(
            path, f"`{printable(text)}` is not a valid name: use {_NAME_RULE}" if text else "is required"
        )


def check_label_key(text: str, path: Path, report: Report) -> None:
    if not is_label_key(text):
        rule = f"use {_LABEL_RULE}, after an optional prefix such as example.com/"
        report.refuse(path, f"`{printable(text)}` is not a valid key: {rule}" if text else "is required")


def check_label_value(text: str, path: Path, report: Report) -> None:
    if not is_label_value(text):
        report.refuse(path, f"is not a valid label value: use {_LABEL_RULE}")


def check_labels(labels: Mapping[str, str], path: Path, report: Report) -> None:
    for key, value in labels.items():
        if not (is_label_key(key) and is_label_value(value)):
            check_label_key(key, (*path, key), report)
            check_label_value(value, (*path, key), report)


def check_range(number: int | None, path: Path, report: Report, low: int = 0, high: int = MAX_INT32) -> None:
    if number is not None and not low <= number <= high:
        report.refuse(path, f"must be from {low:,} to {high:,}")


def check_choice(text: str, choices: Sequence[str], path: Path, report: Report) -> None:
    if text not in choices:
        hint = did_you_mean(text, choices, cutoff=0.6)
        report.refuse_unless_newer(path, f"must be one of {', '.join(filter(None, choices))}{hint}")


def check_length(text: str, path: Path, report: Report, limit: int = MAX_NAME) -> None:
    if len(text) > limit:
        report.refuse(path, f"is longer than {limit:,} characters")


def check_time(time: datetime | None, path: Path, report: Report) -> None:
    if time is not None and (time.tzinfo is None or not 1 < time.year < 9000):
        report.refuse(path, "expected a time with its zone, such as 2026-01-31T12:00:00Z")


def check_figure(parse: Callable[[str], int], text: str | None, path: Path, report: Report) -> int:
    """Checks a quantity or a duration. Returns its value, or 0 if it cannot be read."""
    try:
        value = 0 if text is None else parse(text)
    except ValueError as error:
        report.refuse(path, str(error))
        return 0
    if value < 0:
        report.refuse(path, "must not be negative")
    return value


def check_quantities(resources: ResourceList, path: Path, report: Report) -> None:
    for name, quantity in resources.items():
        try:
            if milli(quantity) >= 0 and len(name) <= MAX_NAME + 64:
                continue
        except ValueError:
            pass
        check_length(name, (*path, name), report, MAX_NAME + 64)
        check_figure(milli, quantity, (*path, name), report)


def check_annotations(annotations: Mapping[str, str], path: Path, report: Report) -> None:
    if sum(map(len, annotations)) + sum(map(len, annotations.values())) > _MAX_ANNOTATION_BYTES:
        report.refuse(path, "are larger than 256 KiB")
    for key in annotations:
        check_label_key(key.lower(), (*path, key), report)
    if RUN_FOR in annotations:
        check_figure(nanoseconds, annotations[RUN_FOR], (*path, RUN_FOR), report)


def check_metadata(metadata: ObjectMeta, report: Report) -> None:
    if not is_name(metadata.name) or metadata.generate_name:
        _check_naming(metadata, report)
    if metadata.namespace and not is_dns_label(metadata.namespace):
        message = "use lower-case letters, digits and '-', with a letter or digit at each end, 63 at most"
        report.refuse(("metadata", "namespace"), f"is not a valid namespace: {message}")
    check_labels(metadata.labels, ("metadata", "labels"), report)
    if metadata.annotations:
        check_annotations(metadata.annotations, ("metadata", "annotations"), report)
    if metadata.uid and not (len(metadata.uid) <= 64 and metadata.uid.isprintable()):
        report.refuse(("metadata", "uid"), "must be at most 64 printable characters")
    for index, owner in enumerate(metadata.owner_references):
        text = owner.name + owner.kind + owner.uid + owner.api_version
        if len(owner.name) > MAX_NAME or len(owner.kind) > 63 or len(text) > 1024 or not text.isprintable():
            report.refuse(("metadata", "ownerReferences", index), "is too long, or holds control characters")
    if metadata.creation_timestamp:
        check_time(metadata.creation_timestamp, ("metadata", "creationTimestamp"), report)
    if metadata.deletion_timestamp:
        check_time(metadata.deletion_timestamp, ("metadata", "deletionTimestamp"), report)
    if not 0 <= metadata.generation < 2**63:
        report.refuse(("metadata", "generation"), "is out of range")


def _check_naming(metadata: ObjectMeta, report: Report) -> None:
    name, prefix = metadata.name, metadata.generate_name
    if name or not prefix or metadata.uid:
        check_name(name.lower() if report.kind in _ANY_CASE_KINDS else name, ("metadata", "name"), report)
    if prefix and not _is_name_prefix(prefix):
        report.refuse(("metadata", "generateName"), f"is not a valid start of a name: use {_NAME_RULE}")


@lru_cache(maxsize=16384)
def _is_name_prefix(text: str) -> bool:
    return len(text) <= MAX_NAME + 1 and is_name(text[: MAX_NAME - 1] + "x")


def _check_expressions(expressions: _Expressions, path: Path, report: Report, check_values: bool) -> None:
    for index, each in enumerate(expressions):
        at, operator, count = (*path, "matchExpressions", index), each.operator, len(each.values)
        check_label_key(each.key, (*at, "key"), report)
        if operator in ("In", "NotIn") and not count:
            report.refuse((*at, "values"), f"{operator} needs at least one value")
        elif operator in ("Exists", "DoesNotExist") and count:
            report.refuse((*at, "values"), f"{operator} takes no values")
        elif operator in ("Gt", "Lt") and count != 1:
            report.refuse((*at, "values"), f"{operator} takes exactly one value")
        if check_values and not report.stored:
            for number, value in enumerate(each.values):
                check_label_value(value, (*at, "values", number), report)


def check_selector(selector: LabelSelector | None, path: Path, report: Report) -> None:
    if selector is not None:
        check_rule_count(len(selector.match_labels) + len(selector.match_expressions), path, report)
        check_labels(selector.match_labels, (*path, "matchLabels"), report)
        _check_expressions(selector.match_expressions, path, report, check_values=True)


def check_node_term(term: NodeSelectorTerm, path: Path, report: Report, required: bool = False) -> None:
    _check_expressions(term.match_expressions, path, report, check_values=required)
    for index, each in enumerate(term.match_fields):
        if each.key != "metadata.name" or each.operator not in ("In", "NotIn") or len(each.values) != 1:
            message = "must be metadata.name, In or NotIn, and one value"
            report.refuse_unless_newer((*path, "matchFields", index), message)


def check_node_selector(selector: NodeSelector | None, path: Path, report: Report) -> None:
    if selector is not None:
        if not selector.node_selector_terms:
            report.refuse_manifest((*path, "nodeSelectorTerms"), "needs at least one term")
        for index, term in enumerate(selector.node_selector_terms):
            check_node_term(term, (*path, "nodeSelectorTerms", index), report, required=True)
