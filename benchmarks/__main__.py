"""Every speed target in one run, written as the table and the plot of docs/internals/performance.md.

Run it as `make bench`, with KUBE_BIN set, on a machine that is otherwise idle. Name groups to measure only
those again; the other rows are kept from the last run in this checkout.
"""

import os
import platform
import re
import signal
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from benchmarks import (
    decisions,
    fleet,
    live,
    loading,
    parts,
    peer,
    service_speed,
    shell,
    under_load,
    workloads,
)
from tests.oracle.controlplane import MissingBinariesError, binary_folder

ROOT = Path(__file__).parents[1]
PAGE, PLOT = ROOT / "docs/internals/performance.md", ROOT / "docs/internals/performance.svg"
KEPT = ROOT / "build/bench.json"
NODES, PODS, LIVE_PODS = 5000, 2000, 5000


class Row(NamedTuple):
    work: str
    stowage: str
    against: str
    figure: float
    target: float
    unit: str = "times"
    ceiling: bool = False
    """Whether the target is a most, not a least."""

    @property
    def attainment(self) -> float:
        return self.target / self.figure if self.ceiling else self.figure / self.target


def _decisions(name: str) -> Iterator[Row]:
    workload = workloads.standard(name)
    ours, theirs = decisions.decisions_per_second(workload), peer.measure(workload, 0)
    targets = {"basic": 30, "distinct": 12, "fleet": 15} | dict.fromkeys(workloads.DEVICE_WORKLOADS, 10)
    target, rate = targets.get(name, 25), theirs.decisions_per_second
    yield Row(f"Decisions: {name}", f"{ours:,.0f} a second", f"{rate:,.0f} a second", ours / rate, target)
    if name == "basic":
        submitted, rate = workloads.build(name, NODES, 5000), theirs.bound_per_second
        ours = statistics.median(service_speed.bound_per_second(submitted) for _ in range(3))
        yield Row(
            "Submitted to stored binding", f"{ours:,.0f} a second", f"{rate:,.0f} a second", ours / rate, 6
        )


def _fleet() -> Iterator[Row]:
    found = {each.name: each for each in fleet.measure(fleet.NAMES, 1000)}
    for name, each in found.items():
        large, small = (
            f"{cost.seconds:.2f} s, {cost.mebibytes:,.0f} MiB" for cost in (each.large, each.small)
        )
        growth = max(each.of_time, each.of_memory)
        yield Row(f"Tenfold fleet: {name}", large, small, growth, 13, ceiling=True)
    rolling, idle = (
        found[name].large.load_seconds + found[name].large.seconds for name in ("rollout", "unchanged")
    )
    times = f"{rolling:.1f} s", f"{idle:.1f} s with nothing changed"
    yield Row("Gate that rolls every workload", *times, rolling / idle, 4, ceiling=True)
    for work, name in (("Every single-node outage", "node outages"), ("A rebalancing plan", "rebalance")):
        load, seconds, _ = found[name].large
        yield Row(work, f"{seconds:.1f} s", f"{load:.1f} s to load", seconds / load, 10, ceiling=True)


def _live() -> Iterator[Row]:
    runs = (live.compare(500, LIVE_PODS) for _ in range(3))
    ours, theirs = sorted(runs, key=lambda run: run[1].event_seconds / run[0].event_seconds)[1]
    own, against = (
        f"{LIVE_PODS / each.event_seconds:,.0f} a second; "
        f"{LIVE_PODS / each.binding_seconds:,.0f} without events"
        for each in (ours, theirs)
    )
    ratio = theirs.event_seconds / ours.event_seconds
    yield Row("Bound through a real API server", own, against, ratio, 1.5)


def _backlog() -> Iterator[Row]:
    ours = service_speed.backlog()
    times = f"{ours.with_backlog * 1000:.0f} ms", f"{ours.without * 1000:.0f} ms with none waiting"
    yield Row("Binding a pod while 5,000 wait", *times, ours.with_backlog / ours.without, 1.2, ceiling=True)


def _what_if() -> Iterator[Row]:
    ours = service_speed.what_if(NODES)
    decision = 1 / peer.decisions_per_second(workloads.build("basic", NODES, 200), 100)
    median, tail = ours.median_seconds, ours.p99_seconds
    all_nodes = f"{decision * 1000:.1f} ms an all-node decision"
    yield Row(
        "What-if over HTTP: median", f"{median * 1000:.1f} ms", all_nodes, median / decision, 5, ceiling=True
    )
    yield Row(
        "What-if over HTTP: 99th percentile",
        f"{tail * 1000:.1f} ms",
        "its median",
        tail / median,
        5,
        ceiling=True,
    )


def _loading() -> Iterator[Row]:
    stored, bare, large = (
        loading.measure(NODES, True),
        loading.measure(NODES, False),
        loading.measure(10 * NODES, False),
    )
    for name, each in (("as stored", stored), ("bare", bare)):
        seconds = f"{each.loaded.seconds:.1f} s", f"`json.load`: {each.json_seconds:.1f} s"
        yield Row(f"Loading, pods {name}", *seconds, each.ratio, 3, ceiling=True)
    warm = max(stored.loaded.mebibytes, bare.loaded.mebibytes)
    yield Row("Warm state", f"{warm:,.0f} MiB", "", warm / 1024, 1, "GiB", ceiling=True)
    small, big = bare.loaded, large.loaded
    for name, micros in big.decision_micros.items():
        before = small.decision_micros[name]
        yield Row(
            f"Tenfold cluster: {name}",
            f"{micros:,.0f} µs",
            f"{before:,.0f} µs",
            micros / before,
            10,
            ceiling=True,
        )
    memory = f"{big.mebibytes:,.0f} MiB", f"{small.mebibytes:,.0f} MiB"
    yield Row("Tenfold cluster: memory", *memory, big.mebibytes / small.mebibytes, 10, ceiling=True)


def _two_workers() -> Iterator[Row]:
    ours = service_speed.two_workers(workloads.build("distinct", NODES, 3 * 5000))
    takeover = f"takeover in {ours.takeover_seconds:.1f} s, with a {ours.lease_seconds:g} s lease"
    yield Row("Two workers, two clusters", takeover, "", ours.overlap * 100, 50, "% of the time at once")


def _parts() -> Iterator[Row]:
    found = parts.analysis_workers(1000)
    seconds = f"{found.two_seconds:.1f} s", f"{found.one_seconds:.1f} s with one"
    yield Row("A sweep on two workers", *seconds, found.ratio * 100, 60, "% of the time", ceiling=True)


def _shell() -> Iterator[Row]:
    found = shell.measure(shell.WHAT_IF)
    seconds = f"{found.seconds:.2f} s", f"{found.baseline_seconds:.2f} s at {shell.BASELINE}"
    yield Row("A what-if from the shell", *seconds, found.ratio * 100, 50, "% of the time", ceiling=True)


def _under_load() -> Iterator[Row]:
    for each in under_load.measure().slowdowns:
        loaded, idle = (f"{times.median_seconds * 1000:.1f} ms" for times in (each.loaded, each.idle))
        work = f"Under heavy questions: {each.work}"
        yield Row(work, loaded, f"{idle} when idle", each.ratio, under_load.TARGET, ceiling=True)


GROUPS: dict[str, Callable[[], Iterator[Row]]] = {
    "fleet-questions": _fleet,
    **{name: partial(_decisions, name) for name in workloads.NAMES},
    "live": _live,
    "backlog": _backlog,
    "what-if": _what_if,
    "loading": _loading,
    "two-workers": _two_workers,
    "parts": _parts,
    "shell": _shell,
    "under-load": _under_load,
}


def _table(rows: list[Row]) -> str:
    lines = ["| Work | Stowage | Against | Result | Target | Met |", "|---|---|---|--:|--:|---|"]
    for row in rows:
        target = f"{'at most' if row.ceiling else 'at least'} {row.target:g}"
        met = "yes" if row.attainment >= 1 else "**no**"
        cells = (row.work, row.stowage, row.against, f"{row.figure:.1f} {row.unit}", target, met)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", f"Measured on {_hardware()}."])


def _hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    processor = model[1] if model else platform.machine()
    machine = f"{os.cpu_count()} cores of {processor} with {gibibytes:.0f} GiB"
    return f"{machine}, under Python {platform.python_version()}"


def _plot(rows: list[Row]) -> str:
    left, unit, step, most = 250, 130, 22, 3
    height = step * len(rows) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" font-family="sans-serif" '
        'font-size="12"><title>Each result as a multiple of its target</title>',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for index, row in enumerate(rows):
        top, width = 30 + step * index, unit * min(row.attainment, most)
        colour, note = ("#2b6cb0", "") if row.attainment >= 1 else ("#c05621", ", missed")
        label_at = left + max(width, unit) + 6
        parts += [
            f'<text x="{left - 8}" y="{top + 12}" text-anchor="end">{escape(row.work)}</text>',
            f'<rect x="{left}" y="{top}" width="{width:.0f}" height="16" fill="{colour}"/>',
            f'<text x="{label_at:.0f}" y="{top + 12}">{row.attainment:.1f} of target{note}</text>',
        ]
    line = left + unit
    parts.append(f'<path d="M{line} 22V{height - 10}" stroke="#000" stroke-dasharray="3 3"/>')
    return "\n".join([*parts, f'<text x="{line}" y="16" text-anchor="middle">target</text>', "</svg>\n"])


@click.command(help=__doc__)
@click.argument("groups", type=click.Choice(list(GROUPS)), nargs=-1)
def main(groups: tuple[str, ...]) -> None:
    binary_folder()
    kept = (
        msgspec.json.decode(KEPT.read_bytes(), type=dict[str, list[Row]]) if groups and KEPT.exists() else {}
    )
    KEPT.parent.mkdir(exist_ok=True)
    for name in groups or GROUPS:
        kept[name] = list(GROUPS[name]())
        KEPT.write_bytes(msgspec.json.encode(kept))
        for row in kept[name]:
            click.echo(f"{row.work}: {row.stowage}; {row.against}; {row.figure:.1f} {row.unit}")
    if missing := [name for name in GROUPS if name not in kept]:
        click.echo(f"{PAGE.name} is left as it is until these are measured too: {', '.join(missing)}")
        return
    rows = [row for name in GROUPS for row in kept[name]]
    before, _, rest = PAGE.read_text().partition("<!-- make bench -->")
    after = rest.partition("<!-- end -->")[2]
    PAGE.write_text(f"{before}<!-- make bench -->\n{_table(rows)}\n<!-- end -->{after}")
    PLOT.write_text(_plot(rows))


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the servers too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        main(prog_name="make bench ARGS=")
    except MissingBinariesError as error:
        sys.exit(str(error))
