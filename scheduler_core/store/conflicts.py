"""Optimistic concurrency: finding what has changed since the revision that an edit's author saw.

Rows say which objects were written since. Only for those is the log read, to tell a change of what the object
asks for from a controller's bookkeeping.
"""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from scheduler_core.manifests.source import Path, dotted, printable
from scheduler_core.objects.apply_record import APPLY_RECORD
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.injection import INJECTED
from scheduler_core.objects.kinds import catalog_ref, from_stored
from scheduler_core.objects.limits import MAX_PROBLEMS
from scheduler_core.objects.membership import ADMISSION
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.workloads import TEMPLATE_HASH, UNFINISHED, UPDATE_REVISION
from scheduler_core.store import log
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.models import Cluster, LogEntry, rows_of

CONFIG = "The scheduler config"

_BOOKKEEPING = (ADMISSION, APPLY_RECORD, INJECTED, TEMPLATE_HASH, UNFINISHED, UPDATE_REVISION)
_FIELDS_SHOWN = 5
_SHORT_LOG = 5000
"""In changes."""
_VALUE_LENGTH = 200


class ChangedError(InputError):
    """An edit would overwrite a change that its author has not seen. Each problem names one object."""


class Seen(NamedTuple):
    """The revision that an edit's author was looking at, and the objects that must be as they were then."""

    revision: int
    refs: Collection[Ref] = ()
    everything: bool = False
    """Whether any later edit of the cluster counts. What its scheduler did since does not."""


def require_unchanged(cluster: Cluster, seen: Seen, *, config: bool = False) -> None:
    """Raises ChangedError. Call it under the cluster's lock, or the answer may be out of date at once."""
    if not 0 <= seen.revision <= cluster.revision:
        message = f"{cluster.name} has no revision {seen.revision}; it may have been deleted and made again"
        raise ChangedError(Problem(message))
    if seen.revision == cluster.revision:
        return
    problems = list(_changed_objects(cluster, seen))
    if config and cluster.config_revision > seen.revision:
        problems.append(_changed_config(cluster, seen.revision))
    if seen.everything and not problems:
        problems += _later_edits(cluster, seen.revision)
    if len(problems) > MAX_PROBLEMS:
        problems[MAX_PROBLEMS:] = [Problem(f"{len(problems) - MAX_PROBLEMS:,} more were changed")]
    if problems:
        raise ChangedError(*problems)


def _changed_objects(cluster: Cluster, seen: Seen) -> Iterator[Problem]:
    named = {catalog_ref(ref): ref for ref in seen.refs}
    now: dict[Ref, KubeObject | None] = dict.fromkeys(named)
    for kind, keys in grouped((ref.kind, ref.key) for ref in named).items():
        rows = rows_of(cluster.pk, kind).filter(OneOf("key", keys))
        for key, revision, document in rows.values_list("key", "revision", "document"):
            if revision > seen.revision:
                now[Ref(kind, key)] = from_stored(kind, document)
            else:
                del now[Ref(kind, key)]
    for ref in _unwritten_since(cluster, seen.revision, {ref for ref, obj in now.items() if obj is None}):
        del now[ref]
    since = f"after revision {seen.revision}"
    try:
        then = _objects_at(cluster, seen.revision, now.keys())
    except log.RevisionGoneError:
        written = (named[ref] for ref, obj in now.items() if obj)
        yield from (Problem(f"was changed {since}, which is no longer kept", object=str(r)) for r in written)
        return
    for ref, new in now.items():
        if message := _what_happened(then.get(ref), new, since):
            yield Problem(message, object=str(named[ref]))


def _unwritten_since(cluster: Cluster, revision: int, refs: set[Ref]) -> set[Ref]:
    """Those that a short log shows to be untouched. To learn that one never existed takes the whole log."""
    later = cluster.log.filter(revision__gt=revision, revision__lte=cluster.revision)
    sizes = list(later.values_list("size", flat=True)) if refs else []
    if len(sizes) != cluster.revision - revision or sum(sizes) > _SHORT_LOG:
        return set()
    payloads = map(log.Payload.unpack, later.values_list("payload", flat=True))
    return refs - {Ref(kind, key) for payload in payloads for kind, key, _ in payload.objects}


def _what_happened(old: KubeObject | None, new: KubeObject | None, since: str) -> str:
    if old is None or new is None:
        return "" if old is new else f"was {'created' if old is None else 'deleted'} {since}"
    if old.metadata.uid != new.metadata.uid:
        return f"was deleted and created again {since}"
    fields = _differences(intent(old), intent(new))
    old_hash, new_hash = (each.metadata.annotations.get(TEMPLATE_HASH) for each in (old, new))
    if not fields and old_hash != new_hash:
        fields = "its pod template differs, in a field that Stowage does not keep"
    return fields and f"was changed {since}: {fields}"


def intent(obj: KubeObject) -> dict[str, Any]:
    """The part of the manifest that people write, or go by when they edit it."""
    manifest: dict[str, Any] = msgspec.to_builtins(obj)
    metadata = manifest["metadata"]
    metadata.pop("generation", None)
    for key in _BOOKKEEPING:
        metadata.get("annotations", {}).pop(key, None)
    manifest.pop("status", None)
    if isinstance(obj, Node):
        manifest["status"] = {"allocatable": obj.status.allocatable}
    return manifest


def _changed_config(cluster: Cluster, revision: int) -> Problem:
    message = f"was changed in revision {cluster.config_revision}"
    try:
        old, _ = log.config_at(cluster, revision)
    except log.RevisionGoneError:
        return Problem(message, object=CONFIG)
    if old and not cluster.config:
        return Problem(f"{message}: it is the default again", object=CONFIG)
    fields = _differences(old or {}, cluster.config or {}) or "the settings are the same, but not the text"
    return Problem(f"{message}: {fields}", object=CONFIG)


def _later_edits(cluster: Cluster, revision: int) -> Iterator[Problem]:
    later = cluster.log.filter(revision__gt=revision)
    edits = later.filter(author__in=[LogEntry.Author.USER, LogEntry.Author.WATCH])
    if last := edits.order_by("-revision").values_list("revision", flat=True).first():
        yield Problem(f"{cluster.name} was edited after revision {revision}, last in revision {last}")
    elif not later.filter(revision=revision + 1).exists():
        yield Problem(f"{cluster.name} was changed after revision {revision}, which is no longer kept")


def _objects_at(cluster: Cluster, revision: int, refs: Collection[Ref]) -> dict[Ref, KubeObject | None]:
    """Those of the objects that the log knows at a revision. It reads no further back than it must."""
    found: dict[Ref, KubeObject | None] = {}
    for payload in log.payloads_back_from(cluster, revision) if refs else ():
        wanted = [each for each in payload.objects if each[:2] in refs and each[:2] not in found]
        found.update(log.DecodedLogEntry(revision, "", log.Payload(wanted)).objects())
        if len(found) == len(refs):
            break
    return found


def _differences(old: Any, new: Any) -> str:
    found = [
        f"{dotted(path)} is {_shown(after)} (was {_shown(before)})"
        for path, before, after in _differing(old, new, ())
    ]
    more = len(found) - _FIELDS_SHOWN
    return "; ".join([*found[:_FIELDS_SHOWN], *([f"and {more:,} more"] if more > 0 else [])])


def _differing(old: Any, new: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if old == new:
        return
    if all(each is None or isinstance(each, dict) for each in (old, new)):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differing(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differing(*pair, (*path, index))
    else:
        yield path, old, new


def _shown(value: Any) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    return "not set" if value is None else printable(text, _VALUE_LENGTH)
