"""Answers as text. It works from their JSON form, so a local answer and a server's look the same."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from api.cli.fix_text import fix_lines
from api.cli.text import columns, counted

Json = Mapping[str, Any]
Row = tuple[str, ...]

ROLLOUT_HEADER = ("ROLLOUT", "OUTCOME", "STRATEGY", "DETAIL")
TROUBLES = ("blocked", "lost", "stuck")
_NODES_SHOWN = 10
_NAMES_SHOWN = 5


def answer_lines(head: Json, placements: Iterable[Json], all_nodes: bool = False) -> Iterator[str]:
    rows, details = [], []
    for each in without_repeated_fixes(placements):
        rows.append(placement_row(each))
        if lines := list(detail_lines(each, all_nodes)):
            details += ["", f"{each['pod']}:", *(f"  {line}" for line in lines)]
    rows += trouble_rows(head)
    if rows:
        yield from columns(*without_unused_origin(rows))
        yield from (*details, "")
    if head["rollouts"]:
        yield from (*columns(ROLLOUT_HEADER, map(rollout_row, head["rollouts"])), "")
    if rows or head["rollouts"]:
        yield tally(head)


def without_repeated_fixes(placements: Iterable[Json]) -> Iterator[Json]:
    """Replicas share their fixes, which are told for the first."""
    told: list[object] = []
    for each in placements:
        repeated = each.get("fixes") in told
        told += [] if repeated or "fixes" not in each else [each["fixes"]]
        yield {field: value for field, value in each.items() if field != "fixes"} if repeated else each


def rollout_row(rollout: Json) -> Row:
    return rollout["workload"], rollout["outcome"], rollout["strategy"], rollout["message"]


def placement_row(placement: Json) -> Row:
    origin, node = placement.get("evicted_from", "-"), placement["node"] or "-"
    return placement["pod"], placement["outcome"], origin, node, _remark(placement)


def trouble_rows(head: Json) -> list[Row]:
    """The pods that a scenario leaves without a placement. One that is tied to a volume has both."""
    return [
        (each["pod"], trouble, each["node"], "-", trouble_remark(each))
        for trouble in TROUBLES
        for each in head[trouble]
    ]


def trouble_remark(entry: Json) -> str:
    return f"budget {entry['budget']}: {entry['reason']}" if "budget" in entry else str(entry["reason"])


def without_unused_origin(rows: Sequence[Row]) -> tuple[Row, list[Row]]:
    table: list[Row] = [("POD", "OUTCOME", "FROM", "NODE", "DETAIL"), *rows]
    if all(row[2] == "-" for row in rows):
        table = [row[:2] + row[3:] for row in table]
    return table[0], table[1:]


def tally(head: Json) -> str:
    placed = [f"{count:,} {outcome}" for outcome, count in head["summary"].items() if count]
    parts = [f"{counted(sum(head['summary'].values()), 'pod')}: {', '.join(placed)}"] if placed else []
    parts += [f"{len(head[trouble]):,} {trouble}" for trouble in TROUBLES if head[trouble]]
    if rollouts := head["rollouts"]:
        hung = sum(each["outcome"] == "hangs" for each in rollouts)
        parts.append(f"{counted(len(rollouts), 'rollout')}: {hung or 'none'} would hang")
    return "; ".join(parts) or "nothing to place"


def _remark(placement: Json) -> str:
    if placement["victims"]:
        return f"evicts {', '.join(placement['victims'])}"
    if placement.get("devices") and not placement["message"]:
        return f"GPU {', '.join(map(str, placement['devices']))}"
    return brief(placement["message"])


def brief(message: str) -> str:
    """kube-scheduler's message without its part about preemption."""
    return message.partition(" no new claims to deallocate")[0].partition(" preemption: ")[0]


def detail_lines(placement: Json, all_nodes: bool) -> Iterator[str]:
    if diagnosis := placement.get("diagnosis"):
        yield from cause_lines(diagnosis)
        yield f"kube-scheduler would say: {placement['message']}"
    if report := placement.get("preemption"):
        yield from preemption_lines(report)
    if "fixes" in placement:
        yield from fix_lines(placement["fixes"])
    if nodes := placement.get("nodes"):
        yield from node_lines(nodes, placement["node"], all_nodes)


def cause_lines(diagnosis: Json) -> Iterator[str]:
    yield diagnosis["cause"]
    failures = [
        (near["node"], failure["plugin"], failure["detail"])
        for near in diagnosis["nearest"]
        for failure in near["failures"]
    ]
    if len(failures) > 1:
        yield from columns(("NODE", "PLUGIN", "FAILS BECAUSE"), failures, "  ")


def preemption_lines(report: Json) -> Iterator[str]:
    among = f" of {report['candidate_count']:,} candidates" if report["candidate_count"] > 1 else ""
    yield f"Preemption picks {report['node']}{among}: {report['rule']['message']}."
    candidates = [
        (each["node"], each["lost_by"] or "(picked)", ", ".join(map(_victim, each["victims"])))
        for each in report["candidates"][:_NODES_SHOWN]
    ]
    yield from columns(("NODE", "LOST BY", "VICTIMS"), candidates, "  ")
    for broken in report["breaks"]:
        yield f"It breaks a rule of {broken['workload']}: {broken['message']}."
    for group in report["unhelpful"]:
        yield f"No help on {_some(group['nodes'], group['count'])}: {group['message']}."


def _victim(victim: Json) -> str:
    budget = ", over budget" if victim["violates_budget"] else ""
    return f"{victim['pod']} (priority {victim['priority']}{budget})"


def _some(names: Sequence[str], count: int) -> str:
    shown = names[:_NAMES_SHOWN]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def node_lines(nodes: Mapping[str, Json], chosen: str | None, all_nodes: bool) -> Iterator[str]:
    """The feasible nodes with each plugin's score, best first; then the others, by reason."""
    feasible = [name for name, node in nodes.items() if node["feasible"]]
    feasible.sort(key=lambda name: (name != chosen, -nodes[name]["total"]))
    shown = feasible if all_nodes else feasible[:_NODES_SHOWN]
    plugins = list(nodes[feasible[0]]["scores"]) if feasible else []
    if plugins:
        rows = [(name, nodes[name]["total"], *nodes[name]["scores"].values()) for name in shown]
        yield from columns(("NODE", "TOTAL", *plugins), rows)
        if len(shown) < len(feasible):
            yield f"and {counted(len(feasible) - len(shown), 'more feasible node')} (--all-nodes lists them)"
    elif feasible:
        yield f"{_some(feasible, len(feasible))}: feasible, and chosen without scoring"
    rejected: dict[tuple[str, str], list[str]] = {}
    for name, node in nodes.items():
        if not node["feasible"]:
            rejected.setdefault((node["plugin"] or "-", ", ".join(node["reasons"])), []).append(name)
    if rejected:
        groups = [
            (*why, ", ".join(names) if all_nodes else _some(names, len(names)))
            for why, names in rejected.items()
        ]
        yield from columns(("REJECTED BY", "REASON", "NODES"), groups)
