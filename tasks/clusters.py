"""The operations on clusters that the APIs share. A change is stored whole, and wakes the scheduler.

Bad input raises InputError, and a cluster that was deleted meanwhile raises Cluster.DoesNotExist.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.utils import timezone
from msgspec import UNSET, UnsetType

from scheduler_core.controllers import Plan, plan_apply
from scheduler_core.controllers.versions import plan_setting, release_after
from scheduler_core.engine import Scheduler
from scheduler_core.manifests import Bundle
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.cluster_version import KubernetesVersionSpec
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.what_if.placing import pending_pods
from scheduler_core.store import log, past, warm, writing
from scheduler_core.store.conflicts import ChangedError as ChangedError
from scheduler_core.store.conflicts import Seen as Seen
from scheduler_core.store.conflicts import require_unchanged
from scheduler_core.store.models import Cluster, Connection, Lease
from tasks import schedulers
from tasks.waking import wake

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class NameTakenError(InputError):
    """Another cluster has the name."""


class ReadOnlyError(InputError):
    """The cluster follows a real one."""


class Applied(NamedTuple):
    """The result of an edit: the new revision, its changes and any warnings."""

    revision: int
    changes: Sequence[Change]
    warnings: list[str]


def create(name: str, *, seed: int = 0, kind: str = Cluster.Kind.SANDBOX) -> Cluster:
    return _insert(Cluster(name=name, seed=seed, kind=kind))


def require_sandbox(cluster: Cluster) -> None:
    if cluster.live:
        advice = "Change the real cluster, or fork this one to a sandbox."
        raise ReadOnlyError(
            Problem(f"{cluster.name} follows a real cluster, and is read-only here. {advice}")
        )


def fork(source: Cluster, name: str, revision: int | None = None) -> Cluster:
    """Copies a cluster to a new sandbox. Pending pods keep their order; reserved ones are bound."""
    waiting = source.queue_entries.values_list("pod", "position")
    positions = {Ref(Pod.kind_id, pod): position for pod, position in waiting}
    state, copied, config, _ = past.snapshot_at(source, revision)
    text = past.config_text_at(source, copied)
    if revision is not None:  # The queue of that time is not kept, so its pods go by age.
        positions = {pod.ref: position for position, pod in enumerate(pending_pods(state.catalog))}
    objects = sorted(state.catalog, key=lambda each: positions.get(each.ref, -1))
    with transaction.atomic():
        cluster = _insert(Cluster(name=name, seed=source.seed, hash_key=source.hash_key))
        writing.commit(cluster, [Change(None, each) for each in objects], config=config, config_text=text)
        transaction.on_commit(lambda: wake(cluster.pk))
    return cluster


def rename(cluster: Cluster, name: str, seen: Seen | None = None) -> None:
    require_sandbox(cluster)
    with _naming(name), _locked(cluster, seen) as current:
        current.name = name
        current.save(update_fields=["name"])
    cluster.name = name


def delete(cluster: Cluster, seen: Seen | None = None) -> None:
    with _locked(cluster, seen) as current:
        if current.live and current.connection.connected:
            raise ReadOnlyError(Problem(f"{current.name} is connected. Stop `stowage connect` first."))
        current.delete()
    warm.forget(cluster.uid)


def hash_key(cluster: Cluster) -> bytes:
    """The `hash_key` to read this cluster's manifests with."""
    return bytes.fromhex(cluster.hash_key)


def apply(cluster: Cluster, bundle: Bundle, *, prune: bool = False, seen: Seen | None = None) -> Applied:
    """Creates or updates the bundle's objects, and adopts its scheduler config if it has one."""
    return edit(
        cluster,
        lambda catalog, now: plan_apply(catalog, bundle, now=now, prune=prune),
        config=UNSET if bundle.config is None else bundle.config,
        seen=seen,
    )


def set_config(cluster: Cluster, config: log.Config, *, text: str = "", seen: Seen | None = None) -> Applied:
    """Replaces the scheduler config; None restores the default. A bad one is refused.

    `text` is what the config was read from. It is kept for its comments and its layout.
    """
    return edit(cluster, lambda catalog, now: Plan(), config=config, config_text=text, seen=seen)


def edit(
    cluster: Cluster,
    planner: Callable[[Catalog, datetime], Plan],
    *,
    config: log.Config | UnsetType = UNSET,
    config_text: str = "",
    seen: Seen | None = None,
) -> Applied:
    """Commits what `planner` makes of the current objects. No other writer comes between the two.

    With `seen`, it raises ChangedError if those objects have changed since, or the config that it would set.
    """
    require_sandbox(cluster)
    if config is not UNSET:
        schedulers.check_storable(config, config_text)  # Most bad ones are refused before any slow work.
    return _commit(cluster, planner, config, config_text, seen)


def set_version(
    cluster: Cluster, version: str, gates: Mapping[str, bool], seen: Seen | None = None
) -> Applied:
    """Replaces the cluster's setting. It is Stowage's own, so a real cluster takes it too.

    One that the cluster's scheduler config would not work with is refused.
    """

    def planner(catalog: Catalog, now: datetime) -> Plan:
        plan = plan_setting(catalog, KubernetesVersionSpec(version, dict(gates)), now)
        release = release_after(catalog, plan.changes)
        scheduler, fault = schedulers.from_stored(cluster.config, cluster.seed, release=release)
        scheduler.close()
        if fault:
            scheduler_for(cluster).close()  # If it is broken already, that is the error to mend first.
            raise InputError(Problem(f"with Kubernetes {release} and these feature gates, {fault}"))
        return plan

    return _commit(cluster, planner, UNSET, "", seen)


def _commit(
    cluster: Cluster,
    planner: Callable[[Catalog, datetime], Plan],
    config: log.Config | UnsetType,
    config_text: str,
    seen: Seen | None,
) -> Applied:
    notes = []
    warm.catalog(cluster)  # Any slow loading happens before the lock is taken.
    with _locked(cluster, seen, config=config is not UNSET) as current:
        plan = planner(catalog := warm.catalog(current), timezone.now())
        if config is not UNSET:
            notes = schedulers.check_storable(config, config_text, release_after(catalog, plan.changes))
        if not changes_config(current, config, config_text):
            config = UNSET
        writing.commit(current, plan.changes, config=config, config_text=config_text)
        transaction.on_commit(lambda: wake(cluster.pk))
    for column in ("revision", "changed_at", *writing.CONFIG_COLUMNS):
        setattr(cluster, column, getattr(current, column))
    return Applied(current.revision, plan.changes, [*plan.warnings, *notes])


def changes_config(cluster: Cluster, config: log.Config | UnsetType, text: str) -> bool:
    """The same config without a text is no change, so that the comments stay."""
    return config is not UNSET and (config != cluster.config or text not in ("", cluster.config_text))


def scheduler_for(cluster: Cluster, config: Mapping[str, Any] | None = None) -> Scheduler:
    """A scheduler with the given config, or else the cluster's. Close it after use."""
    return schedulers.build(
        cluster.config if config is None else config, cluster.seed, release=schedulers.stored_release(cluster)
    )


@contextmanager
def _locked(cluster: Cluster, seen: Seen | None, *, config: bool = False) -> Iterator[Cluster]:
    with writing.locked(cluster.pk) as current:
        if seen:
            require_unchanged(current, seen, config=config)
        yield current


def _insert(cluster: Cluster) -> Cluster:
    with _naming(cluster.name), transaction.atomic():
        cluster.save()
        Lease.objects.create(cluster=cluster)
        if cluster.live:
            Connection.objects.create(cluster=cluster)
    return cluster


@contextmanager
def _naming(name: str) -> Iterator[None]:
    if not _NAME.fullmatch(name):
        rule = "use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end"
        raise InputError(Problem(rule, field="name"))
    try:
        yield
    except IntegrityError:
        raise NameTakenError(Problem(f"a cluster named {name} exists", field="name")) from None
