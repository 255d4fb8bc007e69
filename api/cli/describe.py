"""`stowage describe pod`."""

import sys
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from urllib.parse import quote

import click
import msgspec

from api.cli.pod_text import pod_lines
from api.cli.progress import Activity
from api.cli.render import Json, cause_lines, node_lines, preemption_lines
from api.cli.replay import show_replay
from api.cli.sources import Source, all_nodes_option, output_option, source_options
from api.cli.text import columns, show, warn
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import from_stored, to_manifest
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import to_json


@click.group()
def describe() -> None:
    """Explain an object of a cluster."""


@describe.command()
@source_options
@click.option(
    "--namespace", "-n", default="default", show_default=True, help="Unless NAME is NAMESPACE/NAME."
)
@click.option("--replay", is_flag=True, help="With --server: replay its last decision, with the full table.")
@click.option("--attempt", type=click.IntRange(0), metavar="ID", help="Replay this one of its attempts.")
@all_nodes_option
@output_option
@click.argument("name")
def pod(
    source: Source, name: str, namespace: str, replay: bool, attempt: int | None, all_nodes: bool, output: str
) -> None:
    """Why a pod is where it is, or is nowhere."""
    key = name if "/" in name else f"{namespace}/{name}"
    if replay or attempt is not None:
        show_replay(source, key, attempt, all_nodes, output)
        return
    description = _from_server(source, source.server, key) if source.server else _from_files(source, key)
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.encode(description) + b"\n")
    else:
        show(_lines(description, all_nodes))
        warn((description["diagnosis"] or {}).get("warnings", ()))


def _from_server(source: Source, server: str, key: str) -> Json:
    from api.cli.remote import call

    if source.config_file:
        raise click.UsageError("With --server, a pod is described by its cluster's own configuration.")
    description: Json = call(server, f"pods/{quote(key)}/describe/", {"revision": source.revision})
    return description


def _from_files(source: Source, key: str) -> Json:
    with Activity() as activity:
        cluster = source.load(activity)
    found = cluster.state.get(Pod, key)
    if found is None:
        keys = [each.key for each in cluster.state.catalog.all(Pod)]
        nearest = [each for each in keys if each.endswith(key[key.index("/") :])] or get_close_matches(
            key, keys, 1
        )
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise InputError(Problem(f"is not in the cluster{hint}", object=f"Pod {key}"))
    with source.context_for(cluster) as context:
        diagnosis = to_json(diagnose(context, found))
    state = "finished" if found.finished else "bound" if found.spec.node_name else "pending"
    return {
        "manifest": to_manifest(found),
        "state": state,
        "node": found.spec.node_name,
        "diagnosis": diagnosis,
    }


def _lines(description: Json, all_nodes: bool) -> Iterator[str]:
    subject, diagnosis = from_stored(Pod.kind_id, description["manifest"]), description["diagnosis"]
    assert isinstance(subject, Pod)
    yield from _verdict(subject, description)
    yield ""
    yield from pod_lines(subject, description["state"])
    yield from _section("Waiting for", description.get("waiting_for", ()))
    for report in description.get("preemptions", ()):
        report = report.get("report", report)
        yield from _section(f"Preemption by {report['preemptor']}", preemption_lines(report))
    yield from _history("Attempts", description.get("attempts"), ("id", "time", "outcome", "node", "message"))
    if description.get("attempts"):
        yield "  --replay shows the last one's full table, and --attempt ID any other's."
    yield from _history("Events", description.get("events"), ("time", "type", "reason", "count", "message"))
    if diagnosis:
        title = "Nodes, if it were scheduled again now" if description["node"] else "Nodes"
        yield from _section(title, node_lines(diagnosis.get("nodes", {}), diagnosis["node"], all_nodes))


def _verdict(subject: Pod, description: Json) -> Iterator[str]:
    diagnosis, node = description["diagnosis"], description["node"]
    if node or not diagnosis:
        yield f"{subject.key} is {description['state']}" + (f" on {node}." if node else ".")
        return
    words = {"scheduled": "can be scheduled", "preempts": "fits only by preemption", "gated": "is gated"}
    yield f"{subject.key} {words.get(diagnosis['outcome'], 'cannot be scheduled')}."
    yield from cause_lines(diagnosis)
    if diagnosis["preemption"]:
        yield from preemption_lines(diagnosis["preemption"])
    if message := description.get("message") or diagnosis["message"]:
        yield f"Message: {message}"


def _history(title: str, entries: list[Json] | None, fields: tuple[str, ...]) -> Iterator[str]:
    rows = [[entry.get(field) or "-" for field in fields] for entry in entries or ()]
    return _section(title, columns([field.upper() for field in fields], rows) if rows else ())


def _section(title: str, lines: Iterable[str]) -> Iterator[str]:
    if indented := [f"  {line}" for line in lines]:
        yield from ("", f"{title}:", *indented)
