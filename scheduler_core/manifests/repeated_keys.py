"""Refuses a key that is written twice in a config, a scenario or a request, as kube-scheduler does.

The second value would silently replace the first. A Kubernetes object may repeat a key, as in kubectl.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from scheduler_core.manifests.source import RawDocument, SourceText, YamlParser, printable
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.limits import MAX_DEPTH, MAX_PROBLEMS

SETTINGS_KINDS = ("DeschedulerPolicy", "KubeSchedulerConfiguration", "Scenario")
"""These have a kind, but are not objects in a cluster."""

_Repeat = tuple[int, int, str]
"""The second line, the first line, and the key. Lines count from 0."""


class _ScannedValue(NamedTuple):
    """A YAML value that has been read to its end."""

    fingerprint: int
    """Equal for equal values, which lose nothing by being repeated."""
    repeats: list[_Repeat]


def refuse_repeated_keys(source: SourceText, entry: RawDocument) -> None:
    """Raises InputError. It parses the entry's text again, as only YAML's events have lines."""
    if (located := source.text_of(entry)) is None:
        return
    text, start = located
    events, repeats = iter(YamlParser(text).get_event, None), []
    # The entry has been read already. What fails here is one of the few JSON texts that are not YAML.
    with suppress(yaml.YAMLError):
        repeats = _read(next(each for each in events if isinstance(each, yaml.NodeEvent)), events, 0).repeats
    if repeats:
        raise InputError(*(_problem(source, start, *each) for each in sorted(repeats)[:MAX_PROBLEMS]))


def _problem(source: SourceText, start: int, second: int, first: int, key: str) -> Problem:
    lines = f"line {start + first}" if first == second else f"lines {start + first} and {start + second}"
    message = f"the key `{printable(key)}` appears twice, on {lines}; join the two, or remove one"
    return Problem(message, source.name, line=start + second)


def _read(start: Any, events: Iterator[Any], depth: int) -> _ScannedValue:
    """Reads a node's events to its end."""
    if not isinstance(start, yaml.CollectionStartEvent):
        return _ScannedValue(hash((getattr(start, "value", None), start.anchor)), [])
    if depth > MAX_DEPTH:
        raise yaml.YAMLError
    members, repeats, kind = [], [], None
    first: dict[str, tuple[int, int]] = {}
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        check_interrupt()
        members.append(_read(event, events, depth + 1))
        if isinstance(start, yaml.SequenceStartEvent):
            continue
        key, line, value = getattr(event, "value", "<<"), event.start_mark.line, next(events)
        members.append(_read(value, events, depth + 1))
        first_line, fingerprint = first.setdefault(key, (line, members[-1].fingerprint))
        if fingerprint != members[-1].fingerprint and key != "<<":
            repeats.append((line, first_line, key))
        kind = getattr(value, "value", None) if key == "kind" else kind
    is_object = "metadata" in first and kind not in SETTINGS_KINDS
    repeats += (repeat for each in members for repeat in each.repeats)
    return _ScannedValue(
        hash((type(start), *(each.fingerprint for each in members))), [] if is_object else repeats
    )
