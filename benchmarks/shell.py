"""Questions about the demo cluster from the shell, against the same commands at an earlier commit.

Run it as `python -m benchmarks.shell`, in a clone that has that commit. Each time is a median, by the clock.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from tests.support.service import ROOT

BASELINE = "793e07d"
WHAT_IF = "whatif --cluster web/demo --place-pending examples/checkout.yaml"
"""The README's first question about the demo cluster."""
_OTHERS = ("describe pod --cluster web/demo shop/sales-report", "outages --cluster web/demo")


class Timing(NamedTuple):
    seconds: float
    baseline_seconds: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.baseline_seconds


def measure(command: str, runs: int = 15) -> Timing:
    """The two take turns. A first run of each, not timed, compiles its modules."""
    with tempfile.TemporaryDirectory() as folder:
        _check_out(BASELINE, folder)
        pairs = [(_seconds(ROOT, command), _seconds(Path(folder), command)) for _ in range(1 + runs)]
    return Timing(*map(median, zip(*pairs[1:], strict=True)))


def _check_out(commit: str, folder: str) -> None:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise click.ClickException(f"Commit {commit} cannot be read: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


def _seconds(checkout: Path, command: str) -> float:
    """Python imports from the script's own folder first. Both checkouts read this one's files."""
    arguments = [sys.executable, str(checkout / "manage.py"), *command.split()]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    started = time.perf_counter()
    ended = subprocess.run(arguments, cwd=ROOT, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if not ended.stdout or "Traceback" in ended.stderr:
        raise click.ClickException(f"`stowage {command}` failed in {checkout}: {ended.stderr}")
    return seconds


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(1), default=15, show_default=True)
def main(runs: int) -> None:
    click.echo(f"| Command | Now | At {BASELINE} | Ratio |\n|---|--:|--:|--:|")
    for command in (WHAT_IF, *_OTHERS):
        found = measure(command, runs)
        times = f"{found.seconds:.2f} s | {found.baseline_seconds:.2f} s"
        click.echo(f"| `{command}` | {times} | {found.ratio:.2f} |")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.shell")
