"""What the commands for capacity, outages, rebalancing and comparisons share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import click
import msgspec

from api.cli.progress import Activity
from api.cli.render import Json
from api.cli.sources import LoadedCluster, Source
from api.cli.text import show, warn
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.question import Manifest, Request, Result, distinct, skipped_note


def read_given(manifests: Sequence[str], activity: Activity) -> Bundle:
    activity.begin("Reading the manifests")
    bundle = read_paths(manifests) if manifests else Bundle()
    if manifests and not bundle.objects:
        raise click.UsageError("The manifests hold nothing that scheduling reads.")
    return bundle


def manifests_of(bundle: Bundle) -> tuple[Manifest, ...]:
    """As read, which leaves their secrets out."""
    return tuple(map(to_manifest, bundle.objects))


def answered(
    source: Source,
    question: str,
    request: Request,
    bundle: Bundle,
    activity: Activity,
    here: Callable[[LoadedCluster], Result],
) -> Json:
    """From the server, or else by `here`. A configuration among the manifests stands in for the cluster's."""
    warnings = [*bundle.warnings, *skipped_note(bundle)]
    if source.server:
        from api.cli.remote_analysis import analyse

        config = source.config() if source.config_file else bundle.config
        body = msgspec.to_builtins(request) | {"config": config}
        document = analyse(source.server, question, body, source.revision, activity)
    else:
        cluster = source.load(activity)
        cluster.config = bundle.config or cluster.config
        document, warnings = msgspec.to_builtins(here(cluster)), [*cluster.warnings, *warnings]
    return {**document, "warnings": distinct(warnings, document["warnings"])}


def engine_call(
    source: Source, ask: Callable[..., Result], request: Request, activity: Activity, doing: str
) -> Callable[[LoadedCluster], Result]:
    def here(cluster: LoadedCluster) -> Result:
        activity.begin(doing)
        with source.scheduler(cluster.config) as scheduler:
            return ask(cluster.state, scheduler, request, now=source.now, progress=activity.advance)

    return here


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
