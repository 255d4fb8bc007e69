"""All of a cluster's objects, in persistent maps: a fork costs nothing and never sees later changes."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from copy import copy
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar, cast

from rpds import HashTrieMap, HashTrieSet

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.storage import claim_names
from scheduler_core.objects.workloads import UNFINISHED, Workload

T = TypeVar("T", bound=KubeObject)
V = TypeVar("V")

ControllerName = tuple[str, str, str]
"""A controller's namespace, kind and name. It need not exist."""

_Bucket: TypeAlias = "HashTrieMap[str, KubeObject]"
_EMPTY: _Bucket = HashTrieMap()
_NO_CONTROLLERS: "HashTrieSet[ControllerName]" = HashTrieSet()
_MAX_DERIVED = 4096
_SPEC = "spec"
_CLAIM = "claim"
_PENDING = ("pending",)
_UNSTARTED = ("unstarted",)
_CLAIMING = ("claiming",)


class Change(NamedTuple):
    """One object created (no `old`), updated, or deleted (no `new`)."""

    old: KubeObject | None
    new: KubeObject | None

    @property
    def subject(self) -> KubeObject:
        return cast(KubeObject, self.new or self.old)


def net_changes(changes: Iterable[Change]) -> dict[Ref, Change]:
    """Each object's first and last state."""
    net: dict[Ref, Change] = {}
    for change in changes:
        ref = change.subject.ref
        net[ref] = Change(net.get(ref, change).old, change.new)
    return net


class Meter(Hashable, Protocol):
    """Says what an object adds to its namespace's totals."""

    kinds: tuple[type[KubeObject], ...]

    def charge(self, obj: KubeObject | None) -> Mapping[Any, int]: ...


def parent_name(controller: ControllerName) -> tuple[str, str]:
    """The namespace and name that a controller's own controller would have: web for web-7d4b9c."""
    return controller[0], controller[2].rpartition("-")[0]


def _index_keys(obj: KubeObject) -> list[Hashable]:
    kind, metadata = obj.kind_id, obj.metadata
    if not obj.namespaced:
        return [kind]
    keys: list[Hashable] = [kind, (kind, metadata.namespace)]
    if owner := metadata.controller:
        keys.append((kind, metadata.namespace, owner.kind, owner.name))
    if type(obj) is Pod:
        for name in claim_names(obj.spec.volumes) if obj.spec.volumes else ():
            keys.append((_CLAIM, metadata.namespace, name))
        if obj.pending:
            keys.append(_PENDING)
        elif obj.spec.resource_claims and obj.status.phase == "Pending":
            keys.append(_UNSTARTED)
        if obj.spec.resource_claims:
            keys.append(_CLAIMING)
    elif UNFINISHED in metadata.annotations:
        keys.append((UNFINISHED, kind))
    return keys


def _family_of(bucket: Any) -> tuple[str, str, str] | None:
    """For the bucket of a controller's objects: their kind, and the controller's `parent_name`."""
    return (bucket[0], *parent_name(bucket[1:])) if type(bucket) is tuple and len(bucket) == 4 else None


def _same_but_for_status(old: Any, new: Any) -> bool:
    return old.metadata is new.metadata and hasattr(old, "spec") and old.spec is new.spec


class Catalog:
    """All of a cluster's objects, indexed by kind, namespace and controller. Listings are in key order.

    For one thread at a time, even to read. Give each other thread a fork.
    """

    def __init__(self, objects: Iterable[KubeObject] = ()) -> None:
        buckets: dict[Any, dict[str, KubeObject]] = {}
        for (_, key), obj in {(each.kind_id, each.key): each for each in objects}.items():
            for bucket in _index_keys(obj):
                buckets.setdefault(bucket, {})[key] = obj
        self._buckets: HashTrieMap[Hashable, _Bucket] = HashTrieMap(
            {name: HashTrieMap(bucket) for name, bucket in buckets.items()}
        )
        self._by_kind: dict[Any, _Bucket] = {
            name: self._buckets[name] for name in buckets if type(name) is str
        }
        """The buckets of whole kinds again, as a dict is several times faster to read."""
        families = grouped((family, name[1:]) for name in buckets if (family := _family_of(name)))
        self._families: HashTrieMap[tuple[str, str, str], HashTrieSet[ControllerName]] = HashTrieMap(
            {family: HashTrieSet(names) for family, names in families.items()}
        )
        # Inserting into persistent maps is slow, so new versions wait here until their kind is listed.
        self._recent: dict[str, dict[str, KubeObject]] = {}
        # A token stands for one version of a kind's objects. Derived values are filed under the tokens
        # they were built from, so forks can share them without ever reading another's.
        self._tokens: dict[Hashable, object] = {}
        self._derived: dict[Hashable, tuple[list[object], Any]] = {}
        self._totals: dict[str, tuple[Meter, Counter[Any]]] = {}

    def fork(self) -> Self:
        self._index_recent(*self._recent)
        fork = copy(self)
        fork._recent = {}
        fork._by_kind = dict(self._by_kind)
        fork._tokens = dict(self._tokens)
        fork._totals = dict(self._totals)
        return fork

    def get(self, kind: type[T], key: str) -> T | None:
        return self._get(kind.kind_id, key)  # type: ignore[return-value]

    def find(self, ref: Ref) -> KubeObject | None:
        return self._get(*ref)

    def count(self, kind: type[KubeObject]) -> int:
        if kind.kind_id in self._recent:
            self._index_recent(kind.kind_id)
        return len(self._by_kind.get(kind.kind_id, _EMPTY))

    def has(self, kind: type[KubeObject]) -> bool:
        """Cheaper than `count`, as it leaves recent changes unindexed."""
        return bool(self._recent.get(kind.kind_id)) or kind.kind_id in self._by_kind

    def all(self, kind: type[T], namespace: str | None = None) -> list[T]:
        self._index_recent(kind.kind_id)
        return self._listing(kind.kind_id if namespace is None else (kind.kind_id, namespace))

    def controlled_by(self, kind: type[T], owner: KubeObject) -> list[T]:
        """The objects of a kind whose controlling owner reference gives the owner's kind and name."""
        named = self.naming_controller(kind, (owner.namespace, owner.kind, owner.name))
        return [each for each in named if each.metadata.controller.in_group_of(owner)]

    def naming_controller(self, kind: type[KubeObject], controller: ControllerName) -> list[Any]:
        """The objects of a kind under one of `controllers`, which need not exist."""
        self._index_recent(kind.kind_id)
        return self._listing((kind.kind_id, *controller))

    def controllers(self, kind: type[KubeObject]) -> list[ControllerName]:
        """Everything that objects of a kind name as their controller."""
        self._index_recent(kind.kind_id)
        return [each for key, names in self._families.items() if key[0] == kind.kind_id for each in names]

    def controllers_named_after(
        self, kind: type[KubeObject], parent: KubeObject | Ref
    ) -> list[ControllerName]:
        """Those `controllers` that have this object's name as their `parent_name`, in order."""
        self._index_recent(kind.kind_id)
        namespace, _, name = parent.key.rpartition("/")
        return sorted(self._families.get((kind.kind_id, namespace, name), ()))

    def totals(self, namespace: str, meter: Meter) -> Counter[Any]:
        """What a namespace's objects add up to. It is kept up to date until another meter is given."""

        def add_up() -> Counter[Any]:
            totals: Counter[Any] = Counter()
            for obj in (each for kind in meter.kinds for each in self.all(kind, namespace)):
                totals.update(meter.charge(obj))
            return totals

        if (known := self._totals.get(namespace)) is None or known[0] is not meter:
            known = self._totals[namespace] = meter, self.derived((meter, namespace), meter.kinds, add_up)
        return known[1].copy()

    def pods_using(self, namespace: str, claim: str) -> list[Pod]:
        """The pods that name a PersistentVolumeClaim."""
        self._index_recent(Pod.kind_id)
        return self._listing((_CLAIM, namespace, claim))

    def pending_pods(self) -> list[Pod]:
        self._index_recent(Pod.kind_id)
        return self._listing(_PENDING)

    def unstarted_claimants(self) -> list[Pod]:
        """The pods with resource claims that have a node, or are terminating, and have not started."""
        self._index_recent(Pod.kind_id)
        return self._listing(_UNSTARTED)

    def claiming_pods(self) -> list[Pod]:
        """The pods that have `resourceClaims`."""
        self._index_recent(Pod.kind_id)
        return self._listing(_CLAIMING)

    def unfinished(self, kind: type[Workload]) -> list[Workload]:
        """The workloads of a kind whose controller has more to do."""
        self._index_recent(kind.kind_id)
        return self._listing((UNFINISHED, kind.kind_id))

    def __iter__(self) -> Iterator[KubeObject]:
        self._index_recent(*self._recent)
        for kind in sorted(self._by_kind):
            yield from self._listing(kind)

    def put(self, obj: KubeObject) -> Change:
        check_interrupt()
        kind, key = obj.kind_id, obj.key
        old = self._get(kind, key)
        self._recent.setdefault(kind, {})[key] = obj
        self._tokens[kind] = object()
        if old is None or not _same_but_for_status(old, obj):
            self._tokens[kind, _SPEC] = object()
        if obj.metadata.namespace in self._totals:
            self._update_totals(obj.metadata.namespace, old, obj)
        return Change(old, obj)

    def delete(self, ref: Ref) -> Change | None:
        check_interrupt()
        old = self.find(ref)
        if old is None:
            return None
        self._recent.get(ref.kind, {}).pop(ref.key, None)
        if indexed := self._by_kind.get(ref.kind, _EMPTY).get(ref.key):
            self._unindex(ref.key, _index_keys(indexed))
        self._tokens[ref.kind] = self._tokens[ref.kind, _SPEC] = object()
        if old.metadata.namespace in self._totals:
            self._update_totals(old.metadata.namespace, old, None)
        return Change(old, None)

    def apply(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.new is None:
                self.delete(change.subject.ref)
            else:
                self.put(change.new)

    def version(self, *kinds: type[KubeObject]) -> list[object]:
        """Compares equal for as long as no object of these kinds changes."""
        return [self._tokens.get(kind.kind_id) for kind in kinds]

    def derived(
        self,
        key: Hashable,
        kinds: tuple[type[KubeObject], ...],
        build: Callable[[], V],
        *,
        reads_status: bool = True,
    ) -> V:
        """A value computed from objects of these kinds, kept until one of them changes."""
        version = [
            self._tokens.get(each.kind_id if reads_status else (each.kind_id, _SPEC)) for each in kinds
        ]
        known = self._derived.get(key)
        if known is None or known[0] != version:
            if len(self._derived) >= _MAX_DERIVED:
                self._derived.clear()
            known = self._derived[key] = (version, build())
        return cast(V, known[1])

    def _get(self, kind: str, key: str) -> KubeObject | None:
        recent = self._recent.get(kind)
        return (recent and recent.get(key)) or self._by_kind.get(kind, _EMPTY).get(key)

    def _update_totals(self, namespace: str, old: KubeObject | None, new: KubeObject | None) -> None:
        meter, totals = self._totals[namespace]
        if (before := meter.charge(old)) != (after := meter.charge(new)):
            totals = totals.copy()  # Forks share the old ones.
            totals.subtract(before)
            totals.update(after)
            self._totals[namespace] = meter, totals

    def _index_recent(self, *kinds: str) -> None:
        for kind in kinds:
            if not (recent := self._recent.pop(kind, None)):
                continue
            additions: dict[Any, dict[str, KubeObject]] = {}
            for key, obj in recent.items():
                names = _index_keys(obj)
                if (old := self._by_kind.get(kind, _EMPTY).get(key)) is not None:
                    self._unindex(key, [name for name in _index_keys(old) if name not in names])
                for name in names:
                    additions.setdefault(name, {})[key] = obj
            for name, objects in additions.items():
                bucket = self._buckets.get(name, _EMPTY)
                self._set_bucket(name, bucket.update(objects))
                if not bucket:
                    self._index_controller(name, present=True)

    def _listing(self, name: Hashable) -> list[Any]:
        bucket = self._buckets.get(name)
        return [obj for _, obj in sorted(bucket.items(), key=itemgetter(0))] if bucket else []

    def _unindex(self, key: str, names: list[Hashable]) -> None:
        for name in names:
            if rest := self._buckets[name].discard(key):
                self._set_bucket(name, rest)
            else:
                self._buckets = self._buckets.discard(name)
                self._by_kind.pop(name, None)
                self._index_controller(name, present=False)

    def _set_bucket(self, name: Hashable, bucket: _Bucket) -> None:
        self._buckets = self._buckets.insert(name, bucket)
        if type(name) is str:
            self._by_kind[name] = bucket

    def _index_controller(self, bucket: Any, present: bool) -> None:
        if family := _family_of(bucket):
            names = self._families.get(family, _NO_CONTROLLERS)
            names = names.insert(bucket[1:]) if present else names.discard(bucket[1:])
            self._families = self._families.insert(family, names) if names else self._families.discard(family)
