"""Schedules pods on real PostgreSQL, Redis and workers while faults strike, and audits the outcome.

It starts its own servers, on loopback. The seed fixes the pods and the order of the faults, not their timing.
"""

import signal
import sys
import time
from collections import Counter

import click

from benchmarks.service_trace import Checks
from tests.e2e.faults.audit import LIMITS, Audit
from tests.e2e.faults.run import run_faults
from tests.e2e.faults.strikes import STRIKES
from tests.e2e.faults.workload import Workload

_BREACHES_SHOWN = 5


@click.command(help=__doc__)
@click.option("--seed", default=1, show_default=True)
@click.option("--pods", type=click.IntRange(5000), default=20_000, show_default=True)
def main(seed: int, pods: int) -> None:
    started, workload, checks = time.monotonic(), Workload(seed, pods), Checks()
    struck, evidence = run_faults(
        workload, seed, lambda news: click.echo(f"{time.monotonic() - started:4.0f} s {news}")
    )
    audit = Audit(workload, evidence)
    checks.expect(f"{len(struck)} of {len(STRIKES)} faults struck mid-work", struck == STRIKES.keys())
    checks.expect(f"limits were reached: {', '.join(sorted(audit.filled))}", audit.filled == LIMITS.keys())
    gangs = {name.partition("-")[0] for name in evidence.victims} & workload.minimums.keys()
    checks.expect(f"{len(evidence.victims)} pods were preempted, {len(gangs)} gangs among them", gangs)
    for claim, breaches in audit.breaches.items():
        checks.expect(claim, not breaches)
        for breach in breaches[:_BREACHES_SHOWN]:
            click.echo(f"       {breach}")
    states = Counter(row.state for row in evidence.rows.values())
    click.echo(
        f"Seed {seed} {'FAILED' if checks.failures else 'passed'} in {time.monotonic() - started:.0f} s: "
        f"{', '.join(f'{count} {state}' for state, count in sorted(states.items()))}; "
        f"{len(audit.bereft)} of {len(workload.minimums)} gangs lost a node after binding and wait for room"
    )
    sys.exit(bool(checks.failures))


if __name__ == "__main__":
    # Unwinding on SIGTERM stops the servers too.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    main(prog_name="python -m benchmarks.faults")
