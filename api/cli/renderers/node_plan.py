"""`stowage node-plan`."""

from collections.abc import Iterator

from api.cli.listing import NAMESPACE_OPTION, Listing
from api.cli.question_command import QuestionCommand
from api.cli.text import columns, counted, left_out
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.objects.quantity import readable
from scheduler_core.objects.requests import Amounts
from scheduler_core.planning.node_plan.question import QUESTION, NodeAddition, NodePlanResult

_PODS_SHOWN = 10


def table(plan: NodePlanResult, listing: Listing) -> Iterator[str]:
    if not plan.unplaced_before:
        known = " that Stowage can model" if plan.unknowns else ""
        failure = (
            " The change fails for a reason that more nodes would not fix." if plan.verdict == "no" else ""
        )
        yield f"No node is needed for {counted(plan.pods, 'pod')}{known}.{failure}"
        return
    yield f"Without new nodes, {plan.unplaced_before:,} of {counted(plan.pods, 'pod')} would not fit."
    if plan.add:
        priced = plan.price is not None
        header = ("ADD", "TYPE", "ZONE", "ALLOCATABLE", "DAEMON PODS TAKE", *(["PRICE EACH"] * priced))
        yield from ("", *columns(header, (_row(each)[: len(header)] for each in plan.add)), "")
        best = "cheapest" if priced else "fewest"
        cost = f" for {plan.price:,.10g}" if priced else ""
        certainty = f"the {best} that will do" if plan.minimal else f"the {best} found"
        simulations = counted(plan.simulations, "simulation")
        yield f"{counted(plan.nodes, 'node')}{cost}: {certainty}, by {simulations}."
    if plan.unplaced:
        yield from ("", f"New nodes would not help {counted(len(plan.unplaced), 'pod')}:")
        rows = listing.pod_rows(
            (each.pod, each.cause or without_preemption(each.message)) for each in plan.unplaced
        )
        yield from (f"  {pods}: {message}" for pods, message in rows[:_PODS_SHOWN])
        yield from left_out(len(rows) - _PODS_SHOWN, "row")


def _row(addition: NodeAddition) -> tuple[str, ...]:
    kind = f"like {addition.like}" if addition.like else addition.name
    devices = {f"{driver} devices": count for driver, count in addition.devices.items()}
    amounts = map(_amounts, (addition.allocatable | devices, addition.daemons))
    return str(addition.count), kind, addition.zone or "-", *amounts, f"{addition.price or 0:,.10g}"


def _amounts(amounts: Amounts) -> str:
    shown = {name: amount for name, amount in amounts.items() if amount and name != "pods"}
    return ", ".join(f"{readable(name, amount)} {name}" for name, amount in shown.items()) or "-"


command = QuestionCommand(
    QUESTION,
    table,
    [NAMESPACE_OPTION],
    ["stowage node-plan -c cluster.json", "stowage node-plan -c cluster.json deployment.yaml --like node-1"],
)
