"""The difference between two manifests, as lines of YAML."""

from difflib import SequenceMatcher
from itertools import dropwhile
from typing import NamedTuple

import yaml

from scheduler_core.objects.apply_record import APPLY_RECORD
from scheduler_core.objects.workloads import TEMPLATE_HASH
from scheduler_core.planning.question import Manifest

_CONTEXT = 2
_OWN_ANNOTATIONS = (TEMPLATE_HASH, APPLY_RECORD)


class DiffLine(NamedTuple):
    sign: str
    """`+`, `-`, a space for a line that stays, or empty where lines are skipped."""
    text: str


def manifest_diff(before: Manifest, after: Manifest) -> list[DiffLine]:
    """The changed lines, a few around them, and the keys that they are under."""
    old, new, lines = _yaml_lines(before), _yaml_lines(after), list[DiffLine]()
    for verb, start, stop, new_start, new_stop in SequenceMatcher(None, old, new, False).get_opcodes():
        lines += (DiffLine(" " if verb == "equal" else "-", each) for each in old[start:stop])
        lines += (DiffLine("+", each) for each in new[new_start:new_stop] if verb != "equal")
    changed = [index for index, each in enumerate(lines) if each.sign != " "]
    near = {index + step for index in changed for step in range(-_CONTEXT, _CONTEXT + 1)}
    shown, depth = list[DiffLine](), 0
    for index, line in reversed(list(enumerate(lines))):
        if index in near or _depth(line) < depth:
            if shown and not shown[-1].sign and _depth(line) < depth:
                shown.pop()  # The indentation shows well enough that this is a key above.
            shown.append(line)
            depth = _depth(line) if line.sign != " " else min(depth, _depth(line))
        elif shown and shown[-1].sign:
            shown.append(DiffLine("", "…"))
    return list(dropwhile(lambda each: not each.sign, reversed(shown)))


def _depth(line: DiffLine) -> int:
    """A list's dash is written level with its key, but is below it."""
    text = line.text.lstrip()
    return len(line.text) - len(text) + text.startswith("- ")


def _yaml_lines(manifest: Manifest) -> list[str]:
    """Sorted as kubectl prints it, and without Stowage's bookkeeping."""
    if not manifest:
        return []
    metadata = dict(manifest["metadata"])
    if notes := {k: v for k, v in metadata.pop("annotations", {}).items() if k not in _OWN_ANNOTATIONS}:
        metadata["annotations"] = notes
    return yaml.safe_dump(manifest | {"metadata": metadata}, allow_unicode=True).splitlines()
