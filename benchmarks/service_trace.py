"""Posts a cluster and its pending pods to a real service, and checks what becomes of them.

    python -m benchmarks.service_trace FOLDER

FOLDER holds cluster.json and pending.json. The set-up is embedded unless DATABASE_URL and REDIS_URL are set.
The pods may ask only for resources: that is all that the checks here, which do not use the engine, know of.
"""

import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click
import msgspec

from scheduler_core.objects.quantity import milli
from tests.support.service import ROOT, Sandbox, Service, until

Json = dict[str, Any]
Placements = dict[str, str]

FAULT_LEASE_SECONDS = 2


class Checks:
    def __init__(self) -> None:
        self.failures = 0

    def expect(self, claim: str, holds: object) -> None:
        self.failures += not holds
        click.echo(f"{'ok    ' if holds else 'FAILED'} {claim}")


class Trace:
    def __init__(self, folder: Path) -> None:
        self.cluster, self.pending = folder / "cluster.json", folder / "pending.json"
        nodes, pods = (json.loads(path.read_bytes())["items"] for path in (self.cluster, self.pending))
        self.capacity = {each["metadata"]["name"]: amounts(each["status"]["allocatable"]) for each in nodes}
        self.requests = {"{namespace}/{name}".format(**each["metadata"]): requests(each) for each in pods}

    def free(self, placed: Placements) -> dict[str, Counter[str]]:
        free = {name: each.copy() for name, each in self.capacity.items()}
        for pod, node in placed.items():
            free[node].subtract(self.requests[pod])
        return free

    def whatif(self, *flags: str) -> Placements:
        class Placement(msgspec.Struct):
            pod: str
            outcome: str
            node: str | None = None

        class Answer(msgspec.Struct):
            placements: list[Placement]

        command = [
            sys.executable,
            str(ROOT / "manage.py"),
            "whatif",
            "--cluster",
            str(self.cluster),
            "-o",
            "json",
        ]
        with tempfile.TemporaryFile() as output:
            subprocess.run([*command, *flags, str(self.pending)], stdout=output, check=False)
            with mmap.mmap(output.fileno(), 0, access=mmap.ACCESS_READ) as text:
                answer = msgspec.json.decode(text, type=Answer)
        return {each.pod: each.node or "" for each in answer.placements if each.outcome == "scheduled"}


def amounts(resources: Json) -> Counter[str]:
    return Counter({name: milli(str(quantity)) for name, quantity in resources.items()})


def requests(pod: Json) -> Counter[str]:
    total = amounts({"pods": 1})
    for container in pod["spec"]["containers"]:
        total += amounts(
            container["resources"].get("limits", {}) | container["resources"].get("requests", {})
        )
    return total


def submit(service: Service, name: str, trace: Trace) -> tuple[Sandbox, float]:
    sandbox = service.cluster(name).post(trace.cluster.read_bytes())
    body, started = trace.pending.read_bytes(), time.monotonic()
    return sandbox.post(body), started


def check_outcome(checks: Checks, trace: Trace, sandbox: Sandbox) -> Placements:
    placed, left = sandbox.placements(), sandbox.rows("pods", state="unschedulable")
    free = trace.free(placed).values()
    checks.expect(
        f"every pod is bound ({len(placed)}) or unschedulable ({len(left)})",
        len(placed) + len(left) == len(trace.requests),
    )
    checks.expect(
        "each unschedulable pod has its reason", all("nodes are available" in row["message"] for row in left)
    )
    wanted = {frozenset(trace.requests["{namespace}/{name}".format(**row)].items()) for row in left}
    fits = any(all(room[name] >= amount for name, amount in each) for each in wanted for room in free)
    checks.expect("no unschedulable pod fits a node", not fits)
    checks.expect("no node is overcommitted", all(min(room.values()) >= 0 for room in free))
    return placed


def check_plain_run(checks: Checks, trace: Trace, folder: str, expected: Placements) -> None:
    with Service(folder) as service:
        sandbox, started = submit(service, "trace", trace)
        stored = time.monotonic() - started
        sandbox.settled(600)
        seconds = time.monotonic() - started
        placed = check_outcome(checks, trace, sandbox)
        checks.expect("the placements are those of `stowage whatif`", placed == expected)
        checks.expect("the service stops cleanly", service.stop() == 0)
        service.start()
        checks.expect("the bindings are the same after a restart", sandbox.settled().placements() == placed)
    rate = len(trace.requests) / seconds
    click.echo(
        f"Submitted to settled: {seconds:.2f} s ({stored:.2f} s in the POST), {rate:.0f} pods a second"
    )


def check_fault(checks: Checks, trace: Trace, service: Service, fault: str, expected: Placements) -> None:
    worker = service.child("scheduling")
    sandbox, _ = submit(service, fault, trace)
    until(lambda: service.rows(fault, "1", "store_attempt"))
    os.kill(worker, signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    checks.expect(
        f"the scheduling worker is {fault} mid-run",
        service.rows(fault, "1", "store_queueentry", "attempts = 0"),
    )
    if fault == "paused":
        try:
            service.outlast_lease(fault)
        finally:
            os.kill(worker, signal.SIGCONT)
    placed = sandbox.settled(600).placements()
    checks.expect("  no binding is lost or moved", placed == expected)
    decided = service.rows(fault, "pod, node", "store_attempt", "outcome = 'scheduled'")
    bound = service.rows(fault, "pod", "store_event", "reason = 'Scheduled'")
    checks.expect(
        "  no pod is placed or bound twice",
        sorted(decided) == sorted(placed.items()) and len(bound) == len(placed),
    )


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--explain/--no-explain",
    default=True,
    help="Also compare with `whatif --explain`, which writes gigabytes.",
)
@click.option("--faults/--no-faults", default=True, help="Also kill a scheduling worker, and pause one.")
def main(folder: Path, explain: bool, faults: bool) -> None:
    checks, trace = Checks(), Trace(folder)
    expected = trace.whatif()
    if explain:
        checks.expect("`stowage whatif` places alike with --explain", trace.whatif("--explain") == expected)
    with tempfile.TemporaryDirectory() as scratch:
        check_plain_run(checks, trace, scratch, expected)
    if faults:
        with (
            tempfile.TemporaryDirectory() as scratch,
            Service(scratch, STOWAGE_LEASE_SECONDS=FAULT_LEASE_SECONDS) as service,
        ):
            for fault in ("killed", "paused"):
                check_fault(checks, trace, service, fault, expected)
    sys.exit(bool(checks.failures))


if __name__ == "__main__":
    main()
