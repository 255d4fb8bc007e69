"""The main cause of a decision, in one sentence.

A decision stops at each node's first failing filter. This runs every filter on every node, to find the
nodes that are nearest to fitting and all that is wrong with them.
"""

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import nominated_overlay
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.planning import obstacles
from scheduler_core.planning.answer import MainCause, NearestNode, RuleFailure
from scheduler_core.state.arrays import Ints
from scheduler_core.state.view import NodeView

_NEAREST = 3


def main_cause(decision: Decision) -> MainCause:
    cycle, verdicts = decision.cycle, decision.verdicts
    if decision.outcome == "scheduled":
        return MainCause(f"It fits on {decision.node}.", [])
    if cycle is None or verdicts is None:
        return MainCause(decision.message, [])
    if verdicts.blanket:
        return MainCause(f"No node can take it: {', '.join(verdicts.blanket.rejection.messages)}.", [])
    nodes = NodeView(cycle.state)
    objections = obstacles.objections(cycle, nodes)
    distance = _distances(cycle, objections)
    # Among nodes that fail equally many rules, the one that lacks the least room comes first.
    rows = np.lexsort((obstacles.lack(cycle, nodes), distance))[:_NEAREST].tolist()
    nearest = [
        NearestNode(cycle.table.names[row], _failures(cycle, verdicts, objections, row)) for row in rows
    ]
    return MainCause(_sentence(nearest[0], cycle, objections, rows[0]), nearest)


def _distances(cycle: Cycle, objections: dict[Plugin, Ints]) -> Ints:
    """Each failing rule counts 2, and 3 if evicting pods could not help."""
    distance = np.zeros(cycle.table.size, np.int64)
    for plugin, codes in objections.items():
        for code in np.unique(codes[codes != 0]).tolist():
            rejection = plugin.rejection(cycle, code)
            distance[codes == code] += 2 * len(rejection.reasons) + rejection.unresolvable
    return distance


def _failures(
    cycle: Cycle, verdicts: Verdicts, objections: dict[Plugin, Ints], row: int
) -> list[RuleFailure]:
    failures = [
        RuleFailure(plugin.name, detail)
        for plugin, codes in objections.items()
        if codes[row]
        for detail in plugin.details(cycle, row, int(codes[row]))
    ]
    verdict = verdicts.of_node(row)
    if verdict and all(each.plugin != verdict.plugin for each in failures):
        # No filter objects to the node as it is: an extender does, or room is held for nominated pods.
        nominated = nominated_overlay(cycle)
        holders = [each.key for each in nominated.applied(row, [])] if nominated else []
        held = f" once nominated {', '.join(holders)} is counted" if holders else ""
        failures += [RuleFailure(verdict.plugin, each + held) for each in verdict.rejection.messages]
    return failures


def _sentence(nearest: NearestNode, cycle: Cycle, objections: dict[Plugin, Ints], row: int) -> str:
    alike = np.ones(cycle.table.size, np.bool_)
    for codes in objections.values():
        alike &= codes == codes[row]
    others = int(alike.sum()) - 1
    details = (
        "; ".join(dict.fromkeys(each.detail for each in nearest.failures)) or "an extender leaves it out"
    )
    likewise = (
        f" {others} more {'node fails' if others == 1 else 'nodes fail'} the same rules." if others else ""
    )
    return f"Nearest to fitting is {nearest.node}: {details}.{likewise}"
