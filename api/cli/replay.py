"""`stowage describe pod --replay`."""

from collections.abc import Iterator

import click
import msgspec

from api.cli.render import Json, cause_lines, node_lines, preemption_lines
from api.cli.sources import Source
from api.cli.text import show
from scheduler_core.objects.errors import InputError, Problem


def show_replay(source: Source, key: str, attempt: int | None, all_nodes: bool, output: str) -> None:
    """The pod need not exist any more."""
    from api.cli.remote import call

    if not source.server:
        raise click.UsageError("Only a server stores decisions: give --server URL/CLUSTER.")
    if source.config_file or source.revision is not None:
        raise click.UsageError("A decision is replayed at its own revision, with the configuration of then.")
    if attempt is None:
        newest = call(source.server, "attempts/", {"pod": key, "page_size": 1})["results"]
        if not newest:
            raise InputError(Problem("has no stored decision", object=f"Pod {key}"))
        attempt = newest[0]["id"]
    replayed = call(source.server, f"attempts/{attempt}/replay/", {})
    if (about := replayed["attempt"]["pod"]) != key:
        raise InputError(Problem(f"attempt {attempt} was about {about}, not {key}"))
    if output == "json":
        click.echo(msgspec.json.encode(replayed))
    else:
        show(_lines(replayed, all_nodes))


def _lines(replayed: Json, all_nodes: bool) -> Iterator[str]:
    stored = replayed["attempt"]
    yield f"{stored['pod']}, attempt {stored['id']} at {stored['time']}: {_outcome(stored)}."
    if replayed["exact"]:
        yield f"The replay at revision {stored['revision']} is exact."
    else:
        yield f"The replay at revision {stored['revision']} may not be exact. It gives: {_outcome(replayed)}."
        yield from (f"  {caveat}" for caveat in replayed["caveats"])
    if replayed["outcome"] != "scheduled":
        yield from ("", *cause_lines(replayed))
    if replayed["preemption"]:
        yield from preemption_lines(replayed["preemption"])
    yield from ("", *node_lines(replayed["nodes"], replayed["node"], all_nodes))


def _outcome(decision: Json) -> str:
    return str(decision["outcome"]) + (f" on {decision['node']}" if decision["node"] else "")
