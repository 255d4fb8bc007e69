"""Real `stowage` processes on a database of their own, in whichever set-up the environment names."""

import json
import os
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg

from tests.support.builders import listing

ROOT = Path(__file__).parents[2]
WAITING = ("active", "backoff", "waiting", "binding")


def until(probe, seconds=30, pause=0.02):
    """The probe's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"still {result!r} after {seconds} seconds"
        time.sleep(pause)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    """Use it in a `with` block, which starts `stowage up` unless `up` is false, and cleans up after."""

    def __init__(self, folder, up=True, **environment):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(20)
        self.client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            timeout=120,
            # Gunicorn closes a connection after two idle seconds, and would reset a request sent just then.
            limits=httpx.Limits(keepalive_expiry=1),
            trust_env=False,
        )
        self.environment = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "web.settings",
            "STOWAGE_DATA_DIR": str(self.folder / "data"),
            "STOWAGE_ADMIN_TOKEN": self.token,
            "STOWAGE_DEMO": "false",
            **{name: str(value) for name, value in environment.items()},
        }
        self.program = [sys.executable, str(ROOT / "manage.py")]
        self.process = None
        self._up = up
        self._processes = []
        self._server_url = self.environment.get("DATABASE_URL")
        self._database = f"stowage_test_{secrets.token_hex(6)}"

    @property
    def embedded(self):
        return not self._server_url

    def __enter__(self):
        if not self.embedded:
            self._administer(f"CREATE DATABASE {self._database}")
            parts = urlsplit(self._server_url)
            self.environment["DATABASE_URL"] = (
                f"{parts.scheme}://{parts.netloc}/{self._database}?{parts.query}"
            )
        try:
            return self.start() if self._up else self
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        for process in self._processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        for process in self._processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
        self.client.close()
        if not self.embedded:
            self._administer(f"DROP DATABASE {self._database} WITH (FORCE)")

    def spawn(self, *arguments):
        """Any `stowage` subcommand, against this service's data."""
        with (self.folder / "output.log").open("ab") as log:
            command = [*self.program, *arguments]
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log, cwd=self.folder)
        self._processes.append(process)
        return process

    def start(self, *command):
        self.process = self.spawn(*(command or ["up"]), "--port", str(self.port))
        until(self._ready, 60)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def output(self):
        return (self.folder / "output.log").read_text()

    def processes(self):
        """Each live process's parent and arguments, by process ID."""
        table = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,stat=,args="], text=True)
        rows = [line.split() for line in table.splitlines()]
        return {int(pid): (int(parent), words) for pid, parent, status, *words in rows if status[0] != "Z"}

    def child(self, role):
        """The process ID of the child of `stowage up` that has this role."""
        ours = {pid: words for pid, (parent, words) in self.processes().items() if parent == self.process.pid}
        return next(pid for pid, words in ours.items() if role in words)

    def query(self, sql):
        """Rows straight from the database, for what no route shows."""
        path = self.folder / "data" / "stowage.sqlite3"
        connection = (
            sqlite3.connect(path, timeout=30)
            if self.embedded
            else psycopg.connect(self.environment["DATABASE_URL"])
        )
        with closing(connection):
            return connection.execute(sql).fetchall()

    def rows(self, cluster, columns, table, where="true"):
        own = f"cluster_id = (SELECT id FROM store_cluster WHERE name = '{cluster}')"
        return self.query(f"SELECT {columns} FROM {table} WHERE {own} AND {where}")

    def outlast_lease(self, cluster):
        """Waits out a paused holder's lease. Where there can be a second worker, returns one that took it."""
        if self.embedded:
            until(lambda: self.rows(cluster, "1", "store_lease", "expires_at < datetime('now')"))
            return None
        rival = self.spawn("run", "scheduling")
        until(lambda: self.rows(cluster, "1", "store_lease", f"holder LIKE '%:{rival.pid}:%'"))
        return rival

    def cluster(self, name, *manifests):
        self.client.post("/api/v1/clusters/", json={"name": name}).raise_for_status()
        return Sandbox(self.client, name).apply(*manifests)

    def mirror(self, name, kubeconfig, *flags, seconds=90):
        """Runs `stowage connect`, and returns its cluster once that has been read."""
        mirror = Sandbox(self.client, name)
        mirror.process = self.spawn("connect", name, "--kubeconfig", kubeconfig, *flags)
        until(lambda: self.client.get(f"{mirror.path}/live/").json().get("stale") is False, seconds, 0.2)
        return mirror

    def _ready(self):
        assert self.process.poll() is None, self.output()
        with suppress(httpx.TransportError):
            return self.client.get("/readyz", timeout=2).is_success

    def _administer(self, sql):
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            connection.execute(sql)


class Sandbox:
    """One cluster, through the REST routes."""

    def __init__(self, client, name):
        self.client, self.name = client, name
        self.path = f"/api/v1/clusters/{name}"

    def apply(self, *manifests):
        return self.post(json.dumps(listing(*manifests))) if manifests else self

    def post(self, body):
        response = self.client.post(
            f"{self.path}/objects/", content=body, headers={"Content-Type": "application/json"}
        )
        assert response.is_success, response.text
        return self

    def rows(self, route, **filters):
        found, url = [], httpx.URL(f"{self.path}/{route}/", params={"page_size": 1000, **filters})
        while url:
            page = self.client.get(url).raise_for_status().json()
            found, url = found + page["results"], page["next"]
        return found

    def first(self, route, **filters):
        response = self.client.get(f"{self.path}/{route}/", params={"page_size": 1, **filters})
        return next(iter(response.raise_for_status().json()["results"]), None)

    def count(self, state):
        response = self.client.get(f"{self.path}/pods/", params={"state": state, "page_size": 1})
        return response.raise_for_status().json()["count"]

    def placements(self):
        return {f"{row['namespace']}/{row['name']}": row["node"] for row in self.rows("pods", state="bound")}

    def settled(self, seconds=60):
        """Waits until no pod is on its way. States are asked in the order that pods pass through them."""
        until(lambda: not any(map(self.count, WAITING * 2)), seconds, pause=0.1)
        return self
