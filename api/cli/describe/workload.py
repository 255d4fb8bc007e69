"""`stowage describe deployment`, and the same for every other kind of workload."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from api.cli.describe.common import (
    DEFAULT_NAMESPACE_OPTION,
    amount_pairs,
    field_lines,
    namespaced,
    pairs,
    run_describe,
)
from api.cli.listing import ALL_PODS_OPTION, Listing, name_of, names_cell
from api.cli.renderers.what_if.table import details_of, placed_fate, pod_table
from api.cli.sources import SOURCE_OPTIONS
from api.cli.text import columns, counted, examples, output_option, section
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.descriptions import SpreadSummary, WorkloadDescription, describe_workload

_NODES_WIDTH = 90


def workload_command(kind: str) -> click.Command:
    """The kind is looked up in the cluster, so it may be any of its names."""

    @click.command(
        kind.lower(),
        params=[*SOURCE_OPTIONS, DEFAULT_NAMESPACE_OPTION, ALL_PODS_OPTION, output_option()],
        help=f"Show where a {kind}'s pods are, and why any are pending.",
        epilog=examples(f"stowage describe {kind.lower()} -c cluster.json shop/web"),
    )
    @click.option("--fixes", is_flag=True, help="Find the smallest changes that let its pending pods fit.")
    @click.argument("name")
    def command(name: str, fixes: bool, **options: Any) -> None:
        key = namespaced(name, options)

        def here(context: QuestionContext) -> WorkloadDescription:
            return describe_workload(context, WorkloadIndex(context.state.catalog).named(kind, key), fixes)

        lines = partial(_lines, listing=Listing(all_pods=options["all_pods"]))
        run_describe(WorkloadDescription, options, f"objects/{kind}/{key}", here, lines, fixes=fixes)

    return command


def _spread_lines(spread: SpreadSummary) -> list[str]:
    rule = f"{spread.topology_key}, {spread.when_unsatisfiable}"
    if spread.problem:
        return [f"{rule}:", f"  {spread.problem}"]
    domains = counted(spread.domains, "domain")
    return [f"{rule}: skew {spread.skew:,} of at most {spread.max_skew:,}, over {domains}"]


def _lines(found: WorkloadDescription, listing: Listing) -> Iterator[str]:
    wanted = "" if found.replicas is None else f" wants {counted(found.replicas, 'replica')}, and"
    states = ", ".join(f"{count:,} {state}" for state, count in sorted(found.states.items()))
    has = f"{counted(len(found.pods), 'pod')}: {states}" if states else "no pods"
    yield f"{found.workload}{wanted} has {has}."
    if found.obstacle:
        yield f"Its controller waits: {found.obstacle}."
    budgets = (
        f"{each.budget} allows {counted(each.allowed, 'eviction')}: "
        f"{each.healthy:,} healthy, {each.required:,} required"
        for each in found.budgets
    )
    yield ""
    yield from field_lines(
        {
            "Requests": [", ".join(amount_pairs(found.requests)) or "<none>"],
            "Zones": [", ".join(pairs(found.zones))],
            "Spread": (line for each in found.spread for line in _spread_lines(each)),
            "Budgets": budgets,
        }
    )
    placed = listing.alike((each for each in found.pods if each.state != "pending"), lambda each: each.state)
    rows = [
        (name_of(group), group[0].state, names_cell((each.node for each in group), _NODES_WIDTH))
        for group in placed
    ]
    yield from section("Pods", columns(("POD", "STATE", "NODE"), rows) if rows else ())
    if pending := listing.alike(map(placed_fate, found.placements), lambda each: (each.outcome, each.detail)):
        yield from section("Pending pods, if they were scheduled now", columns(*pod_table(pending)))
        for pod, lines in details_of(pending):
            yield from section(pod, lines)
