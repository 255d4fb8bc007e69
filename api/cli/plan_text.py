"""A plan of moves as text."""

from collections.abc import Iterator

from api.cli.text import columns, counted
from scheduler_core.inspection.spread import plain_skew
from scheduler_core.planning.question import some
from scheduler_core.planning.rebalance.plan import NodeLoadChange, RebalanceResult

_ROWS_SHOWN = 20


def plan_lines(plan: RebalanceResult) -> Iterator[str]:
    if plan.moves:
        rows = ((each.pod, each.source, each.target, each.strategy, each.reason) for each in plan.moves)
        yield from (*columns(("POD", "FROM", "TO", "STRATEGY", "BECAUSE"), rows), "")
        yield from (*_load_lines([each for each in plan.nodes if each.before != each.after]), "")
    if skews := [each for each in plan.skews if each.before != each.after]:
        for each in skews:
            before, after = plain_skew(each.before.values()), plain_skew(each.after.values())
            yield f"The skew of {each.selector} over {each.topology_key} goes from {before} to {after}."
        yield ""
    if plan.unresolved:
        yield from (*_unresolved_lines(plan), "")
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
    yield from _rest(len(loads), "node")


def _unresolved_lines(plan: RebalanceResult) -> Iterator[str]:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for each in plan.unresolved:
        groups.setdefault((each.node or "-", each.strategy, each.obstacle), []).append(each.pod)
    rows = [(some(pods), *why) for why, pods in groups.items()]
    yield from columns(("NOT MENDED", "NODE", "STRATEGY", "OBSTACLE"), rows[:_ROWS_SHOWN])
    yield from _rest(len(rows), "row")


def _rest(count: int, noun: str) -> Iterator[str]:
    if count > _ROWS_SHOWN:
        yield f"and {counted(count - _ROWS_SHOWN, f'more {noun}')} (-o json lists them)"


def _conclusion(plan: RebalanceResult) -> str:
    moves = counted(len(plan.moves), "move")
    if plan.goal == "empty":
        emptied = f"{counted(len(plan.emptied), 'node')} can be emptied with {moves}"
        return (
            f"{emptied}. Cordon first: {', '.join(plan.emptied)}"
            if plan.emptied
            else "No node can be emptied."
        )
    if plan.fitted:
        return (
            f"{plan.fitted.pod} fits on {plan.fitted.node} {f'after {moves}' if plan.moves else 'as it is'}."
        )
    if plan.ok:
        return (
            f"{moves}, after which the policy is met."
            if plan.moves
            else "Nothing to move: the policy is met."
        )
    return f"{moves}; no further move helps." if plan.moves else "No move helps."
