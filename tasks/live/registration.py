"""Creates a real cluster's rows, and updates them to match the options that it is connected with."""

from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import F, Q
from msgspec import UNSET

from scheduler_core.framework import plugin
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.store import leases, outbox, writing
from scheduler_core.store.leases import FencedLease
from scheduler_core.store.models import Cluster, Connection, Lease, LogEntry, Reservation, Write
from tasks import clusters, schedulers


@dataclass(frozen=True)
class ConnectOptions:
    """The options of `stowage connect`."""

    name: str
    scheduler_names: tuple[str, ...]
    """Whose pods to schedule. A mirror has none."""
    config: dict[str, Any] | None
    dry_run: bool
    evictions_per_minute: int
    lease: str
    stale_seconds: float

    @property
    def kind(self) -> str:
        return Cluster.Kind.MANAGED if self.scheduler_names else Cluster.Kind.MIRROR

    @property
    def writes(self) -> bool:
        return bool(self.scheduler_names) and not self.dry_run

    def profiles(self) -> tuple[dict[str, Any] | None, set[str]]:
        """The config with a profile for every managed name; and the names of the cluster's own schedulers."""
        with schedulers.for_any_release(self.config) as scheduler:
            given = list(scheduler.profiles)
        own = set(given) - set(self.scheduler_names)
        if not (missing := [name for name in self.scheduler_names if name not in given]):
            return self.config, own
        first, *rest = (self.config or {}).get("profiles") or [{}]
        first = {"schedulerName": DEFAULT_SCHEDULER} | first
        profiles = [first, *rest, *(first | {"schedulerName": name} for name in missing)]
        return (self.config or {}) | {"profiles": profiles}, own


def cluster_for(options: ConnectOptions) -> Cluster:
    try:
        cluster = clusters.create(options.name, kind=Cluster.Kind.MIRROR)
    except clusters.NameTakenError:
        cluster = Cluster.objects.get(name=options.name)
    if not cluster.live:
        raise InputError(Problem(f"{options.name} is a sandbox. Delete it, or choose another name."))
    return cluster


def take_lease(cluster_id: int, holder: str, *, elected: bool) -> FencedLease | None:
    """The holder of the Kubernetes Lease takes it from anyone. Other replicas wait for it to expire."""
    # With the lock taken here, a check of the lease under the same lock holds until that transaction ends.
    with leases.locked(cluster_id):
        row = leases.CONNECTORS.acquire(cluster_id, holder, force=elected)
        return FencedLease(leases.CONNECTORS, row) if row else None


def report_standby_error(cluster_id: int, error: str) -> None:
    """A replica that cannot reach the election says why, unless another one follows the cluster."""
    unheld = Connection.objects.filter(Q(holder="") | leases.CONNECTORS.expired(), pk=cluster_id)
    if error and unheld.exclude(error=error).exists():
        unheld.update(error=error)


def adopt(lease: FencedLease, options: ConnectOptions, server: str) -> None:
    config, _ = options.profiles()
    with leases.locked(lease.cluster_id) as cluster:
        lease.verify()
        names = sorted(options.scheduler_names)
        if (cluster.scheduler_names, cluster.connection.dry_run) != (names, options.dry_run):
            _start_over(cluster, options.writes)
        cluster.kind, cluster.scheduler_names = options.kind, names
        cluster.save(update_fields=["kind", "scheduler_names"])
        writing.commit(
            cluster, [], author=LogEntry.Author.WATCH, config=UNSET if config == cluster.config else config
        )
        Connection.objects.filter(pk=cluster.pk).update(
            server=server,
            error="",
            stale_seconds=options.stale_seconds,
            config_known=options.config is not None,
            dry_run=options.dry_run,
            evictions_per_minute=options.evictions_per_minute,
        )


def _start_over(cluster: Cluster, writes: bool) -> None:
    """Forgets what was queued or assumed under other options. The first list brings those pods back."""
    unbound = cluster.pods.filter(Q(node="") | Q(key__in=cluster.reservations.values("pod")))
    gone = [
        Change(from_stored(Pod.kind_id, each), None) for each in unbound.values_list("document", flat=True)
    ]
    writing.commit(cluster, gone, author=LogEntry.Author.WATCH)
    pending = cluster.writes.filter(result=Write.Result.PENDING)
    if writes and not cluster.connection.dry_run:  # Devices that were written are still given back.
        records = cluster.reservations.values_list("record", flat=True)
        held = (msgspec.convert(each, plugin.Reservation) for each in records)
        outbox.add(cluster, [write for each in held for write in outbox.device_releases(each)])
        pending = pending.exclude(action=Write.Action.RELEASE_DEVICES)
    Reservation.objects.filter(cluster=cluster).delete()
    pending.update(result=Write.Result.DROPPED, message="the cluster was connected on other terms")
    # A scheduling worker that holds the cluster must load it again.
    Lease.objects.filter(cluster=cluster).update(
        fence=F("fence") + 1, seen_revision=cluster.revision, due_at=None
    )
