"""All that keeps a pod off each node, and the main cause in one sentence.

A decision stops at each node's first failing filter. This runs every filter on every node.
"""

from collections.abc import Callable
from typing import Self

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import evaluate_filter, nominated_overlay, run_pre_filters
from scheduler_core.framework.plugin import Plugin, Rejection
from scheduler_core.framework.profile import logger
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import Verdict, Verdicts
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import MainCause, NearestNode, RuleFailure
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.view import NodeView

_NEAREST = 3


class FilterFailures:
    """Every filter that rejects a pod, on every node. It is valid until the state changes."""

    def __init__(self, cycle: Cycle, nodes: NodeView, blanket: Verdict | None = None) -> None:
        self.cycle = cycle
        self.nodes = nodes
        self.blanket = blanket
        """A PreFilter's rejection of every node."""
        self.codes: dict[Plugin, Ints] = {}
        """The codes of each filter that rejects any node."""
        for plugin in () if blanket else cycle.filters:
            try:
                codes = evaluate_filter(cycle, plugin, nodes)
            except Exception:
                logger.debug("%s cannot be asked about every node", plugin.name, exc_info=True)
                continue
            if codes is not None and codes.any():
                self.codes[plugin] = codes.astype(np.int64)

    @classmethod
    def of(cls, state: ClusterState, pod: Pod, scheduler: Scheduler) -> Self:
        """For a pod that has no decision yet. The room that nominated pods hold counts as taken."""
        cycle = Cycle(state, pod, scheduler.profile_named(pod.spec.scheduler_name), scheduler.seed)
        blanket = run_pre_filters(cycle).blanket
        nominated = nominated_overlay(cycle)
        return cls(cycle, NodeView(state).with_overlay(nominated) if nominated else NodeView(state), blanket)

    def at(self, row: int) -> list[Plugin]:
        return [plugin for plugin, codes in self.codes.items() if codes[row]]

    def is_lasting(self, plugin: Plugin, row: int) -> bool:
        """Whether the objection would stand however many pods left the node."""
        return plugin.rejection(self.cycle, int(self.codes[plugin][row])).unresolvable

    def count(self) -> Ints:
        return sum((codes != 0 for codes in self.codes.values()), np.zeros(len(self.nodes), np.int64))

    def lasting(self) -> Ints:
        """Per node, the number of lasting objections."""
        return self.weighed(lambda rejection: rejection.unresolvable)

    def weighed(self, weight: Callable[[Rejection], int]) -> Ints:
        """Per node, the sum of its rejections' weights."""
        total = np.zeros(len(self.nodes), np.int64)
        for plugin, codes in self.codes.items():
            for code in np.unique(codes[codes != 0]).tolist():
                total[codes == code] += weight(plugin.rejection(self.cycle, code))
        return total

    def free(self, resource: str) -> Ints:
        return self.nodes.allocatable(resource) - self.nodes.requested(resource)

    def lack(self) -> Column:
        """Per node, the shares of the pod's requests that it cannot provide, summed."""
        total = np.zeros(len(self.nodes))
        for resource, amount in self.cycle.info.shape.requests.items():
            if amount:
                total += np.clip(1 - self.free(resource) / amount, 0, None)
        return total


def main_cause(decision: Decision) -> MainCause:
    cycle, verdicts = decision.cycle, decision.verdicts
    if decision.outcome == "scheduled":
        return MainCause(f"It fits on {decision.node}.", [])
    if cycle is None or verdicts is None:
        return MainCause(decision.message, [])
    if verdicts.blanket:
        return MainCause(f"No node can take it: {', '.join(verdicts.blanket.rejection.messages)}.", [])
    failures = FilterFailures(cycle, NodeView(cycle.state))
    # Each failing rule counts 2, and 3 if evicting pods could not help.
    distance = failures.weighed(lambda rejection: 2 * len(rejection.reasons) + rejection.unresolvable)
    # Among nodes that fail equally many rules, the one that lacks the least room comes first.
    rows = np.lexsort((failures.lack(), distance))[:_NEAREST].tolist()
    nearest = [NearestNode(cycle.table.names[row], _broken_rules(failures, verdicts, row)) for row in rows]
    return MainCause(_sentence(nearest[0], failures, rows[0]), nearest)


def _broken_rules(failures: FilterFailures, verdicts: Verdicts, row: int) -> list[RuleFailure]:
    broken = [
        RuleFailure(plugin.name, detail)
        for plugin in failures.at(row)
        for detail in plugin.details(failures.cycle, row, int(failures.codes[plugin][row]))
    ]
    verdict = verdicts.of_node(row)
    if verdict and all(each.plugin != verdict.plugin for each in broken):
        # No filter objects to the node as it is: an extender does, or room is held for nominated pods.
        nominated = nominated_overlay(failures.cycle)
        holders = [each.key for each in nominated.applied(row, [])] if nominated else []
        held = f" once nominated {', '.join(holders)} is counted" if holders else ""
        broken += [RuleFailure(verdict.plugin, each + held) for each in verdict.rejection.messages]
    return broken


def _sentence(nearest: NearestNode, failures: FilterFailures, row: int) -> str:
    alike = np.ones(len(failures.nodes), np.bool_)
    for codes in failures.codes.values():
        alike &= codes == codes[row]
    others = int(alike.sum()) - 1
    details = "; ".join(dict.fromkeys(each.detail for each in nearest.failures))
    sentence = f"Nearest to fitting is {nearest.node}: {details or 'an extender leaves it out'}."
    if others:
        sentence += f" {others} more {'node fails' if others == 1 else 'nodes fail'} the same rules."
    return sentence
