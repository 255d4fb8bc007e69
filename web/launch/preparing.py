"""What has to be in place before the service's processes start. Import it after `load_django`."""

import errno
import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, TypeVar

import click
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from scheduler_core.store.leases import live_workers
from web.launch import ORPHAN_SECONDS

_MIGRATION_LOCK = int.from_bytes(b"stowage")
PATIENCE_SECONDS = ORPHAN_SECONDS + 3

T = TypeVar("T")


class StartError(click.ClickException):
    """The service cannot start. The message says why."""

    exit_code = 2


@contextmanager
def data_folder_lock() -> Iterator[int | None]:
    """Keeps a second embedded service out of the data folder, for as long as any process has this file."""
    if not settings.EMBEDDED:
        yield None
        return
    with (settings.DATA_DIR / "service.lock").open("w") as file:
        try:
            _when_free(partial(_lock, file), errno.EAGAIN, f"the data folder {settings.DATA_DIR}")
        except BlockingIOError:
            raise StartError(
                f"Stowage is already running on {settings.DATA_DIR}. Stop it, or set STOWAGE_DATA_DIR."
            ) from None
        yield file.fileno()


def _lock(file: IO[str]) -> None:
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _when_free(take: Callable[[], T], busy: int, what: str) -> T:
    """Retries for a while if `take` fails with the errno `busy`: a killed service may still be leaving."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    told = False
    while True:
        try:
            return take()
        except OSError as error:
            if error.errno != busy or time.monotonic() > deadline:
                raise
        if not told:
            click.echo(f"Waiting up to {PATIENCE_SECONDS} seconds for {what}, which is in use.", err=True)
            told = True
        time.sleep(0.1)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bind = partial(socket.create_server, (host, port), family=family, backlog=2048)
    try:
        return _when_free(bind, errno.EADDRINUSE, f"port {port}")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartError(f"Cannot listen on {host}:{port}: {cause}. Try another --host or --port.") from None


def first_steps(host: str, listener: socket.socket) -> list[str]:
    """Migrates, and on the first start makes the admin token and the demo. Returns what to tell the user."""
    from web.startup import prepare

    try:
        if connection.vendor == "postgresql":
            # Replicas that start together take turns. The lock is held until we disconnect.
            with connection.cursor() as cursor:
                cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        migrate()
        return prepare(host, listener.getsockname()[1])
    except OperationalError as error:
        raise StartError(f"Cannot use the database: {error}") from None
    except ImproperlyConfigured as error:
        raise StartError(str(error)) from None
    finally:
        connection.close()


def migrate() -> None:
    loader = MigrationLoader(connection)
    unknown = sorted(loader.applied_migrations.keys() - loader.disk_migrations.keys())
    # The database may hold other Django sites' tables too.
    if unknown := [(app, name) for app, name in unknown if app in ("store", "accounts")]:
        raise StartError(
            f"A newer Stowage has migrated this database ({'.'.join(unknown[-1])}). "
            "Run that version, or restore a backup made before the upgrade."
        )
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def migrate_or_wait() -> None:
    """Migrates an embedded database that no service is using, or else waits for the service to do it."""
    if settings.EMBEDDED:
        with (settings.DATA_DIR / "service.lock").open("w") as file, suppress(BlockingIOError):
            _lock(file)
            migrate()
    await_migrations()


def await_migrations() -> None:
    """Workers leave migrating to the web role."""
    told = ""
    while True:
        try:
            executor = MigrationExecutor(connection)
            if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
                return
            message = "Waiting for the web role to migrate the database."
        except OperationalError as error:
            message = f"Waiting for the database: {error}"
        finally:
            connection.close()
        if message != told:
            click.echo(told := message, err=True)
        time.sleep(0.5)


def check_heartbeat(role: str) -> None:
    if role == "web":
        raise StartError("The web role has no heartbeat: ask it for /healthz.")
    try:
        here = list(live_workers().filter(name__startswith=f"{socket.gethostname()}:"))
    except DatabaseError as error:
        raise click.ClickException(f"Cannot use the database: {error}") from None
    if not any(role in worker.roles for worker in here):
        raise click.ClickException(f"No {role} worker on this host has a fresh heartbeat.")
