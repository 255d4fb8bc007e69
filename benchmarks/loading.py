"""Loading a cluster from a JSON dump against `json.load`, and what ten times the cluster costs.

Run it as `python -m benchmarks.loading`. Each figure comes from a new process.
"""

import gc
import json
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

from api.cli.progress import Activity
from api.cli.sources import ClusterSource
from benchmarks import dumps, workloads
from benchmarks.processes import in_new_process, mebibytes
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from tests.support.asking import what_if

_PODS_DECIDED = 1000


class Loaded(NamedTuple):
    seconds: float
    mebibytes: float
    """Resident, once the state is warm: the interpreter and what the allocator keeps included."""
    decision_micros: dict[str, float]


class Figures(NamedTuple):
    nodes: int
    realistic: bool
    json_seconds: float
    loaded: Loaded

    @property
    def ratio(self) -> float:
        return self.loaded.seconds / self.json_seconds


def measure(nodes: int, realistic: bool) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        dumps.write(path, nodes, realistic)
        return Figures(nodes, realistic, in_new_process(_json_load, path), in_new_process(_load, path))


def _json_load(path: Path) -> float:
    started = time.process_time()
    with path.open("rb") as file:
        document = json.load(file)
    seconds = time.process_time() - started
    del document
    return seconds


def _load(path: Path) -> Loaded:
    started = time.process_time()
    with Activity() as activity, ClusterSource((str(path),)).open(activity) as context:
        state, now = context.state, context.now
    state.fork()
    seconds = time.process_time() - started
    micros = {}
    for name in ("basic", "distinct", "spread"):
        bundle = read_manifests(workloads.build(name, 0, _PODS_DECIDED).pending, name)
        with make_scheduler() as scheduler:
            started = time.process_time()
            answer = what_if(state, bundle, scheduler, now=now)
            micros[name] = (time.process_time() - started) / len(answer.placements) * 1e6
    gc.collect()
    return Loaded(seconds, mebibytes("VmRSS"), micros)


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(1), multiple=True, default=[5000], show_default=True)
def main(nodes: tuple[int, ...]) -> None:
    for count in nodes:
        for realistic in (True, False):
            figures = measure(count, realistic)
            decisions = ", ".join(
                f"{name} {micros:.0f} µs" for name, micros in figures.loaded.decision_micros.items()
            )
            click.echo(
                f"{count:,} nodes, {'realistic' if realistic else 'bare'} pods: "
                f"{figures.loaded.seconds:.1f} s, "
                f"{figures.ratio:.1f} times json.load; {figures.loaded.mebibytes:,.0f} MiB; {decisions}"
            )


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.loading")
