"""What the commands for capacity, outages, rebalancing and comparisons share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import click
import msgspec

from api.cli.progress import Activity
from api.cli.render import Json
from api.cli.sources import Source
from api.cli.text import show, warn
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.planning import registry
from scheduler_core.planning.question import Manifests, QuestionRequest, to_json


def read_given(manifests: Sequence[str], activity: Activity) -> Bundle:
    activity.begin("Reading the manifests")
    bundle = read_paths(manifests) if manifests else Bundle()
    if manifests and not bundle.objects:
        raise click.UsageError("The manifests hold nothing that scheduling reads.")
    return bundle


def manifests_of(bundle: Bundle) -> Manifests | None:
    return Manifests(bundle) if bundle.objects else None


def answered(source: Source, name: str, request: QuestionRequest, activity: Activity) -> Json:
    """From the server, or else from the files."""
    if source.server:
        from api.cli.remote_analysis import analyse

        body = to_json(request.normalized()) | ({"config": source.config()} if source.config_file else {})
        return analyse(source.server, name, body, source.revision, activity)
    question, cluster = registry.get(name), source.load(activity)
    activity.begin(question.activity)
    with source.context_for(cluster, request, progress=activity.advance) as context:
        document: Json = to_json(question.ask(context, request))
    return document


def conclude(document: Json, output: str, lines: Callable[[Json], Iterable[str]]) -> NoReturn:
    """Tables are drawn from the JSON form, so they can show nothing that it lacks."""
    if output == "json":
        sys.stdout.buffer.write(msgspec.json.encode(document) + b"\n")
        sys.stdout.flush()
    else:
        show(lines(document))
        warn(document["warnings"])
    sys.exit(0 if document["ok"] else 1)


def percent(share: float) -> str:
    return f"{share:.0%}"
