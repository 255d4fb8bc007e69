"""The service as separate processes, on a PostgreSQL and a Redis of its own."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from tests.support.servers import Server, postgresql, redis_server
from tests.support.service import Service, until

Process = subprocess.Popen[bytes]

_START_SECONDS = 180


class Rig:
    def __init__(self, service: Service, database: Server, broker: Server) -> None:
        self.service, self.database, self.broker = service, database, broker
        self.workers: dict[int, tuple[str, Process]] = {}
        """Role and process, by process ID."""
        self._connection: psycopg.Connection[Any] | None = None

    def hire(self, role: str, *options: str) -> None:
        process = self.service.spawn("run", role, *options)
        self.workers[process.pid] = role, process

    def kill(self, pid: int) -> None:
        process = self.workers.pop(pid)[1]
        process.kill()
        process.wait()

    def holder(self, cluster: str) -> int | None:
        """The process that has the cluster's lease."""
        leases = "store_lease JOIN store_cluster ON id = cluster_id"
        return pid_in(self.value(f"SELECT holder FROM {leases} WHERE name = %s", cluster))

    def query(self, sql: str, *parameters: object) -> list[Any]:
        return self.execute(sql, *parameters).fetchall()

    def execute(self, sql: str, *parameters: object) -> psycopg.Cursor[Any]:
        """On one connection, which makes it cheap enough to poll with."""
        self._connection = self._connection or psycopg.connect(
            self.service.environment["DATABASE_URL"], autocommit=True
        )
        return self._connection.execute(sql, parameters or None)

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.query(sql, *parameters)
        return rows[0][0] if rows else None

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def pid_in(name: str | None) -> int | None:
    """Workers and their claims are named host:pid:token."""
    return int(name.split(":")[-2]) if name else None


@contextmanager
def rig(scheduling: int = 1, binding: int = 1, analysis: int = 0, **environment: object) -> Iterator[Rig]:
    with (
        tempfile.TemporaryDirectory(prefix="stowage-rig-") as folder,
        postgresql() as database,
        redis_server() as broker,
        Service(folder, up=False, DATABASE_URL=database.url, REDIS_URL=broker.url, **environment) as service,
    ):
        made = Rig(service, database, broker)
        try:
            made.hire("web", "--port", str(service.port))
            until(lambda: made.value("SELECT to_regclass('store_worker')"), _START_SECONDS, pause=0.1)
            roles = ["scheduling"] * scheduling + ["binding"] * binding + ["analysis"] * analysis + ["beat"]
            for role in roles:
                made.hire(role)
            until(lambda: made.value("SELECT count(*) FROM store_worker") == len(roles), _START_SECONDS, 0.1)
            service.client.get("/healthz").raise_for_status()
            yield made
        finally:
            made.disconnect()
            for pid in [pid for pid, (role, _) in made.workers.items() if role != "web"]:
                made.kill(pid)
