"""`stowage describe node`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from api.cli.describe.common import field_lines, pairs, run_describe
from api.cli.describe.devices import device_lines
from api.cli.listing import ALL_PODS_OPTION, Listing, name_of
from api.cli.sources import SOURCE_OPTIONS
from api.cli.text import columns, counted, examples, output_option, percent, section
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import readable
from scheduler_core.planning.context import QuestionContext, existing
from scheduler_core.planning.descriptions import NodeDescription, NodeRoom, PodSummary, describe_node


@click.command(
    params=[*SOURCE_OPTIONS, ALL_PODS_OPTION, output_option()],
    epilog=examples("stowage describe node -c cluster.json node-1"),
)
@click.option("--namespace", "-n", metavar="NAME", help="List only this namespace's pods.")
@click.argument("name")
def node(name: str, **options: Any) -> None:
    """Show a node's room, taints, conditions, devices and pods."""

    def here(context: QuestionContext) -> NodeDescription:
        return describe_node(context, existing(context.state, Node, name, ""))

    lines = partial(_lines, listing=Listing.from_options(options))
    run_describe(NodeDescription, options, f"nodes/{name}", here, lines)


def _lines(found: NodeDescription, listing: Listing) -> Iterator[str]:
    state = ("ready" if found.ready else "not ready") + (" and cordoned" if found.cordoned else "")
    yield f"{found.node} is {state}. It has {counted(sum(bool(each.node) for each in found.pods), 'pod')}."
    yield ""
    yield from columns(("RESOURCE", "ALLOCATABLE", "REQUESTED", "SHARE", "FREE"), map(_room_row, found.room))
    yield ""
    conditions = (f"{each.type}={each.status} {each.reason}".rstrip() for each in found.conditions)
    yield from field_lines(
        {"Taints": found.taints or ["<none>"], "Conditions": conditions, "Labels": pairs(found.labels)}
    )
    yield from section("Devices", device_lines([each for each in found.devices if each.node]))
    yield from section(
        "Devices on the network", device_lines([each for each in found.devices if not each.node])
    )
    title = f"Pods in namespace {listing.namespace}" if listing.namespace else "Pods"
    yield from section(title, _pod_lines(found.pods, listing))


def _room_row(room: NodeRoom) -> tuple[str, ...]:
    whole, taken, free = (readable(room.resource, n) for n in (room.allocatable, room.requested, room.free))
    return (
        room.resource,
        whole,
        taken,
        percent(room.requested / room.allocatable) if room.allocatable else "-",
        free,
    )


def _pod_lines(pods: list[PodSummary], listing: Listing) -> Iterator[str]:
    """The requests are those of each pod in the row."""
    names = list(dict.fromkeys(["cpu", "memory", *(name for each in pods for name in each.requests)]))

    def cells(pod: PodSummary) -> tuple[str, ...]:
        amounts = (readable(name, pod.requests[name]) if pod.requests.get(name) else "-" for name in names)
        state = pod.state if pod.node else "nominated"
        return state, *amounts, str(pod.priority), pod.workload.partition(" ")[0] or "-"

    rows = [(name_of(group), *cells(group[0])) for group in listing.alike(pods, cells)]
    header = ("POD", "STATE", *map(str.upper, names), "PRIORITY", "OWNER")
    yield from columns(header, rows) if rows else ["<none>"]
