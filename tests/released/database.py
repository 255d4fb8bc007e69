"""A release's database: the SQLite file that it wrote, or the same rows in its PostgreSQL schema."""

import gzip
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import httpx
import psycopg

from tests.released import plugin
from tests.support.service import ROOT, Service, until

_SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
_POSTGRESQL_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def new_service(folder, **environment):
    """A service that is not started yet, with the user's plugin installed."""
    settings = {
        "STOWAGE_SECRET_KEY": "the same before and after an upgrade",
        "STOWAGE_HEADROOM_SECONDS": 0.5,
        "STOWAGE_SWEEP_SECONDS": 0.2,
    }
    return Service(folder, up=False, PYTHONPATH=f"{plugin.install(folder)}:{ROOT}", **settings, **environment)


def manage(service, *arguments):
    assert service.spawn(*arguments).wait(120) == 0, service.output()


def serve_without_workers(service):
    """With nothing to schedule, bind or tidy, the data stays as it is."""

    def answers():
        assert service.process.poll() is None, service.output()
        try:
            return service.client.get("/healthz").is_success
        except httpx.TransportError:
            return False

    service.process = service.spawn("runserver", "--noreload", "--skip-checks", f"127.0.0.1:{service.port}")
    until(answers, 60)


def sqlite_file(service):
    return service.folder / "data" / "stowage.sqlite3"


def row_counts(service):
    tables = service.query(_SQLITE_TABLES if service.embedded else _POSTGRESQL_TABLES)
    return {table: service.query(f"SELECT count(*) FROM {table}")[0][0] for (table,) in tables}


def restore(release, service, stopped_at):
    """Gives the service the release's database, unmigrated. Returns the new form of each stored time.

    Times move forward as if the release had just stopped. Otherwise retention would, some day, empty it.
    """
    path = sqlite_file(service)
    path.parent.mkdir()
    path.write_bytes(gzip.decompress((release / "database.sqlite3.gz").read_bytes()))
    with closing(sqlite3.connect(path)) as source:
        times = _move_times(source, datetime.now(UTC) - stopped_at)
        if not service.embedded:
            schema = gzip.decompress((release / "postgresql-schema.sql.gz").read_bytes())
            with psycopg.connect(service.environment["DATABASE_URL"]) as target:
                target.execute(schema)
                _copy_rows(source, target)
    return times


def _columns(source):
    """By table, the declared type of each column."""
    return {
        table: dict(source.execute("SELECT name, lower(type) FROM pragma_table_info(?)", [table]))
        for (table,) in source.execute(_SQLITE_TABLES).fetchall()
    }


def _move_times(source, shift):
    times = {}

    def later(stored):
        old = datetime.fromisoformat(stored)
        times[f"{old.isoformat()}Z"] = f"{(old + shift).isoformat()}Z"
        return str(old + shift)

    source.create_function("later", 1, later)
    with source:
        for table, columns in _columns(source).items():
            for name in (name for name, kind in columns.items() if kind == "datetime"):
                source.execute(f'UPDATE {table} SET "{name}" = later("{name}") WHERE "{name}" IS NOT NULL')
    return times


def _copy_rows(source, target):
    """COPY reads SQLite's text for times, booleans, JSON and UUIDs as it is."""
    target.execute("SET LOCAL TIME ZONE 'UTC'")
    for table, columns in _columns(source).items():
        names = ", ".join(f'"{name}"' for name in columns)
        with target.cursor().copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            for row in source.execute(f"SELECT {names} FROM {table}"):
                copy.write_row(row)
    for table, last_id in source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
        target.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_id])
