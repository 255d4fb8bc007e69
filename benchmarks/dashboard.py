"""How soon each dashboard page is usable in Chromium, on a large cluster.

    python -m benchmarks.dashboard

A time runs from the start of navigation to the first frame in which nothing is loading, the map included.
A pod is added before each visit, so no page is served from an unchanged cluster. It fails if a page's
median is over a second. Processor time, of the web server and Chromium together, says more on a busy
machine; it is read from /proc. The set-up is embedded unless DATABASE_URL and REDIS_URL are set.
"""

import itertools
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import click

from tests.support.builders import ZONE, deployment, node, pod, priority_class, resource
from tests.support.chromium import chromium, drawn, signed_in
from tests.support.service import Sandbox, Service, until
from web.dashboard.navigation import LIVE_ONLY, SECTIONS

Json = dict[str, Any]

LIMIT_SECONDS = 1.0
RACK = "topology.kubernetes.io/rack"
_RACK_SIZE, _ZONES, _REPLICAS, _NAMESPACES = 20, 5, 50, 40
_BASE = "/clusters/large/"
_DETAILS = {
    "Placements, by namespace": "placements/?colour=namespace",
    "Placements, by workload and rack": f"placements/?colour=workload&group={RACK}",
    "Placements, a search": "placements/?q=app-7",
    "Placements, one rack": f"placements/?group={RACK}&within=rack-0&colour=workload",
    "Node": "nodes/node-00000/",
    "Queues, a search": "queues/?q=memory",
    "Pod, pending": "pods/default/huge-0/",
    "Pod, placed": "pods/default/late/",
    "Topology, path and spread": "topology/?from=node-00000&to=node-00021&workload=ReplicaSet+team-7/app-7",
    "Set-up, links": "setup/links/",
}


def _nodes_and_links(count: int) -> Iterator[Json]:
    def link(name: str, lower: Json, upper: str, latency: str) -> Json:
        spec = {"ends": [lower, {"switch": upper}], "latency": latency, "bandwidth": "100G"}
        return resource("stowage.dev/v1alpha1", "TopologyLink", name, spec=spec)

    for index in range(count):
        name, number = f"node-{index:05}", index // _RACK_SIZE
        rack, zone = f"rack-{number}", f"zone-{number % _ZONES}"
        yield node(name, cpu="32", memory="128Gi", labels={ZONE: zone, RACK: rack})
        yield link(name, {"node": name}, rack, "5us")
        if index % _RACK_SIZE == 0:
            yield link(rack, {"switch": rack}, zone, "20us")
            if number < _ZONES:
                yield link(zone, {"switch": zone}, "core", "400us")


def _running(count: int, nodes: int) -> Iterator[Json]:
    dice = random.Random(1)
    for index in range(count):
        app = dice.randrange(max(count // _REPLICAS, 8))
        size = {"cpu": f"{100 + app % 15 * 100}m", "memory": f"{256 + app % 20 * 256}Mi"}
        made = pod(
            f"app-{app}-{index}",
            f"team-{app % _NAMESPACES}",
            {"app": f"app-{app}"},
            status={"phase": "Running"},
            nodeName=f"node-{index % nodes:05}",
            priority=0,
            **size,
        )
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"app-{app}", "controller": True}
        made["metadata"] |= {"uid": f"pod-{index}", "ownerReferences": [owner | {"uid": f"set-{app}"}]}
        yield made


def fill(service: Service, nodes: int, pods: int) -> Sandbox:
    service.client.timeout = 600
    sandbox = service.cluster("large", priority_class("high", 1000), *_nodes_and_links(nodes))
    sandbox.apply(*_running(pods, nodes))
    urgent = [pod(f"urgent-{index}", cpu="20", priorityClassName="high") for index in range(20)]
    stuck = [pod(f"huge-{index}", memory="200Gi") for index in range(500)]
    sandbox.apply(*urgent, *stuck, deployment("arm", 500, nodeSelector={"arch": "arm64"}), pod("late"))
    until(lambda: sandbox.count("unschedulable") == 1000, 600, pause=1)
    return sandbox.settled(600)


def _addresses(page: Any) -> dict[str, str]:
    page.goto(f"{_BASE}what-if/")
    page.get_by_label("Replicas").fill("100")
    page.get_by_role("button", name="Try it").click()
    page.wait_for_url("**/what-if/*/")
    labels = [label for pages in SECTIONS.values() for route, label in pages if route not in LIVE_ONLY]
    sidebar = page.get_by_role("navigation", name="Pages", exact=True)
    listed = {
        each: sidebar.get_by_role("link", name=each, exact=True).get_attribute("href") for each in labels
    }
    return listed | {name: _BASE + tail for name, tail in _DETAILS.items()} | {"What-if, a result": page.url}


def _processor_clock(service: Service, browser: Any) -> Callable[[], float]:
    server = service.child("web")
    workers = [pid for pid, (parent, _) in service.processes().items() if parent == server]
    session = browser.new_browser_cdp_session()
    by_process: dict[int, float] = {}

    def read() -> float:
        # A renderer that has ended keeps its last figure.
        by_process.update(
            (each["id"], each["cpuTime"]) for each in session.send("SystemInfo.getProcessInfo")["processInfo"]
        )
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in workers]
        ticks = sum(int(fields[11]) + int(fields[12]) for fields in stats)
        return ticks / os.sysconf("SC_CLK_TCK") + sum(by_process.values())

    return read


def _visit(page: Any, address: str, clock: Callable[[], float]) -> tuple[float, float]:
    start = clock()
    assert page.goto(address).ok, address
    drawn(page)
    times = page.evaluate("performance.now()") / 1000, clock() - start
    assert not page.locator(".failed, node-map:not(:has(.map-groups)), #network:not(:has(svg))").count(), (
        address
    )
    return times


@click.command(help=__doc__)
@click.option("--nodes", default=5000, show_default=True)
@click.option("--pods", default=150_000, show_default=True)
@click.option("--visits", default=3, show_default=True)
@click.option("--screenshots", type=click.Path(file_okay=False, path_type=Path), help="A folder for them.")
def main(nodes: int, pods: int, visits: int, screenshots: Path | None) -> None:
    numbers, slowest = itertools.count(), 0.0
    with tempfile.TemporaryDirectory() as scratch, Service(scratch) as service, chromium() as browser:
        sandbox = fill(service, nodes, pods)
        page, clock = signed_in(browser, service), _processor_clock(service, browser)
        click.echo("| Page | Usable after, s | Processor time, s |\n|---|---|---|")
        for name, address in _addresses(page).items():
            times = []
            for _ in range(visits):
                page.goto("/clusters/")
                sandbox.apply(pod(f"extra-{next(numbers)}", cpu="10m")).settled()
                times.append(_visit(page, address, clock))
            usable, processor = map(median, zip(*times, strict=True))
            slowest = max(slowest, usable)
            click.echo(f"| {name} | {usable:.2f} | {processor:.2f} |")
            if screenshots:
                page.screenshot(path=screenshots / f"{name}.png", full_page=True)
        page.goto("about:blank")
        service.stop()
        service.start()
        start = time.perf_counter()
        service.client.get(_BASE).raise_for_status()
        click.echo(
            f"\nThe first page after a restart, which loads the cluster: {time.perf_counter() - start:.1f} s"
        )
    sys.exit(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
