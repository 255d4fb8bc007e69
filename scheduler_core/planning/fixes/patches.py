"""JSON Patches that hold on the author's own manifest, of which only the typed part is known here.

The typed form leaves out defaults and unread fields. So a patch goes as deep as it can, never moves or
copies, and sets an absent member with `add`, which also overwrites an explicit default or a null.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from jsonpointer import JsonPointer

from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject
from scheduler_core.planning.answer import Patch
from scheduler_core.planning.question import Manifest

_Path = tuple[str | int, ...]


def editable(obj: KubeObject) -> Manifest:
    """The manifest with lists for tuples, sharing nothing with the object."""
    manifest: Manifest = msgspec.json.decode(msgspec.json.encode(to_manifest(obj)))
    return manifest


def dig(manifest: Manifest, *keys: str) -> Manifest:
    """The mapping under these keys, made if it is absent."""
    for key in keys:
        manifest = manifest.setdefault(key, {})
    return manifest


def difference(before: Manifest, after: Manifest) -> Patch:
    return list(_operations(before, after, ()))


def _operations(before: Any, after: Any, path: _Path) -> Iterator[dict[str, Any]]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        yield from (_operation("remove", (*path, key)) for key in before if key not in after)
        for key, value in after.items():
            if key in before:
                yield from _operations(before[key], value, (*path, key))
            else:
                yield _operation("add", (*path, key), value=value)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_operations(before, after, path)
    else:
        yield _operation("replace", path, value=after)


def _list_operations(before: list[Any], after: list[Any], path: _Path) -> Iterator[dict[str, Any]]:
    if len(before) <= len(after):
        for index, (old, new) in enumerate(zip(before, after, strict=False)):
            yield from _operations(old, new, (*path, index))
        yield from (_operation("add", (*path, "-"), value=each) for each in after[len(before) :])
    elif [each for each in before if each in after] == after:
        gone = [index for index, each in enumerate(before) if each not in after]
        yield from (_operation("remove", (*path, index)) for index in reversed(gone))
    else:
        yield _operation("replace", path, value=after)


def _operation(name: str, path: _Path, **rest: Any) -> dict[str, Any]:
    return {"op": name, "path": JsonPointer.from_parts(path).path, **rest}
