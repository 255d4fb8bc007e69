"""A what-if's result as a table, and the rows that the reports share with it."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from api.cli.listing import Listing, Row, name_of, names_cell, namespace_of
from api.cli.placement_text import (
    DEVICES_HEADER,
    cause_lines,
    device_rows,
    devices_cell,
    fix_lines,
    node_lines,
    preemption_lines,
)
from api.cli.text import columns, counted, screen_width, section
from scheduler_core.inspection.causes import without_preemption
from scheduler_core.objects.grouping import grouped
from scheduler_core.planning.answer import Fix, PlacementReport, RolloutReport
from scheduler_core.planning.question import distinct, some
from scheduler_core.planning.what_if.result import WhatIfResult

_FINE_ON_A_TERMINAL = 25
ROLLOUT_HEADER = ("ROLLOUT", "OUTCOME", "STRATEGY", "DETAIL")
AUTOSCALING_HEADER = ("AUTOSCALED", "BOUNDS", "FITTING", "DETAIL")


class PodFate(NamedTuple):
    """What becomes of one pod: a placement, or a pod that is blocked, lost, stuck or removed."""

    pod: str
    outcome: str
    origin: str | None
    node: str | None
    detail: str
    placement: PlacementReport | None = None

    @property
    def is_trouble(self) -> bool:
        return self.outcome not in ("scheduled", "removed")


def table(result: WhatIfResult, listing: Listing) -> Iterator[str]:
    """Trouble comes last in each table, where a terminal still shows it."""
    most = _FINE_ON_A_TERMINAL if screen_width() and not listing.all_pods else sys.maxsize
    fine, troubled = pod_groups(result, listing)
    if fine or troubled:
        yield from columns(*pod_table([*fine[:most], *troubled]))
        if more := sum(map(len, fine[most:])):
            yield f"and {counted(more, f'more {outcomes_of(fine[most:])} pod')} (--all-pods lists them)"
        if given := given_rows([*fine, *troubled]):
            yield from ("", *columns(DEVICES_HEADER, given[:most]))
            if more := len(given[most:]):
                yield f"and {counted(more, 'more row')} of devices (--all-pods lists them)"
        for name, lines in details_of([*fine, *troubled], listing.all_nodes):
            yield from section(name, lines)
        yield ""
    ending, hanging = listed_rollouts(result, listing)
    if ending or hanging:
        yield from columns(ROLLOUT_HEADER, map(rollout_row, [*ending[:most], *hanging]))
        if more := len(ending[most:]):
            yield f"and {counted(more, 'more rollout')} that would not hang (--all-pods lists them)"
        yield ""
    if autoscaled := autoscaling_rows(result, listing):
        yield from (*columns(AUTOSCALING_HEADER, autoscaled), "")
    if elsewhere := trouble_elsewhere(result, listing):
        yield elsewhere
    yield tally(result)


def fates(result: WhatIfResult) -> Iterator[PodFate]:
    """A stuck pod that has a placement is there twice."""
    yield from map(placed_fate, result.placements)
    for blocked in result.blocked:
        budget = f"budget {blocked.budget}: " if blocked.budget else ""
        yield PodFate(blocked.pod, "blocked", blocked.node, None, budget + blocked.reason)
    for outcome, pods in (("lost", result.lost), ("stuck", result.stuck), ("removed", result.removed)):
        yield from (PodFate(each.pod, outcome, each.node or None, None, each.reason) for each in pods)


def outcomes_of(groups: Iterable[Sequence[PodFate]]) -> str:
    """Such as "scheduled or removed"."""
    return " or ".join(distinct(group[0].outcome for group in groups))


def placed_fate(each: PlacementReport) -> PodFate:
    return PodFate(each.pod, each.outcome, each.evicted_from, each.node, _detail(each), each)


def _detail(placement: PlacementReport) -> str:
    if placement.victims:
        return f"evicts {', '.join(placement.victims)}"
    if placement.claimed_devices and not placement.message:
        return devices_cell(placement.claimed_devices)
    if placement.devices and not placement.message:
        return f"GPU {', '.join(map(str, placement.devices))}"
    return without_preemption(placement.message)


def pod_groups(result: WhatIfResult, listing: Listing) -> tuple[list[list[PodFate]], list[list[PodFate]]]:
    """The rows of the pods that are fine, and of those in trouble. A stuck pod has only one row."""
    stuck = {each.pod: each.reason for each in result.stuck}
    placed = {each.pod for each in result.placements}
    merged = (
        each._replace(outcome="stuck", detail=stuck[each.pod])
        if each.placement and each.pod in stuck
        else each
        for each in fates(result)
        if not (each.outcome == "stuck" and each.pod in placed)
    )
    groups = listing.alike(merged, lambda each: (each.outcome, each.detail))
    return [each for each in groups if not each[0].is_trouble], [
        each for each in groups if each[0].is_trouble
    ]


def pod_table(groups: Iterable[Sequence[PodFate]]) -> tuple[Row, list[Row]]:
    """The header and the rows, without the column FROM if no pod was evicted."""
    cells: list[Row] = [("POD", "OUTCOME", "FROM", "NODE", "DETAIL")]
    for group in groups:
        origins, nodes = names_cell(each.origin for each in group), names_cell(each.node for each in group)
        cells.append((name_of(group), group[0].outcome, origins, nodes, group[0].detail))
    if all(row[2] == "-" for row in cells[1:]):
        cells = [row[:2] + row[3:] for row in cells]
    return cells[0], cells[1:]


def given_rows(groups: Iterable[Sequence[PodFate]]) -> list[Row]:
    placements = (each.placement for group in groups for each in group if each.placement)
    return [row for each in placements for row in device_rows(each.pod, each.claimed_devices)]


def details_of(
    groups: Iterable[Sequence[PodFate]], all_nodes: bool = False
) -> Iterator[tuple[str, list[str]]]:
    """Each pod that has more to show, with its lines. Replicas share their fixes, which are shown once."""
    shown: list[list[Fix]] = []
    for placement in (each.placement for group in groups for each in group if each.placement):
        if placement.fixes in shown:
            placement = replace(placement, fixes=None)
        elif placement.fixes is not None:
            shown.append(placement.fixes)
        if lines := list(detail_lines(placement, all_nodes)):
            yield placement.pod, lines


def detail_lines(placement: PlacementReport, all_nodes: bool = False) -> Iterator[str]:
    if found := placement.diagnosis:
        yield from cause_lines(found.cause, found.nearest, found.shortages)
    if placement.preemption:
        yield from preemption_lines(placement.preemption)
    if placement.fixes is not None:
        yield from fix_lines(placement.fixes)
    yield from node_lines(placement.nodes, placement.node, all_nodes)


def listed_rollouts(
    result: WhatIfResult, listing: Listing
) -> tuple[list[RolloutReport], list[RolloutReport]]:
    """Those that end, and those that hang."""
    by_fate = grouped(
        (each.outcome == "hangs", each) for each in result.rollouts if listing.has(each.workload)
    )
    return by_fate.get(False, []), by_fate.get(True, [])


def rollout_row(rollout: RolloutReport) -> Row:
    return rollout.workload, rollout.outcome, rollout.strategy, rollout.message


def autoscaling_rows(result: WhatIfResult, listing: Listing) -> list[Row]:
    return [
        (each.workload, f"{each.min_replicas:,} to {each.max_replicas:,}", f"{each.fitting:,}", each.message)
        for each in result.autoscaling
        if listing.has(each.workload)
    ]


def trouble_elsewhere(result: WhatIfResult, listing: Listing) -> str:
    """Why the verdict is no, though what is listed may look fine."""
    subjects = [each.pod for each in fates(result) if each.is_trouble]
    subjects += [each.workload for each in result.rollouts if each.outcome == "hangs"]
    namespaces = sorted({namespace_of(each) for each in subjects if not listing.has(each)})
    return f"There is trouble in namespaces that are not listed: {some(namespaces)}." if namespaces else ""


def tally(result: WhatIfResult) -> str:
    placed = [f"{count:,} {outcome}" for outcome, count in result.summary.items() if count]
    parts = [f"{counted(sum(result.summary.values()), 'pod')}: {', '.join(placed)}"] if placed else []
    troubles = {"blocked": len(result.blocked), "lost": len(result.lost), "stuck": len(result.stuck)}
    parts += [f"{count:,} {trouble}" for trouble, count in troubles.items() if count]
    if result.removed:
        parts.append(f"{counted(len(result.removed), 'pod')} removed")
    if result.rollouts:
        hung = sum(each.outcome == "hangs" for each in result.rollouts)
        parts.append(f"{counted(len(result.rollouts), 'rollout')}: {hung or 'none'} would hang")
    if parts:
        return "; ".join(parts)
    if result.unknowns:
        return "No pod is known to need a node."
    # A warning may be about a workload whose unknown was accepted.
    return "No pod to place." if result.warnings else "No workload changes."
