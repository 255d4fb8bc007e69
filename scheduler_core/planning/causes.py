"""All that keeps a pod off each node, and the main cause in one sentence.

A decision stops at each node's first failing filter. This runs every filter on every node.
"""

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import evaluate_filter, nominated_overlay, run_pre_filters
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.profile import logger
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import Verdicts
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import MainCause, NearestNode, RuleFailure
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.view import NodeView

_NEAREST = 3


def _objections(cycle: Cycle, nodes: NodeView) -> dict[Plugin, Ints]:
    """The codes of each filter that rejects any node."""
    found = {}
    for plugin in cycle.filters:
        try:
            codes = evaluate_filter(cycle, plugin, nodes)
        except Exception:
            logger.debug("%s cannot be asked about every node", plugin.name, exc_info=True)
            continue
        if codes is not None and codes.any():
            found[plugin] = codes.astype(np.int64)
    return found


def _lack(cycle: Cycle, nodes: NodeView) -> Column:
    """Per node, the shares of the pod's requests that it cannot provide, summed."""
    total = np.zeros(len(nodes))
    for resource, amount in cycle.info.shape.requests.items():
        if amount:
            total += np.clip(1 - (nodes.allocatable(resource) - nodes.requested(resource)) / amount, 0, None)
    return total


class FilterFailures:
    """Every filter that rejects a pod, on every node. It is valid until the state changes."""

    def __init__(self, state: ClusterState, pod: Pod, scheduler: Scheduler) -> None:
        self.cycle = Cycle(state, pod, scheduler.profile_named(pod.spec.scheduler_name), scheduler.seed)
        self.blanket = run_pre_filters(self.cycle).blanket
        """A PreFilter's rejection of every node."""
        nominated = nominated_overlay(self.cycle)
        self.nodes = NodeView(state).with_overlay(nominated) if nominated else NodeView(state)
        """With the room that nominated pods hold."""
        self.codes = {} if self.blanket else _objections(self.cycle, self.nodes)

    def at(self, row: int) -> list[Plugin]:
        return [plugin for plugin, codes in self.codes.items() if codes[row]]

    def is_lasting(self, plugin: Plugin, row: int) -> bool:
        """Whether the objection would stand however many pods left the node."""
        return plugin.rejection(self.cycle, int(self.codes[plugin][row])).unresolvable

    def count(self) -> Ints:
        return sum((codes != 0 for codes in self.codes.values()), np.zeros(len(self.nodes), np.int64))

    def lasting(self) -> Ints:
        """Per node, the number of lasting objections."""
        total = np.zeros(len(self.nodes), np.int64)
        for plugin, codes in self.codes.items():
            values = np.unique(codes[codes != 0]).tolist()
            total += np.isin(
                codes, [each for each in values if plugin.rejection(self.cycle, each).unresolvable]
            )
        return total

    def free(self, resource: str) -> Ints:
        return self.nodes.allocatable(resource) - self.nodes.requested(resource)

    def lack(self) -> Column:
        return _lack(self.cycle, self.nodes)


def main_cause(decision: Decision) -> MainCause:
    cycle, verdicts = decision.cycle, decision.verdicts
    if decision.outcome == "scheduled":
        return MainCause(f"It fits on {decision.node}.", [])
    if cycle is None or verdicts is None:
        return MainCause(decision.message, [])
    if verdicts.blanket:
        return MainCause(f"No node can take it: {', '.join(verdicts.blanket.rejection.messages)}.", [])
    nodes = NodeView(cycle.state)
    objections = _objections(cycle, nodes)
    distance = _distances(cycle, objections)
    # Among nodes that fail equally many rules, the one that lacks the least room comes first.
    rows = np.lexsort((_lack(cycle, nodes), distance))[:_NEAREST].tolist()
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
