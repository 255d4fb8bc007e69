"""The fleet's outage sweep: two analysis workers against one, and two local processes against one.

Run it as `python -m benchmarks.parts`, on a machine with two idle cores. Each time is a median, by the clock.
"""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from tests.support.builders import listing
from tests.support.fleet import fleet
from tests.support.rig import Rig, rig
from tests.support.service import ROOT, until

_PATIENCE_SECONDS = 1800


class Sharing(NamedTuple):
    one_seconds: float
    two_seconds: float

    @property
    def ratio(self) -> float:
        return self.two_seconds / self.one_seconds


def analysis_workers(nodes: int, runs: int = 3) -> Sharing:
    """From posting the job until its result is read. In a first sweep, not timed, both load the cluster."""
    with rig(analysis=2) as servers:
        path = servers.service.cluster("fleet", *fleet(nodes)).settled(_PATIENCE_SECONDS).path
        sweep = partial(_as_job, servers, path)
        results = {sweep()}
        two = median(_timed(sweep, results) for _ in range(runs))
        servers.kill(next(pid for pid, (role, _) in servers.workers.items() if role == "analysis"))
        one = median(_timed(sweep, results) for _ in range(runs))
    return _compared([one, two], results)


def local_processes(nodes: int, runs: int = 3) -> Sharing:
    """The whole command. Only one process reads the cluster."""
    with tempfile.TemporaryDirectory() as folder:
        dump, results = Path(folder, "fleet.json"), set[str]()
        dump.write_text(json.dumps(listing(*fleet(nodes))))
        pairs = [[_timed(partial(_from_shell, dump, each), results) for each in (1, 2)] for _ in range(runs)]
    return _compared([median(each) for each in zip(*pairs, strict=True)], results)


def _as_job(servers: Rig, path: str) -> str:
    client = servers.service.client
    job = client.post(f"{path}/analyses/outages/", json={}).raise_for_status().json()
    finished = "SELECT finished_at FROM store_analysis WHERE id = %s"
    until(lambda: servers.value(finished, job["id"]), _PATIENCE_SECONDS, pause=0.05)
    job = client.get(f"{path}/analyses/{job['id']}/").raise_for_status().json()
    if job["state"] != "done":
        raise click.ClickException(f"The sweep failed: {job['error']}")
    return json.dumps(job["result"])


def _from_shell(dump: Path, processes: int) -> str:
    question = ["outages", f"--cluster={dump}", f"--processes={processes}", "--output=json"]
    ended = subprocess.run([sys.executable, ROOT / "manage.py", *question], capture_output=True, text=True)
    if not ended.stdout:
        raise click.ClickException(f"The sweep failed: {ended.stderr}")
    return ended.stdout


def _timed(sweep: Callable[[], str], results: set[str]) -> float:
    started = time.perf_counter()
    results.add(sweep())
    return time.perf_counter() - started


def _compared(seconds: list[float], results: set[str]) -> Sharing:
    if len(results) != 1:
        raise click.ClickException("The sweeps gave different results.")
    return Sharing(*seconds)


@click.command(help=__doc__)
@click.option("--nodes", type=click.IntRange(30), default=1000, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
def main(nodes: int, runs: int) -> None:
    click.echo("| Shared by | One | Two | Ratio |\n|---|--:|--:|--:|")
    for name, measure in {"Analysis workers": analysis_workers, "Local processes": local_processes}.items():
        found = measure(nodes, runs)
        click.echo(f"| {name} | {found.one_seconds:.1f} s | {found.two_seconds:.1f} s | {found.ratio:.2f} |")


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the servers too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    main(prog_name="python -m benchmarks.parts")
