"""`stowage rebalance`."""

from collections.abc import Iterator
from pathlib import Path

import click

from api.cli import remote
from api.cli.files import dump_of, write_file
from api.cli.listing import NAMESPACE_OPTION, Listing, names_cell
from api.cli.progress import Activity
from api.cli.question_command import Options, QuestionCommand
from api.cli.sources import ClusterSource
from api.cli.text import columns, counted, left_out
from scheduler_core.inspection.spread import plain_skew
from scheduler_core.objects.cluster_version import PINNED, KubernetesVersion
from scheduler_core.objects.custom import UnlistedKind
from scheduler_core.objects.device_claims import CLAIMS_UNCHECKED
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import Ref
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Json, some
from scheduler_core.planning.rebalance.applying import plan_changes
from scheduler_core.planning.rebalance.plan import NodeLoadChange, RebalanceResult
from scheduler_core.planning.rebalance.question import QUESTION, RebalanceRequest

_ROWS_SHOWN = 20
_ONLY_FOR_ASKING = (Ref(KubernetesVersion.kind_id, PINNED), Ref(UnlistedKind.kind_id, CLAIMS_UNCHECKED))


def table(plan: RebalanceResult, listing: Listing) -> Iterator[str]:
    if moves := [each for each in plan.moves if listing.has(each.pod)]:
        rows = ((each.pod, each.source, each.target, each.strategy, each.reason) for each in moves)
        # To empty nodes, every move has the same reason.
        header = ("POD", "FROM", "TO", *(() if plan.goal == "empty" else ("STRATEGY", "BECAUSE")))
        yield from (*columns(header, (row[: len(header)] for row in rows)), "")
        yield from (*_load_lines([each for each in plan.nodes if each.before != each.after]), "")
    if skews := [
        each for each in plan.skews if each.before != each.after and listing.has(f"{each.namespace}/")
    ]:
        for each in skews:
            before, after = plain_skew(each.before.values()), plain_skew(each.after.values())
            yield f"The skew of {each.selector} over {each.topology_key} goes from {before} to {after}."
        yield ""
    if any(listing.has(each.pod) for each in plan.unresolved):
        yield from (*_unresolved_lines(plan, listing), "")
    if budgets := sorted({each.budget for each in plan.moves if each.budget}):
        yield f"Wait for each replacement to be ready before the next eviction under {some(budgets)}."
    yield _conclusion(plan)


def _load_lines(loads: list[NodeLoadChange]) -> Iterator[str]:
    def change(load: NodeLoadChange, name: str) -> str:
        if name == "pods":
            return f"{load.before[name]} -> {load.after[name]}"
        whole = max(load.allocatable[name], 1)
        return f"{load.before[name] / whole:.0%} -> {load.after[name] / whole:.0%}"

    names = list(loads[0].allocatable) if loads else []
    rows = ((each.node, *(change(each, name) for name in names)) for each in loads[:_ROWS_SHOWN])
    yield from columns(("NODE", *map(str.upper, names)), rows)
    yield from left_out(len(loads) - _ROWS_SHOWN, "node")


def _unresolved_lines(plan: RebalanceResult, listing: Listing) -> Iterator[str]:
    listed = (each for each in plan.unresolved if listing.has(each.pod))
    groups = grouped(((each.strategy, each.obstacle), each) for each in listed)
    rows = [
        (names_cell(each.pod for each in group), names_cell(each.node for each in group), *why)
        for why, group in groups.items()
    ]
    yield from columns(("CANNOT FIX", "NODE", "STRATEGY", "OBSTACLE"), rows[:_ROWS_SHOWN])
    yield from left_out(len(rows) - _ROWS_SHOWN, "row")


def _conclusion(plan: RebalanceResult) -> str:
    moves = counted(len(plan.moves), "move")
    if plan.verdict == "unknown":
        return f"{moves}; whether the plan reaches its goal is not known."
    if plan.goal == "empty" and not plan.emptied:
        return "No node can be emptied."
    if plan.goal == "empty":
        nodes = counted(len(plan.emptied), "node")
        return f"{nodes} can be emptied with {moves}. Cordon first: {', '.join(plan.emptied)}"
    if plan.fitted:
        when = f"after {moves}" if plan.moves else "as it is"
        return f"{plan.fitted.pod} fits on {plan.fitted.node} {when}."
    if plan.ok and plan.moves:
        return f"{moves}, after which the policy is met."
    if plan.ok:
        return "Nothing to move: the policy is met."
    return f"{moves}; no further move helps." if plan.moves else "No move helps."


class RebalanceCommand(QuestionCommand[RebalanceRequest, RebalanceResult]):
    """It can also write the cluster after the plan, or carry the plan out."""

    extra_options = [
        click.Option(["--write"], metavar="FILE", help="Write the cluster as the plan leaves it."),
        click.Option(["--apply"], is_flag=True, help="Carry the plan out in the server's sandbox."),
    ]

    def read_request(self, source: ClusterSource, options: Options) -> RebalanceRequest:
        target = options["write"]
        if target if source.server else options["apply"]:
            raise click.UsageError("--write goes with --cluster, and --apply with --server.")
        if sum(map(bool, (options["empty"] or options["node"], options["fit"], options["fit_pod"]))) > 1:
            raise click.UsageError("Give only one of --empty (or --node), --fit and --fit-pod.")
        # What is written has only the fields that scheduling reads, so it must not replace an input.
        if target and any(
            Path(target).resolve().is_relative_to(Path(each).resolve()) for each in source.files
        ):
            raise InputError(Problem("is one of the cluster's own files; choose another", target))
        return super().read_request(source, options)

    def ask_here(
        self, context: QuestionContext, request: RebalanceRequest, options: Options
    ) -> RebalanceResult:
        plan = super().ask_here(context, request, options)
        if options["write"]:
            catalog = context.state.catalog.fork()
            catalog.apply(plan_changes(catalog, plan, context.scheduler, now=context.now).changes)
            write_file(
                options["write"], dump_of(each for each in catalog if each.ref not in _ONLY_FOR_ASKING)
            )
        return plan

    def ask_server(
        self, server: str, request: RebalanceRequest, options: Options, activity: Activity
    ) -> Json:
        plan = super().ask_server(server, request, options, activity)
        if options["apply"]:
            applied = remote.call(server, f"analyses/{plan['analysis']}/apply/", {}, {})
            click.echo(f"Applied: {applied['cluster']} is at revision {applied['revision']}.", err=True)
        return plan


command = RebalanceCommand(
    QUESTION,
    table,
    [NAMESPACE_OPTION],
    ["stowage rebalance -c cluster.json", "stowage rebalance -c cluster.json --empty"],
)
