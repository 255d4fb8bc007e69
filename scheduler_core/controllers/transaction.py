"""A catalog with edits laid over it. Writing here costs a dict entry, far less than a catalog's `put`."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar, cast

import msgspec
from msgspec.structs import replace

from scheduler_core.controllers import naming
from scheduler_core.objects.catalog import Catalog, Change, ControllerName, parent_name
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt, watching
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_NEW_POD_BYTES, MAX_NEW_PODS
from scheduler_core.objects.meta import KubeObject, ObjectMeta, Ref
from scheduler_core.objects.pod import Pod, PodTemplate
from scheduler_core.objects.storage import claim_names
from scheduler_core.objects.unknowns import Unknown

T = TypeVar("T", bound=KubeObject)
Lookup = TypeVar("Lookup", bound=Callable[..., Any])

PodChange = tuple[Pod | None, Pod | None]
Pace = Literal["rolling", "at-once", "additive"]
"""How controllers act on a manifest. Only "rolling" is how they really do.

"at-once" replaces all old pods in one go. "additive" only adds pods, whatever quotas and autoscalers say.
"""


class Watcher(Protocol):
    """Follows the edits of one namespace."""

    def track(self, ref: Ref, obj: KubeObject | None) -> None: ...


@dataclass
class Plan:
    """The changes to apply to a catalog, in order, with warnings about them."""

    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    refused: list[tuple[Pod, str]] = field(default_factory=list)
    """The pods that a ResourceQuota refused and that no controller will try again, each with the reason."""
    reconciled: list[Ref] = field(default_factory=list)
    """The workloads whose controllers acted on a manifest."""
    expelled: list[str] = field(default_factory=list)
    """The keys of the pods that a device's NoExecute taint has evicted."""


class _EditIndex:
    """The keys of one kind's edits. Nothing is taken out, so a reader checks what it finds."""

    def __init__(self, edits: Mapping[str, KubeObject | None]) -> None:
        self.by_namespace: dict[str, list[str]] = {}
        self.by_controller: dict[ControllerName, list[str]] = {}
        self.families: dict[tuple[str, str], list[ControllerName]] = {}
        for key, obj in edits.items():
            self.add(key, obj)

    def add(self, key: str, obj: KubeObject | None) -> None:
        namespace = key.rpartition("/")[0] if obj is None else obj.metadata.namespace
        self.by_namespace.setdefault(namespace, []).append(key)
        if obj is not None and (link := obj.metadata.controller):
            if (controller := (namespace, link.kind, link.name)) not in self.by_controller:
                self.by_controller[controller] = []
                self.families.setdefault(parent_name(controller), []).append(controller)
            self.by_controller[controller].append(key)


class CatalogTransaction:
    """Uncommitted edits on top of a catalog. Reads see the edits; the catalog itself is not changed."""

    def __init__(self, base: Catalog, now: datetime, pace: Pace = "rolling") -> None:
        self.base = base
        self.now = now
        self.pace = pace
        self.findings = Findings()
        self.given_pods: dict[str, Pod] = {}
        """The pods that the input itself holds. No controller deletes or replaces them on arrival."""
        self.made_pods: list[Pod] = []
        """The pods that controllers made."""
        self.refused: list[tuple[Pod, str]] = []
        self.reconciled: list[Ref] = []
        self.expelled: list[str] = []
        self.watchers: dict[str, Watcher] = {}
        """By namespace."""
        self.memo: dict[Hashable, Any] = {}
        self._stamp = now.isoformat()
        self._edits: defaultdict[type[KubeObject], dict[str, Any]] = defaultdict(dict)
        self._indexes: dict[type[KubeObject], _EditIndex] = {}
        self._claimed: dict[tuple[str, str], list[str]] | None = None
        self._pods_allowed = MAX_NEW_PODS
        self._bytes_allowed = MAX_NEW_POD_BYTES
        self._pods_announced = self._weight_announced = 0

    def get(self, kind: type[T], key: str) -> T | None:
        edits = self._edits[kind]
        return edits[key] if key in edits else self.base.get(kind, key)

    def has(self, kind: type[KubeObject]) -> bool:
        """Whether there may be objects of a kind. It is cheap, and counts the deleted ones too."""
        return bool(self._edits.get(kind)) or self.base.has(kind)

    def used(self, kind: type[KubeObject], key: str) -> bool:
        """Whether the name is taken, or was taken when the transaction began."""
        return key in self._edits[kind] or self.base.get(kind, key) is not None

    def all(self, kind: type[T], namespace: str | None = None) -> list[T]:
        edits = self._edits[kind] if namespace is None else self.edits_in(kind, namespace)
        if not edits:
            return self.base.all(kind, namespace)
        found = {each.key: each for each in self.base.all(kind, namespace)} | edits
        return [each for key in sorted(found) if (each := found[key]) is not None]

    def edits_in(self, kind: type[T], namespace: str) -> dict[str, T | None]:
        """A namespace's objects that have been written, by key. A deleted one is None."""
        edits = self._edits[kind]
        return {key: edits[key] for key in self._index(kind).by_namespace.get(namespace, ())} if edits else {}

    def controlled_by(self, kind: type[T], owner: KubeObject) -> list[T]:
        """The owner's objects of a kind. It matches by name, as uids in an edited dump are often wrong."""
        keys = {each.key for each in self.base.controlled_by(kind, owner)}
        keys.update(self._index(kind).by_controller.get((owner.namespace, owner.kind, owner.name), ()))
        return [
            each
            for key in sorted(keys)
            if (each := self.get(kind, key))
            and (link := each.metadata.controller)
            and (link.kind, link.name) == (owner.kind, owner.name)
            and link.in_group_of(owner)
        ]

    def pods_using(self, namespace: str, claim: str) -> list[Pod]:
        """The pods that name a PersistentVolumeClaim."""
        if self._claimed is None:
            self._claimed = {}
            for pod in filter(None, self._edits[Pod].values()):
                self._note_claims(pod)
        keys = {each.key for each in self.base.pods_using(namespace, claim)}
        keys.update(self._claimed.get((namespace, claim), ()))
        return [
            pod
            for key in sorted(keys)
            if (pod := self.get(Pod, key)) and claim in claim_names(pod.spec.volumes)
        ]

    def controllers_named_after(self, kind: type[KubeObject], parent: KubeObject) -> list[ControllerName]:
        written = self._index(kind).families.get((parent.namespace, parent.name), ())
        return sorted({*self.base.controllers_named_after(kind, parent), *written})

    def controller_of(self, obj: KubeObject) -> KubeObject | None:
        link = obj.metadata.controller
        kind = KINDS.get(link.kind) if link else None
        if link is None or kind is None or not link.in_group_of(kind):
            return None
        return self.get(kind, f"{obj.namespace}/{link.name}" if kind.namespaced else link.name)

    def put(self, obj: T) -> T:
        check_interrupt()
        kind, key = type(obj), obj.key
        self._edits[kind][key] = obj
        if kind in self._indexes:
            self._indexes[kind].add(key, obj)
        if self._claimed is not None and isinstance(obj, Pod):
            self._note_claims(obj)
        if self.watchers and (watcher := self.watchers.get(obj.namespace)):
            watcher.track(obj.ref, obj)
        return obj

    def new_metadata(self, kind: type[T], metadata: ObjectMeta, before: T | None) -> ObjectMeta:
        """Adds a uid and a creation time. `before` is the object that last had the name."""
        after = before.metadata.uid if before else ""
        seed = f"{kind.kind_id} {metadata.namespace}/{metadata.name} {self._stamp} {after}"
        return replace(
            metadata, uid=naming.uid(seed), creation_timestamp=metadata.creation_timestamp or self.now
        )

    def create(self, obj: T) -> T:
        metadata = self.new_metadata(type(obj), obj.metadata, self.base.get(type(obj), obj.key))
        return self.put(replace(obj, metadata=metadata))

    def delete(self, obj: KubeObject) -> None:
        self._edits[type(obj)][obj.key] = None
        if index := self._indexes.get(type(obj)):
            index.add(obj.key, None)
        if watcher := self.watchers.get(obj.namespace):
            watcher.track(obj.ref, None)

    def allow_pods(self, count: int, template: PodTemplate, claims: Sequence[object] = ()) -> None:
        """Raises InputError if making these pods would pass a limit. Claims count as pods."""
        ephemeral = sum(1 for volume in template.spec.volumes if volume.ephemeral)
        generated = sum(1 for each in template.spec.resource_claims if each.resource_claim_template_name)
        objects = count * max(len(claims) + ephemeral + generated, 1)
        self._pods_allowed -= objects
        if self._pods_allowed < 0:
            raise too_many_pods()
        size = count * len(msgspec.json.encode((template, claims))) if count else 0
        self._bytes_allowed -= size
        if self._bytes_allowed < 0:
            limit = f"the limit of {MAX_NEW_POD_BYTES >> 30} GiB"
            raise InputError(Problem(f"the pods that the workloads would create are larger than {limit}"))
        weight = max(objects, size * MAX_NEW_PODS // MAX_NEW_POD_BYTES)
        self._pods_announced += count
        self._weight_announced += weight
        check_interrupt(creating=weight)

    def edited(self, kind: type[T]) -> Iterator[tuple[T | None, T | None]]:
        """Each edited object of a kind, before and after."""
        known = self.base.has(kind)
        for key, new in list(self._edits[kind].items()):
            old = self.base.get(kind, key) if known else None
            if old != new:
                yield old, new

    def written(self) -> Iterator[KubeObject]:
        return (each for edits in self._edits.values() for each in edits.values() if each is not None)

    def changes(self, pod_order: Mapping[str, int] | None = None) -> list[Change]:
        """The edits, kind by kind, with pods last. A new uid gives a deletion and a creation."""
        if (unmade := self._pods_announced - len(self.made_pods)) > 0:
            # A quota or a policy refused them. Their controller will announce them again.
            check_interrupt(creating=-(self._weight_announced * unmade // self._pods_announced))
            self._pods_announced = self._weight_announced = 0
        changes: list[Change] = []
        for kind in KINDS.values():
            if not self._edits.get(kind):
                continue
            edited: Iterable[tuple[KubeObject | None, KubeObject | None]] = self.edited(kind)
            if pod_order and kind is Pod:
                edited = sorted(edited, key=lambda pair: pod_order.get(pair[1].key, -1) if pair[1] else -2)
            for old, new in edited:
                if old is not None and new is not None and old.metadata.uid != new.metadata.uid:
                    changes += [Change(old, None), Change(None, new)]
                else:
                    changes.append(Change(old, new))
        return changes

    def plan(self, pod_order: Mapping[str, int] | None = None, warnings: Sequence[str] = ()) -> Plan:
        findings = self.findings
        return Plan(
            self.changes(pod_order),
            [*warnings, *findings.warnings],
            findings.unknowns,
            self.refused,
            self.reconciled,
            self.expelled,
        )

    def _note_claims(self, pod: Pod) -> None:
        assert self._claimed is not None
        for name in claim_names(pod.spec.volumes):
            self._claimed.setdefault((pod.namespace, name), []).append(pod.key)

    def _index(self, kind: type[KubeObject]) -> _EditIndex:
        if kind not in self._indexes:
            self._indexes[kind] = _EditIndex(self._edits[kind])
        return self._indexes[kind]


def once_per_transaction(function: Lookup) -> Lookup:
    """Caches a look-up by its transaction and other arguments. Later edits do not update the result."""

    def cached(txn: CatalogTransaction, *arguments: Hashable) -> Any:
        if (result := txn.memo.get((function, arguments))) is None:
            result = txn.memo[function, arguments] = function(txn, *arguments)
        return result

    return cast(Lookup, cached)


def limited_creation(catalog: Catalog) -> AbstractContextManager[None]:
    """Gives all transactions inside one allowance, besides a replacement for each pod that there is.

    Deleting a pod gives nothing back, as a simulation remembers each change. Raises InputError.
    """
    left = MAX_NEW_PODS + catalog.count(Pod)

    def spend(creating: int) -> None:
        nonlocal left
        left -= creating
        if left < 0 < creating:
            limit = f"the limit of {MAX_NEW_PODS:,} pods and other objects"
            raise InputError(Problem(f"the changes together would create more than {limit}"))

    return watching(spend)


def too_many_pods() -> InputError:
    return InputError(
        Problem(f"the workloads would create more than the limit of {MAX_NEW_PODS:,} pods at once")
    )
