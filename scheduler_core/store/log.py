"""The change log and its checkpoints: writing them, reading them back, and dropping the old."""

import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import msgspec
from django.db.models import Sum
from msgspec import UNSET, Raw, UnsetType

from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.state import ClusterState
from scheduler_core.store.models import Checkpoint, Cluster, LogEntry

Config: TypeAlias = dict[str, Any] | None

_DELETED = Raw(b"null")


class RevisionGoneError(LookupError):
    """The log does not reach the revision asked for."""


class Payload(msgspec.Struct, omit_defaults=True):
    """The stored form of log entries and of checkpoints, as compressed JSON."""

    objects: list[tuple[str, str, Raw]]
    """Kind, key, and the whole object or null."""
    config: Config | UnsetType = UNSET
    config_text: str = ""
    """The config as it was typed, if it was."""

    def outcomes(self) -> list[tuple[str, str, bool]]:
        """Each object once: its kind, its key, and whether it ends up deleted."""
        last = {(kind, key): document == _DELETED for kind, key, document in self.objects}
        return [(kind, key, deleted) for (kind, key), deleted in last.items()]

    def pack(self) -> bytes:
        return zlib.compress(msgspec.json.encode(self), 1)

    @classmethod
    def unpack(cls, packed: bytes | memoryview) -> "Payload":
        return msgspec.json.decode(zlib.decompress(packed), type=cls)


class DecodedLogEntry(NamedTuple):
    """One revision of the log, read back from its row."""

    revision: int
    author: str
    payload: Payload

    def objects(self) -> Iterator[tuple[Ref, KubeObject | None]]:
        for kind, key, document in self.payload.objects:
            yield Ref(kind, key), None if document == _DELETED else from_stored(kind, bytes(document))

    def apply_to(self, state: ClusterState) -> list[Change]:
        """Returns one change for each logged one, in order, because queue positions come from that order."""
        changes = [state.delete(ref) if obj is None else state.put(obj) for ref, obj in self.objects()]
        return [change for change in changes if change is not None]


def pack(changes: Iterable[Change], config: Config | UnsetType, config_text: str = "") -> bytes:
    encode = msgspec.json.encode
    objects = [(each.subject.kind_id, each.subject.key, Raw(encode(each.new))) for each in changes]
    return Payload(objects, config, config_text).pack()


def entries(cluster_id: int, after: int, until: int) -> list[DecodedLogEntry]:
    if until == after:
        return []
    rows = LogEntry.objects.filter(cluster_id=cluster_id, revision__gt=after, revision__lte=until)
    found = rows.order_by("revision").values_list("revision", "author", "payload")
    if len(found) != until - after:
        raise RevisionGoneError(f"The log does not hold revisions {after + 1} to {until}.")
    return [DecodedLogEntry(revision, author, Payload.unpack(payload)) for revision, author, payload in found]


def rebuild(cluster_id: int, revision: int) -> tuple[Catalog, Config]:
    """The cluster as it was at any retained revision."""
    whole = _flatten(cluster_id, revision)
    catalog = Catalog(from_stored(kind, bytes(document)) for kind, _, document in whole.objects)
    return catalog, whole.config or None


def _flatten(cluster_id: int, revision: int) -> Payload:
    checkpoints = Checkpoint.objects.filter(cluster_id=cluster_id, revision__lte=revision)
    start = checkpoints.order_by("-revision").first()
    payloads = [Payload.unpack(start.payload)] if start else []
    payloads += [each.payload for each in entries(cluster_id, start.revision if start else 0, revision)]
    documents = {(kind, key): document for each in payloads for kind, key, document in each.objects}
    last = _setting_config(reversed(payloads))
    objects = [(kind, key, document) for (kind, key), document in documents.items() if document != _DELETED]
    return Payload(objects, last.config, last.config_text)


def config_at(cluster: Cluster, revision: int) -> tuple[Config, str]:
    """The config at a retained revision, and its text."""
    last = _setting_config(payloads_back_from(cluster, revision))
    return last.config or None, last.config_text


def _setting_config(payloads: Iterable[Payload]) -> Payload:
    return next((each for each in payloads if each.config is not UNSET), Payload([], None))


def payloads_back_from(cluster: Cluster, revision: int) -> Iterator[Payload]:
    """The log's entries from a revision backwards, and then the checkpoint that they follow."""
    checkpoints = cluster.checkpoints.filter(revision__lte=revision).order_by("-revision")
    start = checkpoints.values_list("revision", flat=True).first() or 0
    entries = cluster.log.filter(revision__gt=start, revision__lte=revision).order_by("-revision")
    payloads = entries.values_list("payload", flat=True)
    whole = checkpoints.filter(revision=start).values_list("payload", flat=True)
    read = 0
    for payload in chain(payloads.iterator(chunk_size=200), whole.iterator()):
        read += 1
        yield Payload.unpack(payload)
    if read != revision - start + bool(start):
        raise RevisionGoneError(f"The log does not reach revision {revision}.")


def checkpoint(cluster: Cluster, min_changes: int) -> None:
    """Saves a checkpoint if replaying the log since the last one costs more than reading a new one."""
    last = Checkpoint.objects.filter(cluster=cluster).order_by("-revision").values_list("revision", "size")
    revision, size = last.first() or (0, 0)
    since = LogEntry.objects.filter(cluster=cluster, revision__gt=revision, revision__lte=cluster.revision)
    if (since.aggregate(total=Sum("size"))["total"] or 0) >= max(min_changes, size, 1):
        whole = _flatten(cluster.pk, cluster.revision)
        row = Checkpoint(
            cluster=cluster, revision=cluster.revision, size=len(whole.objects), payload=whole.pack()
        )
        Checkpoint.objects.bulk_create([row], ignore_conflicts=True)


def compact(cluster: Cluster, before: datetime) -> None:
    """Deletes the log up to the last checkpoint made `before`. Keeps what the queue has not seen yet."""
    checkpoints = Checkpoint.objects.filter(cluster=cluster)
    usable = checkpoints.filter(created_at__lte=before, revision__lte=cluster.lease.seen_revision)
    if floor := usable.order_by("-revision").values_list("revision", flat=True).first():
        checkpoints.filter(revision__lt=floor).delete()
        LogEntry.objects.filter(cluster=cluster, revision__lte=floor).delete()
