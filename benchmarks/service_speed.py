"""The service's speed on a PostgreSQL and a Redis of its own, against the real kube-scheduler.

Run it as `python -m benchmarks.service_speed`, with KUBE_BIN set, on a machine that is otherwise idle.
"""

import http.client
import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count
from random import Random
from statistics import median, quantiles
from typing import NamedTuple

import click

from benchmarks import peer, workloads
from tests.oracle.controlplane import MissingBinariesError, binary_folder
from tests.support.builders import listing, node, pod
from tests.support.rig import Rig, rig
from tests.support.service import Sandbox, until

ROWS = ("binding", "backlog", "what-if", "two-workers")
PODS_PER_NODE = 30

_PATIENCE_SECONDS = 600
_PEER_ALL_NODE_PODS = 500
_ARRIVAL_SECONDS = 0.2
_WARM_UP_QUESTIONS = 10


class WhatIf(NamedTuple):
    median_seconds: float
    p99_seconds: float
    bound_per_second: float
    """While the questions were asked."""


class Promptness(NamedTuple):
    """The median seconds until a pod that fits is bound."""

    with_backlog: float
    without: float


class TwoWorkers(NamedTuple):
    overlap: float
    """The share of the shorter run during which the other cluster's worker was committing too."""
    speed_up: float
    """Pods a second with both clusters busy, over that with one."""
    takeover_seconds: float
    """From the kill to the survivor's first commit for the dead worker's cluster."""
    lease_seconds: float


def bound_per_second(workload: workloads.Workload) -> float:
    """From just before the pods are posted until the last binding is committed."""
    with rig() as servers:
        sandbox, body = _loaded(servers, "speed", workload.cluster), _body(workload.pending)
        started = time.perf_counter()
        sandbox.post(body)
        _await_bound(servers, "speed", len(workload.pending))
        return len(workload.pending) / (time.perf_counter() - started)


def backlog(nodes: int = 500, waiting: int = 5000, rounds: int = 21) -> Promptness:
    """Two clusters of full nodes take turns. Only one has pods waiting."""
    cluster = [node(f"n{index}", "4500m") for index in range(nodes)]
    cluster += [pod(f"old-{index}", cpu="4", nodeName=f"n{index}") for index in range(nodes)]
    with rig() as servers:
        sandboxes = {name: _loaded(servers, name, cluster) for name in ("backlog", "clear")}
        sandboxes["backlog"].post(_body([pod(f"big-{index}", cpu="4") for index in range(waiting)]))
        until(lambda: sandboxes["backlog"].count("unschedulable") == waiting, _PATIENCE_SECONDS, pause=0.5)
        times = [
            [_time_after_changes(servers, name, sandbox, step) for name, sandbox in sandboxes.items()]
            for step in range(rounds)
        ]
    return Promptness(*map(median, zip(*times, strict=True)))


def what_if(nodes: int, questions: int = 1000, arrivals_per_second: int = 100) -> WhatIf:
    """Each question is about a pod of a new size, and is timed until its whole answer has been read."""
    cluster, dice = workloads.build("basic", nodes, 0).cluster, Random(1)
    names = [each["metadata"]["name"] for each in cluster if each["kind"] == "Node"]
    cluster += [
        pod(f"small-{name}-{slot}", labels={"app": f"old-{dice.randrange(200)}"}, cpu="200m", nodeName=name)
        for name in names
        for slot in range(PODS_PER_NODE - 2)
    ]
    with rig(STOWAGE_QUESTIONS_PER_MINUTE=10**6) as servers:
        sandbox = _loaded(servers, "large", cluster)
        del cluster
        with closing(http.client.HTTPConnection("127.0.0.1", servers.service.port)) as connection:
            for _ in range(_WARM_UP_QUESTIONS):
                _time_question(connection, servers, dice)
            with _arrivals(sandbox, arrivals_per_second):
                until(lambda: _bound(servers, "large"), _PATIENCE_SECONDS)
                before, started = _bound(servers, "large"), time.perf_counter()
                times = [_time_question(connection, servers, dice) for _ in range(questions)]
                rate = (_bound(servers, "large") - before) / (time.perf_counter() - started)
    return WhatIf(median(times), quantiles(times, n=100, method="inclusive")[-1], rate)


def two_workers(workload: workloads.Workload, lease_seconds: float = 3) -> TwoWorkers:
    """One cluster alone, then both at once, then both while the first one's worker is killed."""
    third = len(workload.pending) // 3
    alone, together, last = (_body(workload.pending[third * each :][:third]) for each in range(3))
    with rig(scheduling=2, STOWAGE_LEASE_SECONDS=lease_seconds) as servers:
        one, other = (_loaded(servers, name, workload.cluster) for name in ("one", "other"))
        doomed = servers.holder("one")
        if doomed is None or doomed == servers.holder("other"):
            raise click.ClickException("One worker took both clusters, though the other had none.")
        single = _time_until_bound(servers, {"one": (one, alone)}, third)
        _time_until_bound(servers, {"other": (other, alone)}, third)
        since = servers.value("SELECT max(id) FROM store_logentry")
        double = _time_until_bound(servers, {"one": (one, together), "other": (other, together)}, 2 * third)
        overlap = _overlap(servers, since)
        other.post(last)
        one.post(last)
        servers.kill(doomed)
        killed, tried = time.perf_counter(), _attempts(servers, "one")
        if tried == 3 * third:
            raise click.ClickException("The worker had finished before it was killed; give more pods.")
        until(
            lambda: servers.holder("one") != doomed and _attempts(servers, "one") > tried, _PATIENCE_SECONDS
        )
        takeover = time.perf_counter() - killed
        for name in ("one", "other"):
            _await_bound(servers, name, 3 * third)
    return TwoWorkers(overlap, 2 * single / double, takeover, lease_seconds)


def _body(manifests: list[workloads.Json]) -> str:
    return json.dumps(listing(*manifests))


def _loaded(servers: Rig, name: str, cluster: list[workloads.Json]) -> Sandbox:
    """A cluster that its worker and the web process both have in memory."""
    sandbox: Sandbox = servers.service.cluster(name).post(_body(cluster))
    sandbox.post(_body([pod("too-large", cpu="1000")]))
    until(lambda: _attempts(servers, name), _PATIENCE_SECONDS, pause=0.1)
    servers.service.client.delete(f"{sandbox.path}/pods/default/too-large/").raise_for_status()
    servers.query("DELETE FROM store_attempt WHERE pod = 'default/too-large' RETURNING id")
    return sandbox


def _count(servers: Rig, cluster: str, table: str, where: str = "true") -> int:
    own = "cluster_id = (SELECT id FROM store_cluster WHERE name = %s)"
    return int(servers.value(f"SELECT count(*) FROM {table} WHERE {own} AND {where}", cluster))


def _attempts(servers: Rig, cluster: str) -> int:
    return _count(servers, cluster, "store_attempt")


def _bound(servers: Rig, cluster: str) -> int:
    return _count(servers, cluster, "store_event", "reason = 'Scheduled'")


def _await_bound(servers: Rig, cluster: str, pods: int) -> None:
    until(lambda: _bound(servers, cluster) == pods, _PATIENCE_SECONDS, pause=0.05)


def _time_after_changes(servers: Rig, cluster: str, sandbox: Sandbox, step: int) -> float:
    """Ends the last small pod, gives a node a new label and image, and then times a new small pod."""
    if step:
        servers.service.client.delete(f"{sandbox.path}/pods/default/small-{step - 1}/").raise_for_status()
    changed = node("n0", "4500m", labels={"step": str(step)})
    changed["status"]["images"] = [{"names": [f"app:{step}"], "sizeBytes": 10**8}]
    sandbox.apply(changed)
    started, bound = time.perf_counter(), f"pod = 'default/small-{step}' AND reason = 'Scheduled'"
    sandbox.apply(pod(f"small-{step}", cpu="100m"))
    until(lambda: _count(servers, cluster, "store_event", bound), _PATIENCE_SECONDS, pause=0.004)
    return time.perf_counter() - started


def _time_until_bound(servers: Rig, posts: dict[str, tuple[Sandbox, str]], total: int) -> float:
    senders = [threading.Thread(target=sandbox.post, args=(body,)) for sandbox, body in posts.values()]
    started = time.perf_counter()
    for sender in senders:
        sender.start()
    for name, sender in zip(posts, senders, strict=True):
        sender.join()
        _await_bound(servers, name, total)
    return time.perf_counter() - started


def _overlap(servers: Rig, since: int) -> float:
    spans = servers.query(
        """SELECT min(created_at), max(created_at) FROM store_logentry
        WHERE id > %s AND author = 'scheduler' GROUP BY cluster_id""",
        since,
    )
    shared = min(last for _, last in spans) - max(first for first, _ in spans)
    shortest = min(last - first for first, last in spans)
    if not shortest:
        raise click.ClickException("A cluster's pods took a single batch; give more pods.")
    return max(float(shared / shortest), 0)


@contextmanager
def _arrivals(sandbox: Sandbox, per_second: int) -> Iterator[None]:
    stopped, size = threading.Event(), max(round(per_second * _ARRIVAL_SECONDS), 1)

    def submit() -> None:
        started = time.monotonic()
        for step in count():
            if stopped.wait(started + step * _ARRIVAL_SECONDS - time.monotonic()):
                return
            sandbox.apply(*(pod(f"new-{step}-{index}", cpu="100m", memory="64Mi") for index in range(size)))

    thread = threading.Thread(target=submit)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _time_question(connection: http.client.HTTPConnection, servers: Rig, dice: Random) -> float:
    body = json.dumps(pod("trial", cpu=f"{dice.randint(50, 4000)}m", memory=f"{dice.randint(64, 16384)}Mi"))
    headers = {"Authorization": f"Bearer {servers.service.token}", "Content-Type": "application/json"}
    started = time.perf_counter()
    connection.request("POST", "/api/v1/clusters/large/what-if/", body.encode(), headers)
    answer = connection.getresponse().read()
    seconds = time.perf_counter() - started
    if json.loads(answer).get("summary", {}).get("scheduled") != 1:
        raise click.ClickException(f"The what-if did not place its pod: {answer[:500]!r}")
    return seconds


def binding_row(ours: float, theirs: float | None) -> str:
    versus = f"{theirs:,.0f} pods a second | {ours / theirs:.1f} times the peer" if theirs else " | "
    return f"| Submitted to stored binding | {ours:,.0f} pods a second | {versus} |"


def backlog_row(ours: Promptness) -> str:
    return (
        f"| A pod that fits, with a backlog | {ours.with_backlog * 1000:.0f} ms; "
        f"{ours.without * 1000:.0f} ms without | | {ours.with_backlog / ours.without:.1f} times |"
    )


def what_if_row(ours: WhatIf, decisions_per_second: float | None) -> str:
    tail = f"99th percentile {ours.p99_seconds / ours.median_seconds:.1f} times the median"
    versus = (
        f"{1000 / decisions_per_second:.1f} ms an all-node decision | "
        f"median {ours.median_seconds * decisions_per_second:.1f} decisions; {tail}"
        if decisions_per_second
        else f" | {tail}"
    )
    return (
        f"| One-pod what-if over HTTP | median {ours.median_seconds * 1000:.1f} ms, 99th percentile "
        f"{ours.p99_seconds * 1000:.1f} ms, while binding {ours.bound_per_second:.0f} pods a second "
        f"| {versus} |"
    )


def two_workers_row(ours: TwoWorkers) -> str:
    return (
        f"| Two scheduling workers, two clusters | both commit for {ours.overlap:.0%} of the time; takeover "
        f"{ours.takeover_seconds:.1f} s after the kill, with a lease of {ours.lease_seconds:g} s | "
        f"| {ours.speed_up:.1f} times one cluster's pods a second |"
    )


@click.command(help=__doc__)
@click.argument("rows", type=click.Choice(ROWS), nargs=-1)
@click.option("--nodes", type=click.IntRange(1), default=5000, show_default=True)
@click.option("--pods", type=click.IntRange(1), default=5000, show_default=True)
@click.option("--alone", is_flag=True, help="Time only Stowage.")
def main(rows: tuple[str, ...], nodes: int, pods: int, alone: bool) -> None:
    rows = rows or ROWS
    if not alone and set(rows) - {"backlog", "two-workers"}:
        binary_folder()
    click.echo("| Work | Stowage | kube-scheduler | Ratio |\n|---|---|---|---|")
    if "binding" in rows:
        workload = workloads.build("basic", nodes, pods)
        ours = bound_per_second(workload)
        click.echo(binding_row(ours, None if alone else peer.measure(workload, 0).bound_per_second))
    if "backlog" in rows:
        click.echo(backlog_row(backlog(max(nodes // 10, 1), pods)))
    if "what-if" in rows:
        sample = workloads.build("basic", nodes, _PEER_ALL_NODE_PODS)
        click.echo(what_if_row(what_if(nodes), None if alone else peer.decisions_per_second(sample, 100)))
    if "two-workers" in rows:
        click.echo(two_workers_row(two_workers(workloads.build("distinct", nodes, 3 * pods))))


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the servers too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        main(prog_name="python -m benchmarks.service_speed")
    except MissingBinariesError as error:
        sys.exit(str(error))
