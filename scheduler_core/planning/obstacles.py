"""Runs every filter on every node. A decision stops at the first filter that a node fails."""

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.filtering import evaluate_filter, nominated_overlay, run_pre_filters
from scheduler_core.framework.plugin import Plugin
from scheduler_core.framework.profile import logger
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.view import NodeView


def objections(cycle: Cycle, nodes: NodeView) -> dict[Plugin, Ints]:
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


def lack(cycle: Cycle, nodes: NodeView) -> Column:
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
        self.codes = {} if self.blanket else objections(self.cycle, self.nodes)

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
        return lack(self.cycle, self.nodes)
