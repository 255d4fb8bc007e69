"""What each question costs on the realistic fleet, and how that grows with ten times the nodes.

Run it as `python -m benchmarks.fleet`. Times are processor time, each in a new process.
"""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from api.cli.progress import Activity
from api.cli.sources import ClusterSource
from benchmarks import graphql_queries
from benchmarks.processes import in_new_process, mebibytes
from tests.support.builders import listing
from tests.support.fleet import fleet
from tests.support.fleet_questions import REQUESTS, ask

SPREADS = "GraphQL spreads"
NAMES = (*REQUESTS, SPREADS)
_RUNS_WHEN_SMALL = 3


class Cost(NamedTuple):
    load_seconds: float
    seconds: float
    mebibytes: float
    """The process's peak, above what it had before it read the cluster."""


class Growth(NamedTuple):
    name: str
    small: Cost
    large: Cost

    @property
    def of_time(self) -> float:
        return self.large.seconds / self.small.seconds

    @property
    def of_memory(self) -> float:
        return self.large.mebibytes / self.small.mebibytes


def measure(names: Sequence[str], nodes: int) -> Iterator[Growth]:
    """From a tenth of the nodes. The small fleet's cost is the median of three runs."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = (Path(folder, str(size)) for size in (nodes // 10, nodes))
        for each in (small, large):
            in_new_process(_write_inputs, each, int(each.name), names)
        for name in names:
            timer = _time_spreads if name == SPREADS else _time_question
            runs = [in_new_process(timer, small, name) for _ in range(_RUNS_WHEN_SMALL)]
            median = sorted(runs, key=lambda cost: cost.seconds)[_RUNS_WHEN_SMALL // 2]
            yield Growth(name, median, in_new_process(timer, large, name))


def _write_inputs(folder: Path, nodes: int, names: Sequence[str]) -> None:
    folder.mkdir()
    objects = fleet(nodes)
    (folder / "cluster.json").write_text(json.dumps(listing(*objects)))
    for name in REQUESTS.keys() & names:
        (folder / f"{name}.json").write_text(json.dumps(REQUESTS[name][1](objects)))


def _time_question(folder: Path, name: str) -> Cost:
    memory, started = mebibytes("VmHWM"), time.process_time()
    with ClusterSource((str(folder / "cluster.json"),)).open(Activity()) as context:
        loaded = time.process_time()
        ask(context, name, json.loads((folder / f"{name}.json").read_bytes()))
        return Cost(loaded - started, time.process_time() - loaded, mebibytes("VmHWM") - memory)


def _time_spreads(folder: Path, _: str) -> Cost:
    def objects() -> Iterator[Any]:
        nonlocal memory, started
        memory, started = mebibytes("VmHWM"), time.process_time()
        yield from json.loads((folder / "cluster.json").read_bytes())["items"]

    memory = started = 0.0
    with graphql_queries.served(objects()) as client:
        load_seconds = time.process_time() - started
        graphql_queries.query_millis(client, "name")  # The first request builds the schema.
        millis = graphql_queries.query_millis(client, graphql_queries.QUERIES["exceeded constraints"])
        return Cost(load_seconds, millis / 1000, mebibytes("VmHWM") - memory)


@click.command(help=__doc__)
@click.argument("names", type=click.Choice(NAMES), nargs=-1)
@click.option("--nodes", type=click.IntRange(100), default=1000, show_default=True)
def main(names: tuple[str, ...], nodes: int) -> None:
    click.echo(f"| Question | Load | At {nodes // 10:,} nodes | At {nodes:,} | Time | Memory |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    for each in measure(names or NAMES, nodes):
        costs = (f"{cost.seconds:.2f} s, {cost.mebibytes:,.0f} MiB" for cost in (each.small, each.large))
        growths = f"{each.of_time:.1f} times | {each.of_memory:.1f} times"
        click.echo(f"| {each.name} | {each.large.load_seconds:.1f} s | {' | '.join(costs)} | {growths} |")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.fleet")
