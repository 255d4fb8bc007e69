"""Refuses a key that is written twice in a config, a scenario or a request, as kube-scheduler does.

The second would silently replace the first. In a Kubernetes object that is only a warning, as in kubectl.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from scheduler_core.manifests.source import RawDocument, SourceText, YamlParser, printable
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.limits import MAX_DEPTH, MAX_PROBLEMS

SETTINGS_KINDS = ("DeschedulerPolicy", "KubeSchedulerConfiguration", "Scenario")
"""These have a kind, but are not objects in a cluster."""

_Repeat = tuple[int, int, str]
"""The second line, the first line, and the key. Lines count from 0."""


def refuse_repeated_keys(source: SourceText, entry: RawDocument) -> None:
    """Raises InputError. It parses the entry's text again, as only YAML's events have lines."""
    if (located := source.text_of(entry)) is None:
        return
    text, start = located
    events, repeats = iter(YamlParser(text).get_event, None), []
    # The entry has been read already. What fails here is one of the few JSON texts that are not YAML.
    with suppress(yaml.YAMLError):
        repeats = _repeats(next(each for each in events if isinstance(each, yaml.NodeEvent)), events, 0)
    if repeats:
        raise InputError(*(_problem(source, start, *each) for each in sorted(repeats)[:MAX_PROBLEMS]))


def _problem(source: SourceText, start: int, second: int, first: int, key: str) -> Problem:
    lines = f"line {start + first}" if first == second else f"lines {start + first} and {start + second}"
    message = f"the key `{printable(key)}` appears twice, on {lines}; join the two, or remove one"
    return Problem(message, source.name, line=start + second)


def _repeats(node: Any, events: Iterator[Any], depth: int) -> list[_Repeat]:
    """Reads a node's events to its end."""
    if not isinstance(node, yaml.CollectionStartEvent):
        return []
    if depth > MAX_DEPTH:
        raise yaml.YAMLError
    found, lines, kind = [], dict[str, int](), None
    while not isinstance(member := next(events), yaml.CollectionEndEvent):
        check_interrupt()
        found += _repeats(member, events, depth + 1)
        if isinstance(node, yaml.SequenceStartEvent):
            continue
        key, line, value = getattr(member, "value", "<<"), member.start_mark.line, next(events)
        found += _repeats(value, events, depth + 1)
        if key in lines and key != "<<":
            found.append((line, lines[key], key))
        lines.setdefault(key, line)
        kind = getattr(value, "value", None) if key == "kind" else kind
    is_inner_object = depth and "metadata" in lines and kind not in (None, *SETTINGS_KINDS)
    return [] if is_inner_object else found
