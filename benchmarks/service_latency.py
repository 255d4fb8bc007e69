"""How soon an idle service tries a new pod, and how soon it binds it.

    python -m benchmarks.service_latency

Times run from just before the request is sent to the time on the stored attempt and on the Scheduled event.
The set-up is embedded unless DATABASE_URL and REDIS_URL are set.
"""

import random
import tempfile
import time
from datetime import UTC, datetime
from statistics import median, quantiles

import click

from tests.support.builders import node, pod
from tests.support.service import Service


def report(name: str, sent: dict[str, datetime], rows: list[tuple[str, datetime | str]]) -> None:
    # SQLite gives text, in UTC.
    stored = {key: datetime.fromisoformat(f"{at}Z") if isinstance(at, str) else at for key, at in rows}
    delays = [(stored[key] - at).total_seconds() * 1000 for key, at in sent.items()]
    high = quantiles(delays, n=20, method="inclusive")[-1]
    click.echo(
        f"{name}: median {median(delays):.0f} ms, 95th percentile {high:.0f} ms, most {max(delays):.0f} ms"
    )


@click.command(help=__doc__)
@click.option("--nodes", default=1000, show_default=True)
@click.option("--pods", default=40, show_default=True)
def main(nodes: int, pods: int) -> None:
    pauses = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch, Service(scratch) as service:
        sandbox = service.cluster("idle", *(node(f"n{index}") for index in range(nodes)))
        sandbox.apply(pod("first")).settled()
        sent = {}
        for index in range(pods):
            time.sleep(pauses.uniform(0.2, 0.4))
            sent[f"default/p{index}"] = datetime.now(UTC)
            sandbox.apply(pod(f"p{index}"))
        sandbox.settled()
        report("Tried", sent, service.rows("idle", "pod, created_at", "store_attempt"))
        report("Bound", sent, service.rows("idle", "pod, created_at", "store_event"))


if __name__ == "__main__":
    main()
