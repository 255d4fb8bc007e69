"""`stowage outages`."""

from collections.abc import Iterator

import click

from api.cli.question_command import QuestionCommand
from api.cli.text import columns, counted
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.planning.outages.question import QUESTION, Outage, OutagesResult
from scheduler_core.planning.question import some

_DETAILED = 3
_PODS_SHOWN = 5
_HEADER = ("NODES", "DISPLACED", "STRANDED", "BUDGETS BROKEN", "WORKLOADS DOWN", "INTERRUPTED", "PREEMPTED")
_TOP = click.Option(
    ["--top"], type=click.IntRange(0), default=20, show_default=True, help="Rows shown; 0 for all."
)


def table(result: OutagesResult, top: int) -> Iterator[str]:
    every = result.outages
    shown = every[: top or None]
    networked = any(each.rules_broken for each in every)
    rows = [(*_row(each), *([each.rules_broken] * networked)) for each in shown]
    yield from columns((result.by.upper(), *_HEADER, *(["RULES BROKEN"] * networked)), rows)
    if len(shown) < len(every):
        yield f"and {len(every) - len(shown):,} more, none of them worse (--top 0 lists them)"
    for outage in shown[:_DETAILED]:
        if lines := list(_detail_lines(outage)):
            yield from ("", f"{outage.name}:", *(f"  {line}" for line in lines))
    yield ""
    yield f"{counted(len(every), 'outage')} tried; the cluster recovers from {len(every) - result.harmful:,}"


def _row(outage: Outage) -> tuple[str, ...]:
    harm = (len(outage.budgets_broken), len(outage.workloads_down), len(outage.workloads_interrupted))
    sizes = (len(outage.nodes), outage.displaced, outage.stranded, *harm, outage.preempted)
    return outage.name, *(f"{each:,}" for each in sizes)


def _detail_lines(outage: Outage) -> Iterator[str]:
    if outage.workloads_down:
        yield f"left with no replica: {some(outage.workloads_down)}"
    if outage.workloads_interrupted:
        yield f"without a replica until rescheduled: {some(outage.workloads_interrupted)}"
    for each in outage.budgets_broken[:_PODS_SHOWN]:
        yield f"budget {each.budget}: {each.healthy} healthy, {each.required} required"
    for stranded in outage.stranded_pods[:_PODS_SHOWN]:
        yield f"{stranded.pod}: {without_preemption(stranded.reason)}"
    if outage.stranded > _PODS_SHOWN:
        yield f"and {counted(outage.stranded - _PODS_SHOWN, 'more stranded pod')}"
    yield from outage.broken_rules[:_PODS_SHOWN]


command = QuestionCommand(QUESTION, table, [_TOP])
