"""Pods bound a second through one real API server: Stowage, then kube-scheduler.

    KUBE_BIN=... python -m benchmarks.live [--nodes N] [--pods N]

Stowage runs as `stowage up` and `stowage connect --manage`, on PostgreSQL and Redis if their URLs are set.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from benchmarks.peer import create_all
from tasks.live.client import ApiClient, Credentials
from tests.support.builders import node, pod, resource
from tests.support.real_cluster import SCHEDULER, RealCluster
from tests.support.service import Service, until

_PATIENCE_SECONDS = 1800
_DELETED_AT_ONCE = 500


class Times(NamedTuple):
    """Seconds from the scheduler's launch."""

    first_binding: float
    last_binding: float
    last_event: float

    @property
    def binding_seconds(self) -> float:
        return self.last_binding - self.first_binding

    @property
    def event_seconds(self) -> float:
        return self.last_event - self.first_binding


def measure(
    plane: RealCluster, name: str, pods: int, launch: Callable[[], AbstractContextManager[object]]
) -> Times:
    """Every pod exists before the scheduler starts, so creating them costs it nothing."""
    create_all(plane, [resource("v1", "Namespace", name)])
    create_all(
        plane, [pod(f"p{n}", name, cpu="100m", memory="128Mi", schedulerName=name) for n in range(pods)]
    )
    client, root = ApiClient(Credentials(str(plane.folder / "kubeconfig"))), f"/api/v1/namespaces/{name}"
    with ThreadPoolExecutor() as pool:
        bound = pool.submit(_arrivals, client, f"{root}/pods", "spec.nodeName!=", pods)
        told = pool.submit(_arrivals, client, f"{root}/events", "reason=Scheduled", pods)
        start = time.monotonic()
        with launch():
            (first, last), (_, last_event) = bound.result(), told.result()
    return Times(first - start, last - start, last_event - start)


def _arrivals(client: ApiClient, path: str, selector: str, count: int) -> tuple[float, float]:
    """When the first and the last matching object appeared."""
    first, deadline = 0.0, time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        seen = 0  # The server ends a watch that falls behind. The next begins with all that there is.
        for lines in client.lines(path, {"watch": "true", "fieldSelector": selector}, _PATIENCE_SECONDS):
            seen += sum(line.startswith(b'{"type":"ADDED"') for line in lines)
            first = first or (time.monotonic() if seen else 0)
            if seen >= count:
                return first, time.monotonic()
    raise TimeoutError(f"{path} never had {count} objects with {selector}")


def compare(nodes: int, pods: int) -> tuple[Times, Times]:
    """Stowage's times, and kube-scheduler's."""
    with RealCluster(audited=False) as plane, tempfile.TemporaryDirectory() as folder:
        create_all(plane, [node(f"n{n}", "32", "128Gi", zone="abc"[n % 3]) for n in range(nodes)])
        with Service(folder) as service:

            @contextmanager
            def stowage() -> Iterator[None]:
                process = service.spawn(
                    "connect",
                    "real",
                    "--kubeconfig",
                    plane.kubeconfig(SCHEDULER),
                    "--manage",
                    "--scheduler-name=ours",
                )
                yield
                process.terminate()
                until(lambda: process.poll() is not None)

            ours = measure(plane, "ours", pods, stowage)
        api = plane.client()
        for _ in range(0, pods, _DELETED_AT_ONCE):
            api.text("DELETE", f"/api/v1/namespaces/ours/pods?gracePeriodSeconds=0&limit={_DELETED_AT_ONCE}")
        config = {"profiles": [{"schedulerName": "peer"}]}
        theirs = measure(plane, "peer", pods, lambda: plane.scheduler(config, "--secure-port=0"))
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--pods", type=int, default=5000)
    size = parser.parse_args()
    if not 1 < size.pods <= 110 * size.nodes:
        parser.error("give at least 2 pods, and at most 110 a node")
    ours, theirs = compare(size.nodes, size.pods)
    print(f"{size.pods:,} pods on {size.nodes:,} nodes, in pods a second")
    print(f"{'':<36}{'Stowage':>10}{'kube-scheduler':>16}{'ratio':>8}")
    spans: dict[str, Callable[[Times], float]] = {
        "first binding to last": lambda each: each.binding_seconds,
        "first binding to last event": lambda each: each.event_seconds,
        "launch to last binding": lambda each: each.last_binding,
    }
    for label, span in spans.items():
        own, peer = size.pods / span(ours), size.pods / span(theirs)
        print(f"{label:<36}{own:>10.0f}{peer:>16.0f}{own / peer:>8.2f}")


if __name__ == "__main__":
    main()
