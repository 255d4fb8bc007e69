"""How soon each dashboard page is usable in Chromium.

    python -m benchmarks.dashboard [--cluster fleet|mirror|demo] [--nodes N] [--screenshots FOLDER]

`fleet` is a sandbox with the realistic fleet. `mirror` follows a real API server that holds the same fleet,
which needs KUBE_BIN. Only `mirror` has the Live page.

A time runs from the start of navigation to the first frame in which nothing is loading, the map included.
A pending pod's fixes are a question that its page asks afterwards, so their time is given apart.
A pod is added before each visit, so no page is served from an unchanged cluster. It fails if a page's
median is over a second. Processor time, of the web server and Chromium together, says more on a busy
machine; it is read from /proc. The set-up is embedded unless DATABASE_URL and REDIS_URL are set.
"""

import itertools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import django
from django.utils.text import slugify

from tests.support import pages
from tests.support.builders import HOSTNAME, ZONE, deployment, listing, pod, resource
from tests.support.chromium import LAPTOP, PHONE, chromium, drawn, signed_in
from tests.support.fleet import fleet
from tests.support.real_cluster import MIRROR, RealCluster
from tests.support.service import Sandbox, Service, until

Json = dict[str, Any]

LIMIT_SECONDS = 1.0
_PATIENCE_SECONDS = 1800
_LOADING_BUT_FIXES = ".loading:visible:not(#fixes *), [aria-busy=true]"
_RACK_SIZE, _CONNECTIONS = 20, 4
_OTHER_VIEWS = {
    "Placements, by namespace": "placements/?colour=namespace",
    "Placements, by workload and node": f"placements/?colour=workload&group={HOSTNAME}",
    "Queues, a search": "queues/?q=cpu",
    "Search, one letter": "search/?q=e",
}


class Measured(NamedTuple):
    """The cluster whose pages are visited."""

    cluster: Sandbox
    add: Callable[[Json], object]
    """Gives it one more object."""
    newer_dump: list[Json] = []
    """For the preview of an import. Empty if nothing can be imported."""


def _links(nodes: list[Json]) -> Iterator[Json]:
    def link(name: str, lower: Json, upper: str, latency: str) -> Json:
        spec = {"ends": [lower, {"switch": upper}], "latency": latency, "bandwidth": "100G"}
        return resource("stowage.dev/v1alpha1", "TopologyLink", name, spec=spec)

    for zone in sorted({each["metadata"]["labels"][ZONE] for each in nodes}):
        yield link(zone, {"switch": zone}, "core", "400us")
        names = [each["metadata"]["name"] for each in nodes if each["metadata"]["labels"][ZONE] == zone]
        for index, name in enumerate(names):
            rack = f"{zone}-rack-{index // _RACK_SIZE}"
            yield link(name, {"node": name}, rack, "5us")
            if index % _RACK_SIZE == 0:
                yield link(rack, {"switch": rack}, zone, "20us")


def _incident() -> list[Json]:
    """Pods that must preempt, and one that fits nowhere."""
    urgent = {"cpu": "15", "priorityClassName": "high", "nodeSelector": {"pool": "general"}}
    return [*(pod(f"urgent-{index}", **urgent) for index in range(5)), pod("huge", memory="200Gi")]


@contextmanager
def _fleet(service: Service, nodes: int) -> Iterator[Measured]:
    objects = fleet(nodes)
    cluster = service.cluster("fleet", *objects)
    cluster.apply(*_links([each for each in objects if each["kind"] == "Node"]))
    cluster.apply(*_incident(), deployment("arm", nodes // 2, nodeSelector={"arch": "arm64"}))
    until(lambda: cluster.first("preemptions"), _PATIENCE_SECONDS, pause=1)
    yield Measured(cluster.settled(_PATIENCE_SECONDS), cluster.apply, objects[: -len(objects) // 20])


@contextmanager
def _demo(service: Service, _: int) -> Iterator[Measured]:
    cluster = Sandbox(service.client, "demo")
    until(lambda: cluster.first("preemptions"))
    yield Measured(cluster.settled(), cluster.apply, [deployment("trial", 3)])


@contextmanager
def _mirror(service: Service, nodes: int) -> Iterator[Measured]:
    with RealCluster(audited=False) as plane:
        _create_with_owners(plane, fleet(nodes))
        cluster = service.mirror("mirror", plane.kubeconfig(MIRROR), seconds=_PATIENCE_SECONDS)
        with plane.scheduler({}, "--secure-port=0"):
            plane.create(*_incident())
            until(lambda: cluster.first("preemptions") and not cluster.count("active"), _PATIENCE_SECONDS, 1)
        yield Measured(cluster, plane.api.create)


def _create_with_owners(plane: RealCluster, objects: list[Json]) -> None:
    """The API server gives new uids, so owners come first and the references to them are rewritten."""
    uids: dict[str, str] = {}

    def create(share: list[Json]) -> None:
        api = plane.client()
        for obj in share:
            claim = obj.get("spec", {}).get("claimRef")
            for link in [claim] if claim else obj["metadata"].get("ownerReferences", []):
                link["uid"] = uids[link["uid"]]
            if obj["metadata"]["name"] != "kube-system":
                uids[obj["metadata"]["uid"]] = api.create(obj)["metadata"]["uid"]

    # A quota that no controller has counted refuses every pod.
    turns = {"Namespace": 0, "ReplicaSet": 2, "PersistentVolume": 2, "Pod": 3, "ResourceQuota": 4}
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        for turn in range(5):
            due = [each for each in objects if turns.get(each["kind"], 1) == turn]
            list(pool.map(create, (due[start::_CONNECTIONS] for start in range(_CONNECTIONS))))


_CLUSTERS = {"fleet": _fleet, "mirror": _mirror, "demo": _demo}


def _results(page: Any, cluster: Sandbox) -> Iterator[tuple[str, str]]:
    """Asks each question, and gives its result's address."""
    node = cluster.first("nodes")
    name, zone = node["name"], node["labels"][ZONE]
    for title, tail, button in [
        ("What-if", "what-if/?replicas=100", "Try it"),
        ("Scenario", f"scenarios/?change=fail&target={ZONE}={zone}&fixes=", "Play it"),
        ("Drain", f"drain/?nodes={name}", "Try the drain"),
        ("Capacity", "capacity/?cpu=1", "Count"),
        ("Nodes to add", "capacity/nodes/", "Find the nodes"),
        ("Outages", "outages/?by=zone", "Run the sweep"),
        ("Rebalancing", "rebalancing/?most=50", "Plan the moves"),
        ("Compare profiles", "compare/", "Compare"),
    ]:
        page.goto(f"/clusters/{cluster.name}/{tail}")
        pages.ask(page, button, _PATIENCE_SECONDS)
        yield f"{title}, a result", page.url


def _addresses(page: Any, measured: Measured, scratch: Path) -> dict[str, str]:
    cluster = measured.cluster
    found = pages.listed_pages(page, cluster) | pages.detail_pages(cluster) | dict(_results(page, cluster))
    found |= {title: f"/clusters/{cluster.name}/{tail}" for title, tail in _OTHER_VIEWS.items()}
    if measured.newer_dump:
        (dump := scratch / "cluster.json").write_text(json.dumps(listing(*measured.newer_dump)))
        pages.preview_import(page, cluster, dump)
        found["Import, a preview"] = page.url
    missing = pages.unvisited(found.values(), is_live="Live" in found)
    assert not missing, f"These pages are not measured: {missing}"
    return found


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


def _change(measured: Measured, number: int) -> None:
    cluster, name = measured.cluster, f"extra-{number}"
    measured.add(pod(name, cpu="10m", memory="10Mi", nodeName=cluster.first("nodes")["name"]))
    until(lambda: cluster.client.get(f"{cluster.path}/pods/default/{name}/").is_success)


def _visit(page: Any, address: str, clock: Callable[[], float]) -> tuple[float, float, float]:
    """The time until it is usable, the processor time until then, and the time until it has its fixes."""
    start = clock()
    assert page.goto(address).ok, address
    drawn(page, _LOADING_BUT_FIXES)
    times = page.evaluate("performance.now()") / 1000, clock() - start
    drawn(page)
    complete = page.evaluate("performance.now()") / 1000
    assert not page.locator(".failed, node-map:not(:has(.map-groups)), #network:not(:has(svg))").count(), (
        address
    )
    return *times, complete


def _photograph(page: Any, address: str, stem: Path) -> None:
    for (device, size), theme in itertools.product(
        {"phone": PHONE, "laptop": LAPTOP}.items(), ("dark", "light")
    ):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme)
        page.goto(address)
        drawn(page)
        page.screenshot(path=f"{stem}.{device}.{theme}.png", full_page=True)


def _first_page_after_restart(service: Service, cluster: Sandbox) -> float:
    service.stop()
    service.start()
    start = time.perf_counter()
    service.client.get(f"/clusters/{cluster.name}/").raise_for_status()
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.option("--cluster", "kind", type=click.Choice(list(_CLUSTERS)), default="fleet", show_default=True)
@click.option("--nodes", type=click.IntRange(12), default=1000, show_default=True, help="30 pods on each.")
@click.option("--visits", type=click.IntRange(1), default=3, show_default=True)
@click.option(
    "--screenshots",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for each page at laptop and phone width, light and dark.",
)
def main(kind: str, nodes: int, visits: int, screenshots: Path | None) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "web.settings")
    numbers, slowest = itertools.count(), 0.0
    with (
        tempfile.TemporaryDirectory() as scratch,
        Service(scratch, STOWAGE_DEMO=kind == "demo") as service,
        chromium() as browser,
    ):
        # The routes are looked up in this process, which must not make a data folder of its own.
        os.environ["STOWAGE_DATA_DIR"] = service.environment["STOWAGE_DATA_DIR"]
        django.setup()
        service.client.timeout = _PATIENCE_SECONDS
        with _CLUSTERS[kind](service, nodes) as measured:
            page, clock = signed_in(browser, service), _processor_clock(service, browser)
            addresses = _addresses(page, measured, Path(scratch))
            for title, address in addresses.items() if screenshots else ():
                _photograph(page, address, screenshots / f"{kind}-{slugify(title)}")
            click.echo("| Page | Usable after, s | Processor time, s |\n|---|--:|--:|")
            for title, address in addresses.items():
                times = []
                for _ in range(visits):
                    page.goto("/clusters/")
                    _change(measured, next(numbers))
                    times.append(_visit(page, address, clock))
                usable, processor, complete = map(median, zip(*times, strict=True))
                slowest = max(slowest, usable)
                click.echo(f"| {title} | {usable:.2f} | {processor:.2f} |")
                if title == "Pod, pending":
                    click.echo(f"| {title}, with its fixes | {complete:.2f} | |")
            page.goto("about:blank")
            seconds = _first_page_after_restart(service, measured.cluster)
            click.echo(f"\nThe first page after a restart, which loads the cluster: {seconds:.1f} s")
    sys.exit(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
