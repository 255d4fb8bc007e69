"""A cluster as a binding worker sees it."""

from collections.abc import Iterable
from typing import TypeVar, cast

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.store.bulk import OneOf
from scheduler_core.store.models import rows_of

T = TypeVar("T", bound=KubeObject)


class RowCluster:
    """The `Cluster` that binding plugins get. It reads rows on demand, and holds writes back for a commit."""

    def __init__(self, cluster_id: int) -> None:
        self.changes: list[Change] = []
        self.cluster_id = cluster_id
        self._objects: dict[Ref, KubeObject | None] = {}
        self._revisions: dict[Ref, int] = {}

    def prefetch(self, kind: type[KubeObject], keys: Iterable[str]) -> None:
        wanted = {Ref(kind.kind_id, key): None for key in keys}
        if not wanted:
            return
        rows = rows_of(self.cluster_id, kind.kind_id).filter(OneOf("key", [ref.key for ref in wanted]))
        self._objects |= wanted
        for key, document, revision in rows.values_list("key", "document", "revision"):
            ref = Ref(kind.kind_id, key)
            self._objects[ref], self._revisions[ref] = from_stored(ref.kind, document), revision

    def get(self, kind: type[T], key: str) -> T | None:
        ref = Ref(kind.kind_id, key)
        if ref not in self._objects:
            self.prefetch(kind, [key])
        return cast(T | None, self._objects[ref])

    def put(self, obj: KubeObject) -> None:
        old = self.get(type(obj), obj.key)
        if obj != old:
            self._objects[obj.ref] = obj
            self.changes.append(Change(old, obj))

    def bind(self, pod: Pod) -> None:
        """Stores the bound pod. In a sandbox it has been on its node since Reserve, so little changes."""
        self.put(pod)

    def overtaken(self) -> bool:
        """Whether anyone has changed an object that was put here, since it was read."""
        for kind in {each.subject.kind_id for each in self.changes}:
            keys = {each.subject.key for each in self.changes if each.subject.kind_id == kind}
            stored = dict(rows_of(self.cluster_id, kind).filter(key__in=keys).values_list("key", "revision"))
            if any(stored.get(key) != self._revisions.get(Ref(kind, key)) for key in keys):
                return True
        return False
