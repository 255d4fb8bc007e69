"""The parts of one pod's placement as text: its cause, its preemption, its fixes and its table of nodes."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from api.cli.listing import Row, names_cell
from api.cli.text import columns, counted
from scheduler_core.framework.report import PreemptionReport, Victim
from scheduler_core.inspection.given_devices import GivenDevice
from scheduler_core.inspection.preemptions import deciding_rule
from scheduler_core.objects.grouping import grouped
from scheduler_core.planning.answer import DeviceShortage, Fix, NearestNode, NodeVerdicts
from scheduler_core.planning.question import some

_NODES_SHOWN = 10
_NAMES_SHOWN = 5
DEVICES_HEADER = ("POD", "CLAIM", "REQUEST", "DRIVER/POOL", "DEVICES", "NOTE")


def cause_lines(
    cause: str, nearest: Sequence[NearestNode], shortages: Sequence[DeviceShortage] = ()
) -> Iterator[str]:
    yield cause
    alike = grouped(
        (tuple((each.plugin, each.detail) for each in near.failures), near.node) for near in nearest
    )
    rows = [(names_cell(nodes), *each) for failures, nodes in alike.items() for each in failures]
    # If one plugin rejects them all, the cause has said it.
    if len({plugin for _, plugin, _ in rows}) > 1 or any(len(each) > 1 for each in alike):
        yield from columns(("NODE", "PLUGIN", "FAILS BECAUSE"), rows, "  ")
    # The cause has told of a single node.
    for each in shortages if sum(each.node_count for each in shortages) > 1 else ():
        best = "at best, " if each.node_count > 1 and each.obstacle != "class" else ""
        yield f"  On {counted(each.node_count, 'node')} ({each.where}): {best}{each.claim}, {each.problem}."
        if each.holders:
            yield f"    Devices held by {each.held_by}."


def devices_cell(devices: Sequence[GivenDevice]) -> str:
    """Such as "2 x NVIDIA A100; 1 x rdma.mellanox.com". Replicas get the same text, and so share a row."""
    kinds = Counter(each.note if each.model else f"{each.driver} {each.note}".strip() for each in devices)
    return "; ".join(f"{count} x {kind}" for kind, count in kinds.items())


def device_rows(pod: str, devices: Sequence[GivenDevice]) -> Iterator[Row]:
    """Under DEVICES_HEADER. The devices of one request that are alike share a row."""
    alike = grouped(((e.claim, e.request, e.driver, e.pool, e.note), e.device) for e in devices)
    for (claim, request, driver, pool, note), names in alike.items():
        yield pod, claim.partition("/")[2], request, f"{driver}/{pool}", ", ".join(names), note or "-"


def preemption_lines(report: PreemptionReport) -> Iterator[str]:
    among = f" of {report.candidate_count:,} candidates" if report.candidate_count > 1 else ""
    yield f"Preemption picks {report.node}{among}: {deciding_rule(report).explained}."
    candidates = [
        (each.node, each.lost_by or "(picked)", ", ".join(map(_victim, each.victims)))
        for each in report.candidates[:_NODES_SHOWN]
    ]
    yield from columns(("NODE", "LOST BY", "VICTIMS"), candidates, "  ")
    for broken in report.breaks:
        yield f"It breaks a rule of {broken.workload}: {broken.message}."
    for group in report.unhelpful:
        yield f"No help on {some(group.nodes, _NAMES_SHOWN, group.count)}: {group.message}."


def _victim(victim: Victim) -> str:
    return f"{victim.pod} (priority {victim.priority}{', over budget' if victim.violates_budget else ''})"


def fix_lines(fixes: Sequence[Fix]) -> Iterator[str]:
    yield "Fixes, each tried and least disruptive first:" if fixes else "No fix was found."
    for number, fix in enumerate(fixes, 1):
        yield f"  {number}. {fix.summary}." + (f" It then goes to {fix.node}." if fix.node else "")
        yield from (f"     run: {each}" for each in fix.commands)
        for each in () if fix.commands else fix.claims:
            yield f"     patch for {each.original}, or its copy: {json.dumps(each.patch)}"
        if fix.template:
            yield f"     patch for {fix.template.workload}: {json.dumps(fix.template.patch)}"
        elif fix.patch:
            yield f"     patch: {json.dumps(fix.patch)}"
    if any(fix.scenario for fix in fixes):
        yield "  With -o json, a change to the cluster comes as a scenario for --scenario."


def node_lines(verdicts: NodeVerdicts | None, chosen: str | None, all_nodes: bool) -> Iterator[str]:
    """The feasible nodes with each plugin's score, best first; then the others, by reason."""
    nodes = verdicts.by_node() if verdicts else {}
    feasible = [(name, node.total or 0, node.scores or {}) for name, node in nodes.items() if node.feasible]
    feasible.sort(key=lambda row: (row[0] != chosen, -row[1]))
    shown = feasible if all_nodes else feasible[:_NODES_SHOWN]
    if feasible and (plugins := feasible[0][2]):
        rows = [(name, total, *scores.values()) for name, total, scores in shown]
        yield from columns(("NODE", "TOTAL", *plugins), rows)
        if len(shown) < len(feasible):
            yield f"and {counted(len(feasible) - len(shown), 'more feasible node')} (--all-nodes lists them)"
    elif feasible:
        yield f"{some([row[0] for row in feasible], _NAMES_SHOWN)}: feasible, and chosen without scoring"
    rejected = grouped(
        ((node.plugin or "-", ", ".join(node.reasons or ())), name)
        for name, node in nodes.items()
        if not node.feasible
    )
    if rejected:
        most = len(nodes) if all_nodes else _NAMES_SHOWN
        groups = [(*why, some(names, most)) for why, names in rejected.items()]
        yield from columns(("REJECTED BY", "REASON", "NODES"), groups)
