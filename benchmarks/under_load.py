"""How quickly a service answers a probe and a small what-if while it is asked more than it can take.

    python -m benchmarks.under_load

One user keeps asking eight what-ifs for 30,000 replicas each, and hangs up on every other one. The same
user's small requests are timed first on the idle service, and then meanwhile. It exits 1 if a median is
over 5 times the idle one. The set-up is embedded unless DATABASE_URL and REDIS_URL are set.
"""

import json
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from math import inf
from random import Random
from select import select
from statistics import median, quantiles
from typing import NamedTuple

import click

from tests.support.builders import deployment, pod
from tests.support.fleet import fleet
from tests.support.service import Service

TARGET = 5
_WHAT_IF = "/api/v1/clusters/fleet/what-if/"
_PATIENCE_SECONDS = 3
"""Of the callers that hang up."""
_POLL_SECONDS = 0.1
_ENDINGS = {200: "answered", 429: "refused", None: "hung up"}


class Latency(NamedTuple):
    median_seconds: float
    p95_seconds: float
    most_seconds: float

    def __str__(self) -> str:
        return "median {:.1f} ms, 95th percentile {:.1f} ms, most {:.0f} ms".format(*(1000 * x for x in self))


class Slowdown(NamedTuple):
    work: str
    idle: Latency
    loaded: Latency

    @property
    def ratio(self) -> float:
        return self.loaded.median_seconds / self.idle.median_seconds


class UnderLoad(NamedTuple):
    slowdowns: list[Slowdown]
    heavy: Counter[str]
    """The heavy questions by how they ended: answered, refused or hung up."""


def measure(nodes: int = 200, callers: int = 8, replicas: int = 30_000, seconds: float = 20) -> UnderLoad:
    with tempfile.TemporaryDirectory() as scratch, Service(scratch) as service:
        service.cluster("fleet", *fleet(nodes)).settled(300)
        _time_small_requests(service, 1)
        idle = _time_small_requests(service, seconds / 2)
        with _heavy_callers(service, callers, replicas) as endings:
            loaded = _time_small_requests(service, seconds)
    heavy = Counter(endings)
    if not heavy["refused"]:
        raise click.ClickException("No heavy question was refused; give more seconds or more callers.")
    slowdowns = [Slowdown(work, _latency(idle[work]), _latency(loaded[work])) for work in loaded]
    return UnderLoad(slowdowns, heavy)


def _latency(times: list[float]) -> Latency:
    return Latency(median(times), quantiles(times, n=20, method="inclusive")[-1], max(times))


def _status(
    service: Service, path: str, body: object = None, gives_up: Callable[[], bool] = lambda: False
) -> int | None:
    """On a new connection, as a probe or a command makes. None if the caller hangs up first."""
    headers = {"Authorization": f"Bearer {service.token}", "Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", service.port)) as connection:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
        while not select([connection.sock], [], [], _POLL_SECONDS)[0]:
            if gives_up():
                return None
        response = connection.getresponse()
        response.read()
        return response.status


def _time_small_requests(service: Service, seconds: float) -> dict[str, list[float]]:
    """They are sent at random moments, so that they find the heavy questions at work, and not paused."""
    dice, deadline = Random(1), time.monotonic() + seconds
    times: dict[str, list[float]] = {"/healthz": [], "a small what-if": []}
    while time.monotonic() < deadline:
        small = pod("small", cpu=f"{dice.randrange(1, 1000)}m")
        for work, path, body in zip(times, ("/healthz", _WHAT_IF), (None, small), strict=True):
            time.sleep(dice.uniform(0.02, 0.06))
            started = time.perf_counter()
            if (status := _status(service, path, body)) != 200:
                raise click.ClickException(f"{path} answered {status}.")
            times[work].append(time.perf_counter() - started)
    return times


@contextmanager
def _heavy_callers(service: Service, callers: int, replicas: int) -> Iterator[list[str]]:
    """Each asks again as soon as it has an answer or a refusal, or has hung up. At the end all hang up."""
    endings, done = list[str](), threading.Event()

    def ask(body: object, patience: float) -> str:
        deadline = time.monotonic() + patience
        return _ENDINGS[
            _status(service, _WHAT_IF, body, lambda: done.is_set() or time.monotonic() > deadline)
        ]

    def keep_asking(number: int) -> None:
        body = deployment(f"heavy-{number}", replicas, cpu="10m", memory="8Mi")
        while not done.is_set():
            endings.append(ask(body, _PATIENCE_SECONDS if number % 2 else inf))

    with ThreadPoolExecutor(callers) as pool:
        asking = [pool.submit(keep_asking, number) for number in range(callers)]
        try:
            yield endings
        finally:
            done.set()
        for each in asking:
            each.result()


@click.command(help=__doc__)
@click.option("--nodes", default=200, show_default=True)
@click.option("--callers", default=8, show_default=True)
@click.option("--replicas", default=30_000, show_default=True)
@click.option("--seconds", default=20.0, show_default=True)
def main(nodes: int, callers: int, replicas: int, seconds: float) -> None:
    found = measure(nodes, callers, replicas, seconds)
    for each in found.slowdowns:
        click.echo(f"{each.work}: {each.ratio:.1f} times\n  idle: {each.idle}\n  loaded: {each.loaded}")
    click.echo("Heavy questions: " + ", ".join(f"{number} {how}" for how, number in found.heavy.items()))
    sys.exit(any(each.ratio > TARGET for each in found.slowdowns))


if __name__ == "__main__":
    main()
