"""GraphQL on a large cluster, against a page of REST.

Run it as `python -m benchmarks.graphql_queries`. It uses the embedded set-up, in a temporary folder.
"""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click
import django

from benchmarks.network import ZONE, Manifest, bare_pods, deployment, fabric

_PODS_PER_NODE = 30
_REPLICAS = 50
_REST = "/api/v1/clusters/large/pods/?page_size=50"
QUERIES = {
    "50 pods": "pods { totalCount results { key state node { name } } }",
    "1,000 pods": "pods(first: 1000) { results { key state node { name } } }",
    "count by label and state": 'pods(filter: {labels: "app=app-7", state: [BOUND]}) { totalCount }',
    "1,000 nodes' capacity": "nodes(first: 1000) { results { name capacity { resource free } } }",
    "zones' capacity": "domains { results { name capacity { resource free } } }",
    "path": 'path(source: "node-00000", target: "node-00099") { latencyMicros hops { name } }',
    "nodes within": 'node(name: "node-00000") { nodesWithin(latency: "100us") { totalCount } }',
    "busy links": "links(filter: {minUtilisation: 0.5}) { totalCount }",
    "50 switches' cut-off": "switches { results { cutOff { nodes { totalCount } pods { totalCount } } } }",
    "exceeded constraints": "spreadConstraints(exceeded: true) { totalCount results { skew } }",
    "gangs and GPUs": "gangs { totalCount } gpus { fragmentation }",
}


def manifests(nodes: int) -> Iterator[Manifest]:
    yield from fabric(nodes)
    for number in range(nodes * _PODS_PER_NODE // _REPLICAS):
        workload = deployment(f"app-{number}", _REPLICAS, 0)
        rule = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
        rules = [{**rule, "labelSelector": workload["spec"]["selector"]}]
        for place, pod in enumerate(bare_pods(workload), number * _REPLICAS):
            extra = {"nodeName": f"node-{place % nodes:05}", "topologySpreadConstraints": rules}
            yield pod | {"spec": pod["spec"] | extra}


def millis(call: Callable[[], Any]) -> float:
    started = time.process_time()
    response = call()
    if response.status_code != 200 or "errors" in response.json():
        raise click.ClickException(response.text[:500])
    return 1000 * (time.process_time() - started)


@contextmanager
def served(objects: Iterable[Manifest]) -> Iterator[Any]:
    """A test client of the embedded set-up, which has the objects loaded. It calls `django.setup`."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="web.settings", STOWAGE_DATA_DIR=folder, DATABASE_URL="", REDIS_URL=""
        )
        django.setup()
        yield _viewer(objects)


def _viewer(objects: Iterable[Manifest]) -> Any:
    from django.core.management import call_command
    from django.test import Client

    from api.accounts.credentials import issue_token
    from api.accounts.models import User
    from scheduler_core.manifests import read_manifests
    from scheduler_core.store import warm
    from tasks import clusters

    call_command("migrate", verbosity=0)
    cluster = clusters.create("large")
    clusters.apply(cluster, read_manifests(list(objects), "cluster"))
    warm.snapshot(cluster)
    secret = issue_token(User.objects.create(username="viewer", role="viewer"), "benchmark")[1]
    return Client(headers={"Authorization": f"Bearer {secret}", "Host": "localhost"})


def query_millis(client: Any, fields: str) -> float:
    body = {"query": f'{{ cluster(name: "large") {{ {fields} }} }}'}
    return millis(partial(client.post, "/graphql/", body, "application/json"))


@click.command()
@click.option("--nodes", default=5000, type=click.IntRange(100), help="Each has 30 pods.")
def main(nodes: int) -> None:
    with served(manifests(nodes)) as client:
        rest = statistics.median(millis(lambda: client.get(_REST)) for _ in range(5))
        click.echo(f"{'REST, 50 pods':28} {rest:18.0f} ms")
        for name, fields in QUERIES.items():
            first, *later = (query_millis(client, fields) for _ in range(4))
            again = statistics.median(later)
            click.echo(f"{name:28} first {first:5.0f}, then {again:4.0f} ms  {again / rest:5.1f} x REST")


if __name__ == "__main__":
    main()
