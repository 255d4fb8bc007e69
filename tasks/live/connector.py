"""`stowage connect`: the one process that holds a cluster's credentials and talks to its API server."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.utils import timezone

from scheduler_core.engine import Scheduler
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.releases import Release
from scheduler_core.planning.unread import gap_warnings
from scheduler_core.store import leases
from scheduler_core.store.leases import FencedLease, LeaseLostError
from scheduler_core.store.log import Config
from scheduler_core.store.models import Cluster
from tasks import clusters, health, histograms, schedulers
from tasks.chores import repeating, surviving_database_errors
from tasks.live.binding_sender import BindingSender
from tasks.live.claim_sender import ClaimSender
from tasks.live.client import ApiClient, Credentials
from tasks.live.election import LeaderElector
from tasks.live.gate import WriteGate
from tasks.live.informer import Informer, WatchEvent
from tasks.live.mirror import Mirror
from tasks.live.outbox_sender import OutboxSender
from tasks.live.registration import ConnectOptions, adopt, cluster_for, report_standby_error, take_lease
from tasks.live.self_check import SelfCheck

logger = logging.getLogger(__name__)

BINDING_THREADS = 16
CLAIM_THREADS = 8
OUTBOX_THREADS = 8
POLL_SECONDS = 0.025
IDLE_SECONDS = 0.2
REPORT_SECONDS = 1


def run(credentials: Credentials, options: ConnectOptions, stopped: threading.Event) -> None:
    """Leads or stands by until `stopped`. Raises InputError for problems that waiting cannot fix."""
    gc.set_threshold(50_000)
    client = ApiClient(credentials, writable=options.writes)
    options.profiles()  # A bad config is refused before anything is stored.
    cluster = cluster_for(options)
    identity = leases.new_holder_name()
    with ExitStack() as closing:
        election = None
        if options.writes:
            election = LeaderElector(client, options.lease, identity, settings.LEASE_SECONDS)
            closing.callback(election.resign)
            _run_in_background(closing, election.run, election.retry_seconds)
        _run_in_background(closing, histograms.flush, histograms.FLUSH_SECONDS)
        logger.info(
            "Connecting %s to %s as %s; standing by until it is our turn", cluster, client.server, identity
        )
        while not stopped.wait(IDLE_SECONDS):
            try:
                with surviving_database_errors():
                    if election and not election.leading:
                        report_standby_error(cluster.pk, election.error)
                        continue
                    if lease := take_lease(cluster.pk, identity, elected=election is not None):
                        ConnectorSession(client, cluster, options, lease, election).serve(stopped)
            except LeaseLostError:
                logger.warning("Another replica has taken %s over; standing by", cluster)
                stopped.wait(1)
            except Cluster.DoesNotExist:
                raise InputError(Problem(f"the cluster {cluster} was deleted")) from None


def _run_in_background(closing: ExitStack, chore: Callable[[], object], seconds: float) -> None:
    def unless_deposed() -> None:
        with suppress(LeaseLostError, Cluster.DoesNotExist):  # The main thread finds out too.
            chore()

    closing.enter_context(repeating(unless_deposed, seconds, patience=15))


@dataclass(eq=False, repr=False)
class ConnectorSession:
    """All that a replica does while it holds the lease: following the cluster, and writing to it."""

    _client: ApiClient
    _cluster: Cluster
    _options: ConnectOptions
    _lease: FencedLease
    _election: LeaderElector | None

    def __post_init__(self) -> None:
        self._ended = threading.Event()
        self._reported: tuple[float | None, list[str], str] = (None, [], "")
        self._report_due = 0.0

    def serve(self, stopped: threading.Event) -> None:
        options, lease = self._options, self._lease
        adopt(lease, options, self._client.server)
        config, own_schedulers = options.profiles()
        with ExitStack() as closing:
            closing.callback(lease.release)
            _run_in_background(closing, lease.renew, leases.renewal_seconds())
            judge = self._schedulers(closing, config)
            mirror = Mirror(
                lease,
                SelfCheck(closing.enter_context(schedulers.for_any_release(config)), own_schedulers, judge),
            )
            informer = Informer(self._client, clusters.hash_key(self._cluster), options.stale_seconds)
            closing.callback(informer.close)
            if options.scheduler_names:
                self._start_writers(closing, informer, mirror)
            closing.callback(self._ended.set)
            self._follow(informer, mirror, stopped)

    def _schedulers(self, closing: ExitStack, config: Config) -> Callable[[Release], Scheduler]:
        """Gives one thread a scheduler for the cluster's release, which an upgrade changes."""
        built = closing.enter_context(ExitStack())

        @cache
        def scheduler_for(release: Release) -> Scheduler:
            seed = self._cluster.seed
            try:
                return built.enter_context(schedulers.build(config, seed, release=release))
            except InputError as error:
                logger.warning("The scheduler config is not valid for Kubernetes %s: %s", release, error)
                return built.enter_context(schedulers.for_any_release(config))

        return scheduler_for

    def _start_writers(self, closing: ExitStack, informer: Informer, mirror: Mirror) -> None:
        gate = WriteGate(self._client, self._lease, informer, self._election, self._ended)
        scheduler_for = self._schedulers(closing, self._options.profiles()[0])
        pool = closing.enter_context(ThreadPoolExecutor(BINDING_THREADS))
        sender = BindingSender(gate, mirror, pool, scheduler_for)
        claim_sender = ClaimSender(gate, mirror, closing.enter_context(ThreadPoolExecutor(CLAIM_THREADS)))
        pool = closing.enter_context(ThreadPoolExecutor(OUTBOX_THREADS))
        outbox_sender = OutboxSender(
            gate, mirror, pool, self._options.evictions_per_minute, lambda: sender.busy
        )
        _run_in_background(closing, sender.run, POLL_SECONDS)
        _run_in_background(closing, claim_sender.run, 2 * POLL_SECONDS)
        _run_in_background(closing, outbox_sender.run, 4 * POLL_SECONDS)
        if missing := health.missing_roles():
            logger.warning(
                "No worker runs %s yet, so no pod is scheduled. Start `stowage up`.", ", ".join(missing)
            )

    def _follow(self, informer: Informer, mirror: Mirror, stopped: threading.Event) -> None:
        batch: list[WatchEvent] = []
        while not stopped.is_set():
            if self._election and self._election.deposed:
                raise LeaseLostError
            batch = batch or informer.take(IDLE_SECONDS)
            with surviving_database_errors():
                mirror.store(batch)
                informer.note_stored(batch)
                batch = []
                self._report(informer, mirror)
                continue
            stopped.wait(1)  # The batch is kept until the database is back.

    def _report(self, informer: Informer, mirror: Mirror) -> None:
        now, (was_current, told, _) = time.monotonic(), self._reported
        if now < self._report_due and (was_current or not informer.current_at):
            return
        self._report_due, gaps = now + REPORT_SECONDS, gap_warnings(mirror.gaps)
        current_at, error = informer.current_at, informer.error
        if (current_at, gaps, error) == self._reported:
            return
        synced_at = timezone.now() - timedelta(seconds=now - current_at) if current_at else None
        self._lease.renew(gaps=gaps, error=error, **({"synced_at": synced_at} if synced_at else {}))
        self._reported = current_at, gaps, error
        for gap in gaps:
            if gap not in told:
                logger.warning("%s: %s", self._cluster, gap)
        if synced_at and not was_current:
            logger.info(
                "Following %s: %d objects (%s)", self._cluster, len(mirror.served), self._options.kind
            )
