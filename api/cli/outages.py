"""`stowage outages`."""

from collections.abc import Iterator
from functools import partial

import click

from api.cli.progress import Activity
from api.cli.questions import answered, conclude
from api.cli.render import Json, brief
from api.cli.sources import Source, output_option, scenario_in, scenario_option, source_options
from api.cli.text import columns, counted
from scheduler_core.planning.outages.question import OutagesRequest
from scheduler_core.planning.question import some

_DETAILED = 3
_PODS_SHOWN = 5
_HEADER = ("NODES", "DISPLACED", "STRANDED", "BUDGETS BROKEN", "WORKLOADS DOWN", "INTERRUPTED", "PREEMPTED")


@click.command()
@source_options
@scenario_option
@click.option(
    "--by", default="node", show_default=True, help="node, rack, zone, region, switch, link, or a node label."
)
@click.option("--only", metavar="NAME", multiple=True, help="Fail just this one. Repeatable.")
@click.option("--top", type=click.IntRange(0), default=20, show_default=True, help="Rows shown; 0 for all.")
@output_option
def outages(
    source: Source, scenario_file: str | None, by: str, only: tuple[str, ...], top: int, output: str
) -> None:
    """Fail every node, rack, zone, switch or link in turn, and rank the damage.

    Exits 0 when the cluster recovers from each, 1 when one strands a pod, breaks a budget or a network rule
    or leaves a workload without a replica, and 2 on bad input.
    """
    with Activity() as activity:
        request = OutagesRequest(by, only, scenario_in(scenario_file))
        result = answered(source, "outages", request, activity)
    conclude(result, output, partial(sweep_lines, top=top))


def sweep_lines(sweep: Json, top: int) -> Iterator[str]:
    every = sweep["outages"]
    shown = every[: top or None]
    networked = any(each["rules_broken"] for each in every)
    rows = [(*_row(each), *([each["rules_broken"]] * networked)) for each in shown]
    yield from columns((sweep["by"].upper(), *_HEADER, *(["RULES BROKEN"] * networked)), rows)
    if len(shown) < len(every):
        yield f"and {len(every) - len(shown):,} more, none of them worse (--top 0 lists them)"
    for outage in shown[:_DETAILED]:
        if lines := list(_detail_lines(outage)):
            yield from ("", f"{outage['name']}:", *(f"  {line}" for line in lines))
    yield from (
        "",
        f"{counted(len(every), 'outage')} tried; the cluster recovers from {len(every) - sweep['harmful']:,}",
    )


def _row(outage: Json) -> tuple[object, ...]:
    lists = (outage[each] for each in ("budgets_broken", "workloads_down", "workloads_interrupted"))
    sizes = (
        len(outage["nodes"]),
        outage["displaced"],
        outage["stranded"],
        *map(len, lists),
        outage["preempted"],
    )
    return outage["name"], *(f"{each:,}" for each in sizes)


def _detail_lines(outage: Json) -> Iterator[str]:
    if outage["workloads_down"]:
        yield f"left with no replica: {some(outage['workloads_down'])}"
    if outage["workloads_interrupted"]:
        yield f"without a replica until rescheduled: {some(outage['workloads_interrupted'])}"
    for each in outage["budgets_broken"][:_PODS_SHOWN]:
        yield f"budget {each['budget']}: {each['healthy']} healthy, {each['required']} required"
    for each in outage["stranded_pods"][:_PODS_SHOWN]:
        yield f"{each['pod']}: {brief(each['reason'])}"
    if outage["stranded"] > _PODS_SHOWN:
        yield f"and {counted(outage['stranded'] - _PODS_SHOWN, 'more stranded pod')}"
    yield from outage["broken_rules"][:_PODS_SHOWN]
