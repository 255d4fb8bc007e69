"""A what-if's result as a table, and the rows that the reports share with it."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from api.cli.placement_text import cause_lines, fix_lines, node_lines, preemption_lines
from api.cli.text import columns, counted
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.planning.answer import Fix, PlacementReport, RolloutReport
from scheduler_core.planning.what_if.result import WhatIfResult

Row = tuple[str, ...]

ROLLOUT_HEADER = ("ROLLOUT", "OUTCOME", "STRATEGY", "DETAIL")


def table(result: WhatIfResult, all_nodes: bool) -> Iterator[str]:
    rows, details = [], []
    for each in without_repeated_fixes(result.placements):
        rows.append(placement_row(each))
        if lines := list(detail_lines(each, all_nodes)):
            details += ["", f"{each.pod}:", *(f"  {line}" for line in lines)]
    rows += trouble_rows(result)
    if rows:
        yield from columns(*without_unused_origin(rows))
        yield from (*details, "")
    if result.rollouts:
        yield from (*columns(ROLLOUT_HEADER, map(rollout_row, result.rollouts)), "")
    yield tally(result) if rows or result.rollouts else f"{tally(result)}."


def without_repeated_fixes(placements: Iterable[PlacementReport]) -> Iterator[PlacementReport]:
    """Replicas share their fixes, so only the first one shows them."""
    shown: list[list[Fix]] = []
    for each in placements:
        if each.fixes in shown:
            each = replace(each, fixes=None)
        elif each.fixes is not None:
            shown.append(each.fixes)
        yield each


def rollout_row(rollout: RolloutReport) -> Row:
    return rollout.workload, rollout.outcome, rollout.strategy, rollout.message


def placement_row(placement: PlacementReport) -> Row:
    if placement.victims:
        detail = f"evicts {', '.join(placement.victims)}"
    elif placement.devices and not placement.message:
        detail = f"GPU {', '.join(map(str, placement.devices))}"
    else:
        detail = without_preemption(placement.message)
    return placement.pod, placement.outcome, placement.evicted_from or "-", placement.node or "-", detail


def trouble_rows(result: WhatIfResult) -> list[Row]:
    """The pods that a scenario blocks, loses or leaves stuck. One that a volume holds has a placement too."""
    return [
        *(
            (each.pod, "blocked", each.node, "-", f"budget {each.budget}: {each.reason}")
            for each in result.blocked
        ),
        *((each.pod, "lost", each.node, "-", each.reason) for each in result.lost),
        *((each.pod, "stuck", each.node, "-", each.reason) for each in result.stuck),
    ]


def without_unused_origin(rows: Sequence[Row]) -> tuple[Row, list[Row]]:
    """The header and the rows, without the column FROM if no pod was evicted."""
    cells: list[Row] = [("POD", "OUTCOME", "FROM", "NODE", "DETAIL"), *rows]
    if all(row[2] == "-" for row in rows):
        cells = [row[:2] + row[3:] for row in cells]
    return cells[0], cells[1:]


def tally(result: WhatIfResult) -> str:
    placed = [f"{count:,} {outcome}" for outcome, count in result.summary.items() if count]
    parts = [f"{counted(sum(result.summary.values()), 'pod')}: {', '.join(placed)}"] if placed else []
    troubles = {"blocked": len(result.blocked), "lost": len(result.lost), "stuck": len(result.stuck)}
    parts += [f"{count:,} {trouble}" for trouble, count in troubles.items() if count]
    if result.rollouts:
        hung = sum(each.outcome == "hangs" for each in result.rollouts)
        parts.append(f"{counted(len(result.rollouts), 'rollout')}: {hung or 'none'} would hang")
    # A warning may be about a workload of a kind that is not read.
    return "; ".join(parts) or ("No pod to place" if result.warnings else "No workload changes")


def detail_lines(placement: PlacementReport, all_nodes: bool = False) -> Iterator[str]:
    if placement.diagnosis:
        yield from cause_lines(placement.diagnosis.cause, placement.diagnosis.nearest)
        yield f"kube-scheduler would say: {placement.message}"
    if placement.preemption:
        yield from preemption_lines(placement.preemption)
    if placement.fixes is not None:
        yield from fix_lines(placement.fixes)
    yield from node_lines(placement.nodes, placement.node, all_nodes)
