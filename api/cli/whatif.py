"""`stowage whatif`."""

import sys
from collections.abc import Iterable

import click
import msgspec

from api.cli.progress import Activity
from api.cli.render import Json, answer_lines
from api.cli.reports import junit, markdown
from api.cli.sources import Source, all_nodes_option, scenario_in, scenario_option, source_options
from api.cli.text import show, warn
from scheduler_core.manifests import Bundle, read_paths
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.question import Manifests, distinct, skipped_note, to_json
from scheduler_core.planning.scenarios import Scenario
from scheduler_core.planning.what_if.question import QUESTION, WhatIfRequest
from scheduler_core.planning.what_if.result import WhatIfResult


@click.command()
@source_options
@scenario_option
@click.option("--namespace", "-n", default="default", help="For the manifests that name none.")
@click.option("--each", is_flag=True, help="Try every pod alone against the unchanged cluster.")
@click.option("--explain", is_flag=True, help="Give every node's scores or reasons.")
@click.option("--fixes", is_flag=True, help="Find the smallest changes that make each misfit fit.")
@all_nodes_option
@click.option(
    "--output",
    "-o",
    type=click.Choice(["table", "json", "markdown", "junit"]),
    default="table",
    show_default=True,
    help="The format.",
)
@click.argument("manifests", metavar="[MANIFEST]...", nargs=-1)
def whatif(
    source: Source,
    manifests: tuple[str, ...],
    scenario_file: str | None,
    namespace: str,
    all_nodes: bool,
    output: str,
    **flags: bool,
) -> None:
    """Show where the manifests' pods would go, or without manifests the cluster's pending pods.

    A workload that the cluster has is an update, and is rolled out by its strategy.

    Exits 0 when every pod is scheduled; 1 when one is not, needs preemption, is lost or may not be evicted,
    or a rollout would hang; and 2 on bad input.
    """
    answer: WhatIfResult | Json
    with Activity() as activity:
        activity.begin("Reading the manifests")
        bundle = read_paths(manifests, namespace=namespace) if manifests else None
        scenario = scenario_in(scenario_file)
        if source.server:
            activity.begin("Asking the server")
            answer = _ask_server(source, source.server, bundle, scenario, flags)
        else:
            answer = _ask_here(source, bundle, scenario, flags, activity)
    head = (
        to_json(msgspec.structs.replace(answer, placements=[]))
        if isinstance(answer, WhatIfResult)
        else answer
    )
    if output == "json":
        _write(
            answer.json_chunks() if isinstance(answer, WhatIfResult) else (msgspec.json.encode(answer), b"\n")
        )
    elif output == "table":
        show(answer_lines(head, _placements(answer), all_nodes))
        warn(head["warnings"])
    else:
        _write([(markdown if output == "markdown" else junit)(head, _placements(answer)).encode()])
    sys.exit(0 if head["ok"] else 1)


def _placements(answer: WhatIfResult | Json) -> Iterable[Json]:
    return map(to_json, answer.placements) if isinstance(answer, WhatIfResult) else answer["placements"]


def _write(chunks: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(chunks)
    sys.stdout.flush()


def _ask_here(
    source: Source,
    bundle: Bundle | None,
    scenario: Scenario | None,
    flags: dict[str, bool],
    activity: Activity,
) -> WhatIfResult:
    cluster = source.load(activity)
    activity.begin("Placing pods")
    request = WhatIfRequest(Manifests(bundle) if bundle else None, scenario, **flags)  # type: ignore[arg-type]
    with source.context_for(cluster, request, progress=activity.advance) as context:
        return QUESTION.ask(context, request)


def _ask_server(
    source: Source, server: str, bundle: Bundle | None, scenario: Scenario | None, flags: dict[str, bool]
) -> Json:
    from api.cli.remote import call

    if bundle is None and scenario is None:
        raise InputError(
            Problem(
                "give a manifest or a scenario; `stowage describe pod` explains a pod that the server has"
            )
        )
    question: dict[str, object] = {"scenario": to_json(scenario)} if scenario else {}
    if bundle:
        # Sending the objects as read keeps the manifests' secrets on this machine.
        question["manifests"] = [to_manifest(obj) for obj in bundle.objects]
    if (config := source.config() if source.config_file else bundle and bundle.config) is not None:
        question["config"] = config
    answer: dict[str, list[str]] = call(server, "what-if/", {**flags, "revision": source.revision}, question)
    if bundle:
        answer["warnings"] = distinct(bundle.warnings, skipped_note(bundle), answer["warnings"])
    return answer
