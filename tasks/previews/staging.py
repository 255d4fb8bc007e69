"""Stores a preview, and applies it later if the plan is still the same.

A file is uploaded once. What the reader kept of it waits in the preview's row.
"""

import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q, QuerySet
from django.utils import timezone
from msgspec import UNSET, Raw, UnsetType

from scheduler_core.controllers import Plan
from scheduler_core.manifests import Bundle
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import from_stored
from scheduler_core.store import log, past, warm, writing
from scheduler_core.store.models import Cluster, Preview
from tasks import clusters, schedulers
from tasks.previews import planning
from tasks.previews.planning import Mode, Names, SortedPlan

LIFETIME = timedelta(hours=1)
_WAITING_KEPT = 10


class StalePreviewError(clusters.ChangedError):
    """The preview no longer says what applying it would do."""


class _StoredBundle(msgspec.Struct):
    """The stored form of a file that has been read."""

    objects: list[tuple[str, Raw]]
    warnings: list[str]
    sources: list[str]
    config: dict[str, Any] | None


class _Proposal(NamedTuple):
    """How to plan a preview's changes on any catalog, and the config that comes with them."""

    plan: Callable[[Catalog], SortedPlan]
    config: log.Config | UnsetType
    config_text: str = ""

    def replaced_config(self, cluster: Cluster) -> int | None:
        """The revision of the config that it would replace."""
        is_change = clusters.changes_config(cluster, self.config, self.config_text)
        return cluster.config_revision if is_change else None


def preview_import(cluster: Cluster, bundle: Bundle, mode: str | None = None) -> Preview:
    """Without a mode, it takes the one that suits the file."""
    clusters.require_sandbox(cluster)
    with collector_paused():
        suggested = planning.suggested_mode(warm.catalog(cluster), bundle)
        preview = Preview(
            cluster=cluster,
            mode=mode or suggested,
            suggested_mode=suggested,
            has_dump=planning.has_dump(bundle),
            skipped=dict(bundle.skipped),
            bundle=_packed_bundle(bundle),
        )
        return _stored(preview, _importing(preview, bundle))


def preview_restore(cluster: Cluster, revision: int) -> Preview:
    clusters.require_sandbox(cluster)
    preview = Preview(
        cluster=cluster, mode=Mode.RESTORE, suggested_mode=Mode.RESTORE, target_revision=revision
    )
    with collector_paused():
        return _stored(preview, _proposal_of(preview))


def preview_again(preview: Preview, mode: str | None = None) -> Preview:
    """A new preview of the same file or revision, on the cluster as it is now."""
    if preview.target_revision is not None:
        if mode:
            raise InputError(Problem("a restore has no other mode", field="mode"))
        return preview_restore(preview.cluster, preview.target_revision)
    _require_waiting(preview)
    bundle = _bundle_of(preview)
    bundle.skipped.update(preview.skipped)
    return preview_import(preview.cluster, bundle, mode or preview.mode)


def apply(preview: Preview) -> Preview:
    """Raises StalePreviewError if the plan is now another. Applying it twice does it once."""
    cluster = preview.cluster
    with collector_paused():
        if preview.applied_revision is not None:
            return preview
        _require_waiting(preview)
        proposal = _proposal_of(preview)

        def planner(catalog: Catalog, now: datetime) -> Plan:
            planned = proposal.plan(catalog)
            if planned.digest(proposal.replaced_config(current)) != preview.digest:
                changed = f"{cluster.name} has changed since revision {preview.revision}"
                advice = "Preview it again."
                raise StalePreviewError(Problem(f"{changed}, and so has what this would do. {advice}"))
            return planned.plan

        warm.catalog(cluster)  # Any slow loading happens before the lock is taken.
        with writing.locked(cluster.pk) as current:
            if done := _rows(cluster).filter(pk=preview.pk, applied_revision__isnull=False).first():
                return done
            clusters.edit(cluster, planner, config=proposal.config, config_text=proposal.config_text)
            preview.applied_revision = cluster.revision
            preview.undo_revision = current.revision if cluster.revision > current.revision else None
            preview.bundle = b""
            columns = ("applied_revision", "undo_revision", "bundle")
            _rows(cluster).filter(pk=preview.pk).update(**{name: getattr(preview, name) for name in columns})
    return preview


def find(cluster: Cluster, number: int) -> Preview | None:
    """Applied previews last as long as the revision before them, and the others for `LIFETIME`."""
    return _rows(cluster).filter(pk=number).exclude(_expired()).first() if number < 2**63 else None


def names_in(preview: Preview, group: str = "", kind: str = "") -> list[tuple[str, str, str]]:
    """Each object's group, kind and key."""
    names = msgspec.json.decode(zlib.decompress(preview.names), type=Names)
    return [
        (its_group, its_kind, key)
        for its_group, kinds in names.items()
        if group in ("", its_group)
        for its_kind, keys in kinds.items()
        if kind in ("", its_kind)
        for key in keys
    ]


def trim(cluster: Cluster) -> None:
    rows = cluster.previews.only("id")
    surplus = rows.filter(undo_revision=None).order_by("-id").values_list("id", flat=True)[_WAITING_KEPT:]
    beyond_undo = Q(undo_revision__lt=past.oldest_revision(cluster))
    rows.filter(_expired() | beyond_undo | Q(id__in=list(surplus))).delete()


def _rows(cluster: Cluster) -> QuerySet[Preview]:
    return cluster.previews.defer("bundle")


def _expired() -> Q:
    return Q(undo_revision=None, created_at__lt=timezone.now() - LIFETIME)


def _require_waiting(preview: Preview) -> None:
    """Also reads the file, which another request may have dropped since the row was found."""
    with suppress(Preview.DoesNotExist):
        if preview.target_revision is not None or preview.bundle:
            return
    raise StalePreviewError(Problem("this preview's file is no longer kept; upload it again"))


def _proposal_of(preview: Preview) -> _Proposal:
    if preview.target_revision is None:
        return _importing(preview, _bundle_of(preview))
    then = past.snapshot_at(preview.cluster, preview.target_revision)
    return _Proposal(
        lambda catalog: planning.plan_going_back(catalog, then, preview.created_at),
        then.config,
        past.config_text_at(preview.cluster, then.revision),
    )


def _importing(preview: Preview, bundle: Bundle) -> _Proposal:
    # Always at the preview's time, because new uids, and some names, are made from it.
    return _Proposal(
        lambda catalog: planning.plan_import(catalog, bundle, preview.mode, preview.created_at),
        UNSET if bundle.config is None else bundle.config,
    )


def _stored(preview: Preview, proposal: _Proposal) -> Preview:
    cluster = preview.cluster
    cluster.refresh_from_db()
    replaced = proposal.replaced_config(cluster)
    notes = [] if proposal.config is UNSET else schedulers.check_storable(proposal.config)
    planned = proposal.plan(warm.catalog(cluster))
    names = planned.names()
    preview.revision, preview.digest = cluster.revision, planned.digest(replaced)
    preview.counts = {
        group: {kind: len(keys) for kind, keys in kinds.items()} for group, kinds in names.items()
    }
    preview.changes_config, preview.warnings = replaced is not None, [*planned.plan.warnings, *notes]
    preview.names = zlib.compress(msgspec.json.encode(names), 1)
    with writing.locked(cluster.pk):
        preview.save()
        trim(cluster)
    return preview


def _packed_bundle(bundle: Bundle) -> bytes:
    objects = [(each.kind_id, Raw(msgspec.json.encode(each))) for each in bundle.objects]
    stored = _StoredBundle(objects, bundle.warnings, bundle.sources, bundle.config)
    return zlib.compress(msgspec.json.encode(stored), 1)


def _bundle_of(preview: Preview) -> Bundle:
    stored = msgspec.json.decode(zlib.decompress(preview.bundle), type=_StoredBundle)
    objects = [from_stored(kind, bytes(document)) for kind, document in stored.objects]
    return Bundle(objects, stored.warnings, config=stored.config, sources=stored.sources)
