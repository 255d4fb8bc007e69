"""`stowage compare`."""

from collections.abc import Iterator
from typing import Any

import click

from api.cli.progress import Activity
from api.cli.questions import answered, conclude, manifests_of, percent, read_given
from api.cli.render import Json
from api.cli.sources import (
    Source,
    document_in,
    output_option,
    scenario_in,
    scenario_option,
    source_options,
)
from api.cli.text import columns, counted
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.planning.compare import question as comparison
from scheduler_core.planning.question import convert, within

_DIFFERENCES_SHOWN = 10
_COUNTS = {
    "placed": "pods placed",
    "unplaced": "pods not placed",
    "preemptions": "preemptions",
    "victims": "pods evicted",
    "elsewhere": "on another node",
    "nodes_used": "nodes used",
    "zone_skew": "worst zone skew",
    "most_on_a_node": "most replicas on a node",
}


@click.command()
@source_options
@scenario_option
@click.option(
    "--with", "other_files", metavar="FILE", multiple=True, help="A configuration to compare. Repeatable."
)
@click.option(
    "--profile", "profiles", metavar="NAME", multiple=True, help="A profile to use for all pods. Repeatable."
)
@click.option("--from-scratch", is_flag=True, help="Place all of the cluster's pods again.")
@output_option
@click.argument("manifests", metavar="[MANIFEST]...", nargs=-1)
def compare(
    source: Source,
    manifests: tuple[str, ...],
    scenario_file: str | None,
    other_files: tuple[str, ...],
    profiles: tuple[str, ...],
    from_scratch: bool,
    output: str,
) -> None:
    """Place the same pods under --config, or the cluster's own, and under each --with or --profile.

    Exits 0 when none places fewer pods than the first, 1 when one does, and 2 on bad input.
    """
    if not (other_files or profiles):
        raise click.UsageError("Give --with FILE or --profile NAME to compare with.")
    contenders = [] if len(profiles) > 1 else [comparison.ComparedConfig(source.config_file or "current")]
    contenders += [comparison.ComparedConfig(name, profile=name) for name in profiles]
    contenders += [comparison.ComparedConfig(file, _config_in(file, source)) for file in other_files]

    with Activity() as activity:
        bundle = read_given(manifests, activity)
        fields = {
            "configs": contenders,
            "manifests": manifests_of(bundle),
            "fromScratch": from_scratch,
            "scenario": scenario_in(scenario_file),
        }
        request = convert(fields, comparison.CompareRequest)
        result = answered(source, "compare", request, activity)
    conclude(result, output, comparison_lines)


def _config_in(file: str, source: Source) -> dict[str, Any]:
    """Checked here, where a problem can name the file."""
    config = document_in(file)
    if not isinstance(config, dict):
        raise InputError(Problem("expected a KubeSchedulerConfiguration", file))
    if not source.server:  # It may have plugins that this machine lacks.
        with within("", file):
            source.configured(config).close()
    return config


def comparison_lines(result: Json) -> Iterator[str]:
    configs = result["configs"]
    names = [each["name"] for each in configs]
    rows = [(title, *(f"{each[field]:,}" for each in configs)) for field, title in _COUNTS.items()]
    by_resource = [{each["resource"]: each for each in config["resources"]} for config in configs]
    for resource in by_resource[0]:
        for field in ("utilization", "imbalance", "fragmentation"):
            shares = (percent(each[resource][field]) if resource in each else "-" for each in by_resource)
            rows.append((f"{resource} {field}", *shares))
    yield from columns((counted(result["pods"], "POD").upper(), *names), rows)
    if differences := result["differences"][:_DIFFERENCES_SHOWN]:
        yield ""
        yield from columns(("POD", *names), ((each["pod"], *each["outcomes"]) for each in differences))
    if len(result["differences"]) > _DIFFERENCES_SHOWN:
        yield "and more (-o json lists them)"
