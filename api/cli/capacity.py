"""`stowage capacity`."""

import re
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from api.cli.progress import Activity
from api.cli.questions import answered, conclude, manifests_of, percent, read_given
from api.cli.render import Json, brief
from api.cli.sources import Source, document_in, output_option, scenario_in, scenario_option, source_options
from api.cli.text import columns, counted
from scheduler_core.objects.quantity import readable
from scheduler_core.planning.capacity.question import DEFAULT_LIMIT, CapacityRequest
from scheduler_core.planning.node_plan.question import NodePlanRequest
from scheduler_core.planning.question import QuestionRequest, convert

_KINDS = {
    **dict.fromkeys(("deployment", "deploy"), "Deployment"),
    **dict.fromkeys(("statefulset", "sts"), "StatefulSet"),
    **dict.fromkeys(("replicaset", "rs"), "ReplicaSet"),
    **dict.fromkeys(("replicationcontroller", "rc"), "ReplicationController"),
    **{kind.lower(): kind for kind in ("Job", "CronJob", "Pod")},
}
_MEMBER = re.compile(r"(\w+)/(?:([^/=]+)/)?([^/=]+)(?:=(\d{1,9}))?", re.ASCII)
_PODS_SHOWN = 10


@click.command()
@source_options
@scenario_option
@click.option(
    "--workload",
    "-w",
    "workloads",
    metavar="KIND/[NAMESPACE/]NAME[=N]",
    multiple=True,
    help="One that the cluster has, with its part in a mix. Repeatable.",
)
@click.option("--at-least", type=click.IntRange(0), help="Exit 1 if fewer fit.  [default: 1]")
@click.option(
    "--limit", type=click.IntRange(1), help=f"The most pods to place one by one.  [default: {DEFAULT_LIMIT}]"
)
@click.option("--add-nodes", is_flag=True, help="Find the fewest nodes to add so that everything fits.")
@click.option(
    "--like", "likes", metavar="NODE[=PRICE]", multiple=True, help="Add only nodes like this one. Repeatable."
)
@click.option(
    "--node-types", "other_files", metavar="FILE", multiple=True, help="Add only these types of node."
)
@output_option
@click.argument("manifests", metavar="[MANIFEST]...", nargs=-1)
def capacity(
    source: Source,
    manifests: tuple[str, ...],
    scenario_file: str | None,
    workloads: tuple[str, ...],
    at_least: int | None,
    limit: int | None,
    add_nodes: bool,
    likes: tuple[str, ...],
    other_files: tuple[str, ...],
    output: str,
) -> None:
    """Count how many more replicas fit or, with --add-nodes, find the nodes to add.

    Several workloads are a mix, in the ratio of their replicas. Nothing is evicted to make room.

    Exits 0 when enough replicas fit or the nodes found hold every pod, 1 when not, and 2 on bad input.
    """
    planning = add_nodes or bool(likes or other_files)
    if planning and (workloads or at_least is not None or limit):
        raise click.UsageError(
            "--workload, --at-least and --limit count replicas; they do not go with new nodes."
        )
    if not (planning or manifests or workloads):
        raise click.UsageError("Give a MANIFEST or a --workload to count, or --add-nodes.")
    types = [*map(_like, likes), *(each for file in other_files for each in _types_in(file))]
    members = [_member(each) for each in workloads]
    request: QuestionRequest
    with Activity() as activity:
        bundle = read_given(manifests, activity)
        common = {"manifests": manifests_of(bundle), "scenario": scenario_in(scenario_file)}
        if planning:
            request = convert(common | {"nodeTypes": types}, NodePlanRequest)
        else:
            request = convert(
                common | {"workloads": members, "atLeast": at_least, "limit": limit}, CapacityRequest
            )
        result = answered(source, "node-plan" if planning else "capacity", request, activity)
    conclude(result, output, plan_lines if planning else headroom_lines)


def _member(text: str) -> dict[str, Any]:
    match = _MEMBER.fullmatch(text)
    kind = match and _KINDS.get(match[1].lower(), _KINDS.get(match[1].lower().removesuffix("s")))
    if not (match and kind):
        raise click.BadParameter(f"{text!r} is not like deployment/shop/web", param_hint="--workload")
    return {"kind": kind, "namespace": match[2], "name": match[3], "replicas": match[4]}


def _like(text: str) -> dict[str, Any]:
    node, priced, price = text.partition("=")
    return {"like": node, "price": price if priced else None}


def _types_in(file: str) -> list[object]:
    document = document_in(file)
    listed = document.get("nodeTypes", [document]) if isinstance(document, dict) else document
    types = convert({"nodeTypes": listed}, NodePlanRequest, file).node_types
    if not types:
        raise click.BadParameter(f"{file!r} lists no type of node", param_hint="--node-types")
    return list(msgspec.to_builtins(types))


def headroom_lines(result: Json) -> Iterator[str]:
    shares, count = result["workloads"], result["count"]
    what = "more replica" if len(shares) == 1 else "more set"
    of = shares[0]["workload"] if len(shares) == 1 else "this mix"
    verb = "fits" if count == 1 else "fit"
    where = f", on {counted(len(result['nodes']), 'node')}" if count else ""
    yield f"{'' if result['exact'] else 'At least '}{counted(count, what)} of {of} {verb}{where}."
    if len(shares) > 1:
        rows = ((each["workload"], each["per_set"], f"{each['replicas']:,}") for each in shares)
        yield from ("", *columns(("WORKLOAD", "IN A SET", "MORE REPLICAS"), rows))
    if limit := result["bottleneck"]:
        yield from (
            "",
            f"What stops {'the next' if len(shares) == 1 else limit['workload']}: {limit['summary']}",
        )
        if causes := [
            (f"{each['nodes']:,}", each["plugin"] or "-", each["message"]) for each in limit["causes"]
        ]:
            yield from columns(("NODES", "PLUGIN", "REASON"), causes, "  ")
    yield from (
        "",
        *columns(("RESOURCE", "ALLOCATABLE", "REQUESTED", "ADDED", "THEN"), map(_usage, result["resources"])),
    )


def _usage(usage: Json) -> tuple[str, ...]:
    resource, allocatable, requested, added = (
        usage["resource"],
        usage["allocatable"],
        usage["requested"],
        usage["added"],
    )
    amounts = (readable(resource, each) for each in (allocatable, requested, added))
    return resource, *amounts, percent((requested + added) / allocatable) if allocatable else "-"


def plan_lines(plan: Json) -> Iterator[str]:
    if not plan["unplaced_before"]:
        yield f"No node is needed for {counted(plan['pods'], 'pod')}."
        return
    yield f"Without new nodes, {plan['unplaced_before']:,} of {counted(plan['pods'], 'pod')} would not fit."
    if plan["add"]:
        priced = plan["price"] is not None
        header = ("ADD", "TYPE", "ZONE", "ALLOCATABLE", "DAEMON PODS TAKE", *(["PRICE EACH"] * priced))
        yield from ("", *columns(header, (_addition(each)[: len(header)] for each in plan["add"])), "")
        best = "cheapest" if priced else "fewest"
        cost = f" for {plan['price']:,.10g}" if priced else ""
        certainty = f"the {best} that will do" if plan["minimal"] else f"the {best} found"
        simulations = counted(plan["simulations"], "simulation")
        yield f"{counted(plan['nodes'], 'node')}{cost}: {certainty}, by {simulations}."
    if unplaced := plan["unplaced"]:
        yield from ("", f"No such node helps {counted(len(unplaced), 'pod')}:")
        yield from (f"  {each['pod']}: {brief(each['message'])}" for each in unplaced[:_PODS_SHOWN])


def _addition(addition: Json) -> tuple[str, ...]:
    kind = f"like {addition['like']}" if addition["like"] else addition["name"]
    amounts = map(_amounts, (addition["allocatable"], addition["daemons"]))
    return str(addition["count"]), kind, addition["zone"] or "-", *amounts, f"{addition['price'] or 0:,.10g}"


def _amounts(amounts: Json) -> str:
    shown = {name: amount for name, amount in amounts.items() if amount and name != "pods"}
    return ", ".join(f"{readable(name, amount)} {name}" for name, amount in shown.items()) or "-"
