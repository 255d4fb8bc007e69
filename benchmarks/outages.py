"""Every single-node failure of a cluster, against the time it takes to load that cluster.

Run it as `python -m benchmarks.outages`. Both times are processor time, in one process.
It fails when the sweep takes more than 30 times as long as the load.
"""

import json
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path

import click

from api.cli.progress import Activity
from api.cli.sources import ClusterSource
from benchmarks.workloads import Json
from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.outages.question import QUESTION, OutagesRequest
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import place_pending
from scheduler_core.state import ClusterState
from tests.support.builders import HOSTNAME, ZONE, deployment, listing, node, pod_affinity, resource, spread

_MAX_RATIO = 30
_REPLICAS = 20
_NAMESPACES = 25


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(_REPLICAS * 3), default=1000, show_default=True)
@click.option("--pods-per-node", type=click.IntRange(1, 40), default=30, show_default=True)
@click.option("--keep", type=click.Path(dir_okay=False, path_type=Path), help="Write the cluster here.")
def main(nodes: int, pods_per_node: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        dump = keep or Path(folder, "cluster.json")
        dump.write_text(json.dumps(listing(*running_cluster(nodes, nodes * pods_per_node))))
        # A new process starts as cold as the command does.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            load, sweep, displaced = pool.submit(_time_sweep, dump).result()
    click.echo("| Nodes | Pods placed again | Load | Sweep | Ratio |\n|--:|--:|--:|--:|--:|")
    click.echo(f"| {nodes:,} | {displaced:,} | {load:.2f} s | {sweep:.1f} s | {sweep / load:.1f} |")
    if sweep > _MAX_RATIO * load:
        raise click.ClickException(f"The sweep took more than {_MAX_RATIO} times as long as the load.")


def running_cluster(node_count: int, pod_count: int) -> list[Json]:
    """Deployments of many sizes and rules, a third with a budget, as the scheduler would place them."""
    dice = random.Random(1)
    objects = [
        node(
            f"node-{index:05}",
            "32",
            "128Gi",
            zone=f"zone-{index % 5}",
            labels={"disk": "ssd"} if index % 3 else {},
        )
        for index in range(node_count)
    ]
    for index in range(pod_count // _REPLICAS):
        name, namespace = f"app-{index}", f"team-{index % _NAMESPACES}"
        size = {"cpu": f"{dice.randrange(100, 1400, 10)}m", "memory": f"{dice.randrange(128, 4096, 16)}Mi"}
        objects.append(deployment(name, _REPLICAS, namespace, **size, **dice.choice(_rules({"app": name}))))
        if not index % 3:
            spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": name}}}
            objects.append(resource("policy/v1", "PodDisruptionBudget", name, namespace, spec=spec))
    now = datetime.now(UTC)
    state = ClusterState(controllers.load(read_manifests(objects, "cluster"), now=now)[0])
    with make_scheduler() as scheduler:
        simulation = Simulation(QuestionContext(state, scheduler, now), diagnose=False)
        place_pending(simulation)
    return [to_manifest(each) for each in state.catalog]


def _rules(labels: dict[str, str]) -> list[Json]:
    return [
        {},
        {"topologySpreadConstraints": [spread(ZONE, labels)]},
        {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, labels)},
        {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, labels, weight=50)},
        {"nodeSelector": {"disk": "ssd"}},
    ]


def _time_sweep(dump: Path) -> tuple[float, float, int]:
    started = time.process_time()
    with ClusterSource((str(dump),)).open(Activity()) as context:
        loaded = time.process_time()
        result = QUESTION.ask(context, OutagesRequest())
    return loaded - started, time.process_time() - loaded, sum(each.displaced for each in result.outages)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.outages")
