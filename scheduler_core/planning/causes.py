"""All that keeps a pod off each node, and the main cause in one sentence.

A decision stops at each node's first failing filter. This runs every filter on every node.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Self

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import Decision
from scheduler_core.framework.filtering import evaluate_filter, nominated_overlay, run_pre_filters
from scheduler_core.framework.plugin import Plugin, Rejection
from scheduler_core.framework.profile import logger
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.framework.verdicts import Verdict, Verdicts
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.node import CORDON, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.requests import is_extended
from scheduler_core.planning.answer import MainCause, NearestNode, RuleFailure
from scheduler_core.planning.claim_problems import unbound_claims
from scheduler_core.planning.device_causes import DeviceFailures
from scheduler_core.planning.missing_claims import missing_in_words
from scheduler_core.planning.suitability import asks_for, guards_something, own_node
from scheduler_core.plugins.dynamic_resources.extended import backed_resources, from_devices
from scheduler_core.plugins.taint_toleration import blocking_taints
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Mask
from scheduler_core.state.nodes import BLOCKING_EFFECTS
from scheduler_core.state.view import NodeView

_NEAREST = 3
_VOLUME_REACH = ("VolumeBinding", "VolumeZone")
_CHOOSE_NODES = ("NodeName", "NodeAffinity", *_VOLUME_REACH)
"""The filters that say which nodes a pod is meant for, however full or tainted those are."""
_NO_PREEMPTION = "Its priority does not help, as Kubernetes never preempts a pod to free its devices."
_CONDITIONS = {
    "node.kubernetes.io/unreachable": "the node is unreachable",
    "node.kubernetes.io/not-ready": "the node is not ready",
    CORDON.key: "the node is cordoned",
}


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
        self._count_cordons_once()

    def _count_cordons_once(self) -> None:
        """A cordon and its taint are one obstacle."""
        cordons, taints = self._codes_of("NodeUnschedulable"), self._codes_of("TaintToleration")
        for row in np.flatnonzero(cordons * taints).tolist():
            if self.taints_at(row) == [CORDON]:
                taints[row] = 0

    def _codes_of(self, name: str) -> Ints:
        found = (codes for plugin, codes in self.codes.items() if plugin.name == name)
        return next(found, np.zeros(len(self.nodes), np.int64))

    @classmethod
    def of(cls, state: ClusterState, pod: Pod, scheduler: Scheduler) -> Self:
        """For a pod that has no decision yet. The room that nominated pods hold counts as taken."""
        cycle = Cycle(state, pod, scheduler.profile_named(pod.spec.scheduler_name), scheduler.seed)
        blanket = run_pre_filters(cycle).blanket
        nominated = nominated_overlay(cycle)
        return cls(cycle, NodeView(state).with_overlay(nominated) if nominated else NodeView(state), blanket)

    def at(self, row: int) -> list[Plugin]:
        return [plugin for plugin, codes in self.codes.items() if codes[row]]

    def taints_at(self, row: int) -> list[Taint]:
        return blocking_taints(self.cycle.pod, self.nodes.table.node(row))

    def passing(self, names: Iterable[str]) -> Mask:
        """The nodes to which none of these filters objects."""
        passed = np.ones(len(self.nodes), np.bool_)
        for name in names:
            passed &= self._codes_of(name) == 0
        return passed

    @property
    def chosen(self) -> Mask:
        """The nodes that have the pod's labels, and reach its volumes."""
        return self.passing(_CHOOSE_NODES)

    @cached_property
    def devices(self) -> DeviceFailures | None:
        """None for a pod that claims none."""
        return None if self.blanket else DeviceFailures.of(self.cycle, self._codes_of("DynamicResources"))

    @cached_property
    def backed(self) -> dict[str, str]:
        """The pod's extended resources that a DeviceClass provides, each with the class."""
        catalog = self.cycle.state.catalog
        return backed_resources(catalog, self.cycle.info, release_of(catalog)) if self.devices else {}

    def left_to_devices(self, resource: str) -> Mask:
        """The nodes that need not report this resource."""
        if resource not in self.backed:
            return np.zeros(len(self.nodes), np.bool_)
        return from_devices(self.nodes.table, resource, release_of(self.cycle.state.catalog))

    @cached_property
    def suitable(self) -> Mask:
        """The nodes that have the pod's labels, devices and volumes."""
        suits = self.chosen
        for resource, amount in self.cycle.info.shape.requests.items():
            if amount and is_extended(resource):
                suits &= (self.nodes.allocatable(resource) > 0) | self.left_to_devices(resource)
        return suits & self.devices.equipped if self.devices else suits

    @cached_property
    def off_limits(self) -> Mask:
        """The nodes that are tainted for other pods, or are sick.

        A tainted node is the pod's own if the pod asks for what the taint is named after, or if only
        tainted nodes suit the pod.
        """
        table, pod, shape = self.nodes.table, self.cycle.pod, self.cycle.info.shape
        tainted, guarded = np.zeros((2, table.size), np.bool_)
        for row in np.flatnonzero(table.untolerated(pod.spec.tolerations, BLOCKING_EFFECTS)).tolist():
            taints = [each for each in self.taints_at(row) if each != CORDON and not asks_for(shape, each)]
            tainted[row] = bool(taints)
            guarded[row] = any(guards_something(each, table.node(row)) for each in taints)
        if (self.suitable & ~tainted).any():
            return np.asarray(tainted)
        needs_devices = any(amount and is_extended(name) for name, amount in shape.requests.items())
        is_only_choice = needs_devices or bool(self.devices) or not (self.suitable & ~guarded).any()
        return np.asarray(tainted & ~(self.suitable & (is_only_choice | ~guarded)))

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
                total += np.clip(1 - self.free(resource) / amount, 0, None) * ~self.left_to_devices(resource)
        return total + self.devices.lack if self.devices else total


def main_cause(decision: Decision) -> MainCause:
    cycle, verdicts = decision.cycle, decision.verdicts
    if decision.outcome == "scheduled":
        return MainCause(f"It fits on {decision.node}.", [])
    if cycle is None or verdicts is None:
        return MainCause(decision.message, [])
    if blanket := verdicts.blanket:
        is_unbound = any(each.code == "ClaimUnbound" for each in blanket.rejection.reasons)
        claims = "; ".join(unbound_claims(cycle.state.catalog, cycle.pod)) if is_unbound else ""
        if blanket.plugin == "DynamicResources":
            claims = "; ".join(missing_in_words(cycle.state.catalog, cycle.pod))
        why = claims or ", ".join(blanket.rejection.messages)
        return MainCause(f"No node can take it: {why}{'' if why.endswith('?') else '.'}", [])
    failures = FilterFailures(cycle, NodeView(cycle.state))
    rows = _nearest_rows(failures)
    nearest = [NearestNode(cycle.table.names[row], _broken_rules(failures, verdicts, row)) for row in rows]
    found = MainCause(_sentence(nearest[0], failures, rows[0]), nearest)
    if devices := failures.devices:
        among = failures.chosen if failures.chosen.any() else ~failures.chosen
        found.shortages = devices.shortages(among)
        if devices.outranks_a_holder(among):
            found.cause += f" {_NO_PREEMPTION}"
    return found


def _nearest_rows(failures: FilterFailures) -> list[int]:
    if (own := failures.nodes.table.row_of.get(own_node(failures.cycle.pod))) is not None:
        return [own]
    # Each failing rule counts 2, and 3 if evicting pods could not help.
    distance = failures.weighed(lambda rejection: 2 * len(rejection.reasons) + rejection.unresolvable)
    # Among nodes that fail equally many rules, the one that lacks the least room comes first.
    taints = failures.nodes.table.untolerated(failures.cycle.pod.spec.tolerations, BLOCKING_EFFECTS)
    rows = np.lexsort((failures.lack(), taints, distance, ~failures.suitable))
    nearest: list[int] = rows[~failures.off_limits[rows]][:_NEAREST].tolist() or rows[:_NEAREST].tolist()
    return nearest


def _details(failures: FilterFailures, plugin: Plugin, row: int) -> list[str]:
    if plugin.name != "TaintToleration":
        return plugin.details(failures.cycle, row, int(failures.codes[plugin][row]))
    is_cordoned = failures.nodes.table.node(row).spec.unschedulable
    taints = (each for each in failures.taints_at(row) if not (is_cordoned and each == CORDON))
    return list(dict.fromkeys(_CONDITIONS.get(each.key, f"does not tolerate {each}") for each in taints))


def _broken_rules(failures: FilterFailures, verdicts: Verdicts, row: int) -> list[RuleFailure]:
    broken = [
        RuleFailure(plugin.name, detail)
        for plugin in failures.at(row)
        for detail in _details(failures, plugin, row)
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
    if failures.devices:
        alike &= failures.devices.likeness == failures.devices.likeness[row]
    others = int(alike.sum()) - 1
    details = "; ".join(dict.fromkeys(each.detail for each in nearest.failures))
    if nearest.node == own_node(failures.cycle.pod):
        return f"It can run only on its own node, {nearest.node}: {details or 'an extender leaves it out'}."
    sentence = f"Nearest to fitting is {nearest.node}: {details or 'an extender leaves it out'}."
    if others:
        sentence += f" {others} more {'node fails' if others == 1 else 'nodes fail'} the same rules."
    if (reaching := failures.passing(_VOLUME_REACH))[row] and not reaching.all():
        sentence += (
            f" Its volumes can be reached from only {reaching.sum():,} of the {len(reaching):,} nodes."
        )
    return sentence
