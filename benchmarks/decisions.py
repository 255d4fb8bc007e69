"""Decisions a second: `stowage whatif` against the real kube-scheduler, one after the other.

Run it as `python -m benchmarks.decisions`, with KUBE_BIN set, on a machine that is otherwise idle.
Stowage's time covers reading the pods' file, deciding on all nodes and writing the JSON answer.
kube-scheduler's covers only its algorithm. Neither includes loading the cluster.
"""

import json
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import click

from api.cli.progress import Activity
from api.cli.sources import ClusterSource
from benchmarks import peer, workloads
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_paths
from tests.oracle.controlplane import MissingBinariesError, binary_folder
from tests.support.asking import what_if
from tests.support.builders import listing

# One run takes under a second, so a stall of the machine would decide it.
_RUNS = 5


@click.command(help=__doc__)
@click.argument("names", type=click.Choice(workloads.NAMES), nargs=-1)
@click.option("--nodes", type=click.IntRange(1), help="[default: 5000, and 1000 for the fleet and devices]")
@click.option("--pods", type=click.IntRange(4), default=2000, show_default=True)
@click.option(
    "--percent",
    type=click.IntRange(0, 100),
    default=0,
    help="kube-scheduler's percentageOfNodesToScore. The default, 0, samples a tenth of 5,000 nodes.",
)
@click.option("--alone", is_flag=True, help="Time only Stowage.")
def main(names: tuple[str, ...], nodes: int | None, pods: int, percent: int, alone: bool) -> None:
    if not alone:
        binary_folder()
    click.echo("| Workload | Nodes | Pods | Stowage | kube-scheduler | Ratio |\n|---|--:|--:|--:|--:|--:|")
    for name in names or workloads.NAMES:
        workload = workloads.standard(name, nodes, pods)
        size = sum(each["kind"] == "Node" for each in workload.cluster)
        ours = decisions_per_second(workload)
        theirs = None if alone else peer.decisions_per_second(workload, percent)
        versus = f"{theirs:,.0f} | {ours / theirs:.1f}" if theirs else " | "
        click.echo(f"| {name} | {size:,} | {len(workload.pending):,} | {ours:,.0f} | {versus} |")


def decisions_per_second(workload: workloads.Workload) -> float:
    with tempfile.TemporaryDirectory() as name:
        cluster, pending, answer = (Path(name, f"{each}.json") for each in ("cluster", "pending", "answer"))
        cluster.write_text(json.dumps(listing(*workload.cluster)))
        pending.write_text(json.dumps(listing(*workload.claims, *workload.pending)))
        # A new process starts as cold as the command does.
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            seconds = median(
                pool.submit(_time_whatif, cluster, pending, answer).result() for _ in range(_RUNS)
            )
        summary = json.loads(answer.read_bytes())["summary"]
    if summary["preempts" if workload.preempts else "scheduled"] != len(workload.pending):
        raise click.ClickException(f"The pods do not all fit on so few nodes: {summary}")
    return len(workload.pending) / seconds


def _time_whatif(cluster: Path, pending: Path, answer: Path) -> float:
    with Activity() as activity, ClusterSource((str(cluster),)).open(activity) as context:
        state, now = context.state, context.now
    started = time.perf_counter()
    with make_scheduler() as scheduler, answer.open("wb") as out:
        out.writelines(what_if(state, read_paths([str(pending)]), scheduler, now=now).json_chunks())
    return time.perf_counter() - started


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the control plane's processes too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        main(prog_name="python -m benchmarks.decisions")
    except MissingBinariesError as error:
        sys.exit(str(error))
