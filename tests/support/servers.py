"""A PostgreSQL and a Redis of a test's own, which it may stop and start."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import redis

from tests.support.service import free_port, until


class Server:
    def __init__(self, url, command, probe, stop_signal, **options):
        self.url = url
        self._command, self._probe, self._stop_signal, self._options = command, probe, stop_signal, options

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, **quiet, **self._options)
        until(self._answers)

    def stop(self, how=None):
        self._process.send_signal(how or self._stop_signal)
        self._process.wait(30)

    def _answers(self):
        with suppress(psycopg.OperationalError, redis.RedisError):
            self._probe(self.url)
            return True


@contextmanager
def _running(server):
    try:
        server.start()
        yield server
    finally:
        server.stop()


@contextmanager
def postgresql():
    # Debian keeps these programs off the path, and PostgreSQL refuses to run as root.
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    with tempfile.TemporaryDirectory(prefix="stowage-postgresql-") as folder:
        options = {"cwd": folder} | ({"user": "postgres"} if os.geteuid() == 0 else {})
        if "user" in options:
            shutil.chown(folder, "postgres")
        create = [
            programs / "initdb",
            "-D",
            folder,
            "-U",
            "stowage",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run(create, check=True, capture_output=True, **options)
        port = free_port()
        command = [programs / "postgres", "-D", folder, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        url = f"postgresql://stowage@127.0.0.1:{port}/postgres"
        with _running(
            Server(url, command, lambda url: psycopg.connect(url).close(), signal.SIGINT, **options)
        ) as server:
            yield server


def redis_server(certificate=None):
    """With a `certificate`, a PEM file that also holds its key and names 127.0.0.1, it speaks only TLS."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    url, options = f"redis://127.0.0.1:{port}/0", {}
    if certificate:
        command += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
        command += ["--tls-cert-file", certificate, "--tls-key-file", certificate]
        url, options = url.replace("redis", "rediss"), {"ssl_ca_certs": certificate}
    return _running(Server(url, command, lambda url: redis.from_url(url, **options).ping(), signal.SIGKILL))
