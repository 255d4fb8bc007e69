"""The GPU fill test: how much of a cluster's GPU capacity is allocated when demand is 130% of it.

Run it as `python -m benchmarks.gpu_fill TRACE`, where TRACE is the csv folder of Alibaba's
cluster-trace-gpu-v2023. Each figure is worked out here, from the answer's nodes and devices.
"""

import csv
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import click

from tests.support.builders import listing, node, pod

Json = dict[str, Any]

PROFILES = ["GPUPacking", "default", "GPUFragmentation"]
_GPU = "nvidia.com/gpu"
_DEVICE = 1000
_DEMAND = 1.3


class Size(NamedTuple):
    """Of a node or a task."""

    millicores: int
    mebibytes: int
    gpus: int
    thousandths: int
    """Of each GPU."""


@click.command(help=__doc__)
@click.argument("trace", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--profile", "profiles", type=click.Choice(PROFILES), multiple=True, default=PROFILES)
@click.option("--seed", "seeds", type=int, multiple=True, default=range(42, 52), help="[default: 42 to 51]")
def main(trace: Path, profiles: tuple[str, ...], seeds: tuple[int, ...]) -> None:
    nodes = {row["sn"]: _size(row, "gpu") for row in _rows(trace / "openb_node_list_gpu_node.csv")}
    tasks = [_size(row, "num_gpu") for row in _rows(trace / "openb_pod_list_default.csv")]
    capacity = _DEVICE * sum(each.gpus for each in nodes.values())
    click.echo("| Profile | Mean | Lowest | Highest | CPU seconds a run |\n|---|--:|--:|--:|--:|")
    for profile in profiles:
        shares, started = [], _child_seconds()
        for seed in seeds:
            queue = arrivals(tasks, capacity, seed)
            shares.append(allocated(nodes, queue, _whatif(nodes, queue, profile)) / capacity)
            click.echo(f"{profile}, seed {seed}: {shares[-1]:.2%}", err=True)
        seconds = (_child_seconds() - started) / len(seeds)
        click.echo(
            f"| {profile} | {mean(shares):.2%} | {min(shares):.2%} | {max(shares):.2%} | {seconds:.1f} |"
        )


def arrivals(tasks: list[Size], capacity: int, seed: int) -> dict[str, Size]:
    """The tasks shuffled, and then random copies until there is enough demand."""
    dice = random.Random(seed)
    queue = dice.sample(tasks, len(tasks))
    demand = sum(each.gpus * each.thousandths for each in queue)
    while demand < _DEMAND * capacity:
        queue.append(copy := dice.choice(tasks))
        demand += copy.gpus * copy.thousandths
    return {f"task-{index:05}": each for index, each in enumerate(queue)}


def allocated(nodes: dict[str, Size], queue: dict[str, Size], placements: list[Json]) -> int:
    """In thousandths of a GPU. Fails unless the pods went in order and nothing is overcommitted."""
    if [each["pod"] for each in placements] != [f"default/{name}" for name in queue]:
        raise click.ClickException("The pods were not placed in queue order")
    cpu, memory, devices = Counter[str](), Counter[str](), Counter[tuple[str, int]]()
    for task, placement in zip(queue.values(), placements, strict=True):
        if placement["outcome"] != "scheduled":
            continue
        name, indexes = placement["node"], set(placement.get("devices", ()))
        cpu[name] += task.millicores
        memory[name] += task.mebibytes
        devices.update({(name, index): task.thousandths for index in indexes})
        if len(indexes) != task.gpus or not indexes <= set(range(nodes[name].gpus)):
            raise click.ClickException(f"{placement['pod']} got the wrong devices: {sorted(indexes)}")
        over = cpu[name] > nodes[name].millicores or memory[name] > nodes[name].mebibytes
        if over or any(devices[name, index] > _DEVICE for index in indexes):
            raise click.ClickException(f"{placement['pod']} overcommits {name}")
    return devices.total()


def _whatif(nodes: dict[str, Size], queue: dict[str, Size], profile: str) -> list[Json]:
    alone = {"score": {"enabled": [{"name": profile}], "disabled": [{"name": "*"}]}}
    files = {
        "cluster": listing(*(_node(name, size) for name, size in nodes.items())),
        "pods": listing(*(_pod(name, size) for name, size in queue.items())),
        "config": {"profiles": [{} if profile == "default" else {"plugins": alone}]},
    }
    command = [Path(sys.executable).with_name("stowage"), "whatif", "-o", "json"]
    with tempfile.TemporaryDirectory() as folder:
        for name, document in files.items():
            Path(folder, name).write_text(json.dumps(document))
        arguments = ["--cluster", "cluster", "--config", "config", "pods"]
        result = subprocess.run(
            [*map(str, command), *arguments], cwd=folder, capture_output=True, check=False
        )
    if not result.stdout:
        raise click.ClickException(result.stderr.decode())
    placements: list[Json] = json.loads(result.stdout)["placements"]
    return placements


def _node(name: str, size: Size) -> Json:
    return node(name, f"{size.millicores}m", f"{size.mebibytes}Mi", "1001", extra={_GPU: str(size.gpus)})


def _pod(name: str, size: Size) -> Json:
    shared = 0 < size.gpus * size.thousandths < _DEVICE
    return pod(
        name,
        annotations={"gpu-fraction": str(size.thousandths / _DEVICE)} if shared else None,
        cpu=f"{size.millicores}m",
        memory=f"{size.mebibytes}Mi",
        extra={_GPU: str(size.gpus)} if size.gpus and not shared else None,
    )


def _rows(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(newline="") as file:
            return list(csv.DictReader(file))
    except OSError as error:
        raise click.ClickException(f"{path}: {error.strerror}") from error


def _size(row: dict[str, str], count: str) -> Size:
    return Size(
        int(row["cpu_milli"]), int(row["memory_mib"]), int(row[count]), int(row.get("gpu_milli", _DEVICE))
    )


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
