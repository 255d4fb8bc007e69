"""Where a sandbox's objects came from: a dump, a controller's reaction to a dump's object, or a person.

It is read from the uids, which every release has written in the same way, so nothing else is stored.
"""

from enum import Enum, auto

from scheduler_core.controllers import naming, volumes
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import is_observed
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.meta import KubeObject, Ref
from scheduler_core.objects.storage import ClaimReference, PersistentVolume, PersistentVolumeClaim
from scheduler_core.objects.workloads import StatefulSet


class ObjectOrigin(Enum):
    """Who is responsible for an object."""

    DUMP = auto()
    """A real API server gave it its uid. An edit in Stowage keeps that uid."""
    DERIVED = auto()
    """Stowage made it for an object from a dump, as it does a replacement for a preempted pod."""
    USER = auto()
    """It came from a manifest or a form, or Stowage made it for an object that did."""


def is_dumped(obj: KubeObject) -> bool:
    """For an object in a catalog or in a file. A manifest has no uid."""
    return isinstance(obj, UnlistedKind) or (bool(obj.metadata.uid) and not naming.made_here(obj))


class Origins:
    """Tells the origin of a catalog's objects."""

    def __init__(self, catalog: Catalog, replaced: frozenset[Ref] = frozenset()) -> None:
        """The `replaced` objects count as a dump's, because one is about to overwrite them."""
        self._catalog = catalog
        self._replaced = replaced
        self.objects = list(catalog)
        self._made_here = {each.metadata.uid: each for each in self.objects if naming.made_here(each)}
        self._claim_prefixes = {
            f"{each.namespace}/{template.metadata.name}-{each.name}"
            for each in catalog.all(StatefulSet)
            if self.of(each) is not ObjectOrigin.USER
            for template in each.spec.volume_claim_templates
        }

    def of(self, obj: KubeObject) -> ObjectOrigin:
        if self._is_from_dump(obj):
            return ObjectOrigin.DUMP
        seen = set()  # Owner references that were typed can form a loop.
        while (maker := self._maker_of(obj)) and maker.metadata.uid not in seen:
            if self._is_from_dump(maker):
                return ObjectOrigin.DERIVED
            seen.add(maker.metadata.uid)
            obj = maker
        link = obj.metadata.controller
        for_dumped_owner = link is not None and bool(link.uid) and not naming.is_own_uid(link.uid)
        return (
            ObjectOrigin.DERIVED if for_dumped_owner or self._is_dumped_sets_claim(obj) else ObjectOrigin.USER
        )

    def _is_from_dump(self, obj: KubeObject) -> bool:
        return is_dumped(obj) or obj.ref in self._replaced or is_observed(obj)

    def _maker_of(self, obj: KubeObject) -> KubeObject | None:
        if isinstance(obj, PersistentVolume) and volumes.was_provisioned_here(obj):
            claim = obj.spec.claim_ref or ClaimReference()
            return self._catalog.get(PersistentVolumeClaim, f"{claim.namespace}/{claim.name}")
        link = obj.metadata.controller
        return self._made_here.get(link.uid) if link else None

    def _is_dumped_sets_claim(self, obj: KubeObject) -> bool:
        """A StatefulSet's claims have no owner, so their names tell."""
        prefix, _, ordinal = obj.key.rpartition("-")
        return isinstance(obj, PersistentVolumeClaim) and ordinal.isdigit() and prefix in self._claim_prefixes
