"""The nodes as columns. A table never changes, so forks share it and all that has been derived from it."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from hashlib import blake2b
from itertools import zip_longest

import numpy as np

from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node, Taint
from scheduler_core.objects.pod import Toleration
from scheduler_core.objects.quantity import whole
from scheduler_core.objects.requests import Amounts, counted, thousandths
from scheduler_core.objects.selectors import (
    NodeSelector,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    Requirement,
    Selector,
)
from scheduler_core.state.arrays import Column, Ints, Mask, Memo, cache_capacity
from scheduler_core.state.pod_info import PODS, PodShape

BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")


class NodeInfo:
    """A node compiled for scheduling. It outlives the tables that list it."""

    __slots__ = ("allocatable", "images", "name_hash", "node", "ready")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.ready = node.ready
        allocatable = node.status.allocatable
        self.allocatable: Amounts = {
            **counted(thousandths(allocatable)),
            PODS: whole(allocatable.get(PODS, "0")),
        }
        self.images = {
            name: image.size_bytes for image in reversed(node.status.images) for name in image.names
        }
        self.name_hash = int.from_bytes(blake2b(node.name.encode(), digest_size=4).digest())
        """A number drawn from the name, for breaking ties the same way wherever the node's row is."""


def _hardware(node: Node) -> tuple[object, ...]:
    return node.metadata, node.status.allocatable, node.status.capacity, node.status.images


class LabelDomains:
    """The nodes grouped by their value of one label. Each group is a domain; domain 0 lacks the label."""

    def __init__(self, values: Iterable[str | None]) -> None:
        numbers: dict[str | None, int] = {None: 0}
        self.of_node: Ints = np.array([numbers.setdefault(each, len(numbers)) for each in values], np.int64)
        self.values = list(numbers)
        self.number_of = numbers
        self.present: Mask = self.of_node != 0
        self.everywhere = bool(self.present.all())
        self._one_node_each = len(numbers) - 1 == np.count_nonzero(self.present)

    def totals(self, counts: Column) -> Ints:
        """Per domain, the sum of its nodes' counts."""
        return np.bincount(self.of_node, counts, len(self.values)).astype(np.int64)

    def around(self, counts: Ints) -> Ints:
        """Per node, the sum of the counts in its domain, and 0 where it has none."""
        if self._one_node_each:
            return counts if self.everywhere else counts * self.present
        totals = self.totals(counts)
        totals[0] = 0
        return totals[self.of_node]


class NodeTable:
    """All nodes of a cluster, one row each, in name order. Treat every array as read-only."""

    def __init__(self, infos: Iterable[NodeInfo] = ()) -> None:
        self.infos = sorted(infos, key=lambda info: info.node.metadata.name)
        self.names = [info.node.metadata.name for info in self.infos]
        self.row_of = {name: row for row, name in enumerate(self.names)}
        self.size = len(self.names)
        self.memo = Memo(cache_capacity(self.size))
        self.stable_memo = Memo(cache_capacity(self.size))
        """For values that do not depend on taints, cordons or conditions. It is kept when those change."""

    def edited(self, edits: Mapping[str, Node | None]) -> "NodeTable":
        """A new table with these nodes put in, or taken out where the value is None."""
        infos = list(self.infos)
        for name, node in edits.items():
            row = self.row_of.get(name)
            if row is None or node is None or _hardware(node) != _hardware(infos[row].node):
                kept = [info for info in self.infos if info.node.metadata.name not in edits]
                return NodeTable([*kept, *(NodeInfo(each) for each in edits.values() if each)])
            infos[row] = NodeInfo(node)
        table = copy(self)
        table.infos, table.memo = infos, Memo(cache_capacity(self.size))
        vars(table).pop("_rows_by_taint", None)
        return table

    def node(self, row: int) -> Node:
        return self.infos[row].node

    def allocatable(self, resource: str) -> Ints:
        return self.stable_memo.get(
            ("allocatable", resource),
            lambda: np.array([info.allocatable.get(resource, 0) for info in self.infos], np.int64),
        )

    def domains(self, label: str) -> LabelDomains:
        return self.stable_memo.get(
            ("domains", label),
            lambda: LabelDomains(info.node.metadata.labels.get(label) for info in self.infos),
        )

    @cached_property
    def name_hashes(self) -> Column:
        return self.stable_memo.get(
            "name hashes", lambda: np.array([info.name_hash for info in self.infos], np.uint32)
        )

    @cached_property
    def all_rows(self) -> Ints:
        return np.arange(self.size)

    @cached_property
    def scan_order(self) -> Ints:
        """The order in which kube-scheduler examines nodes: one from each zone in turn."""
        zones: dict[tuple[str, str], list[int]] = {}
        for row, info in enumerate(self.infos):
            labels = info.node.metadata.labels
            region = labels.get(BETA_REGION, labels.get(REGION, ""))
            zones.setdefault((region, labels.get(BETA_ZONE, labels.get(ZONE, ""))), []).append(row)
        rounds = zip_longest(*zones.values())
        return np.array([row for each in rounds for row in each if row is not None], np.int64)

    @cached_property
    def _rows_by_taint(self) -> dict[Taint, list[int]]:
        return grouped((taint, row) for row, info in enumerate(self.infos) for taint in info.node.spec.taints)

    def untolerated(self, tolerations: tuple[Toleration, ...], effects: tuple[str, ...]) -> Ints:
        """Per node, how many of its taints with these effects no toleration covers."""

        def count() -> Ints:
            counts = np.zeros(self.size, np.int64)
            for taint, rows in self._rows_by_taint.items():
                if taint.effect in effects and not any(each.covers(taint) for each in tolerations):
                    np.add.at(counts, rows, 1)
            return counts

        return self.memo.get(("untolerated", tolerations, effects), count)

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        mask[[self.row_of[name] for name in names if name in self.row_of]] = True
        return mask

    def meeting(self, requirement: Requirement) -> Mask:
        domains = self.domains(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            accepted = np.zeros(len(domains.values), np.bool_)
            listed = [domains.number_of[each] for each in requirement.values if each in domains.number_of]
            accepted[listed] = True
            accepted ^= requirement.operator == "NotIn"
        else:
            accepted = np.array([requirement.accepts(value) for value in domains.values])
        return accepted[domains.of_node]

    def selected(self, selector: Selector) -> Mask:
        mask = np.ones(self.size, np.bool_)
        for requirement in selector.requirements:
            mask &= self.meeting(requirement)
        return mask

    def matching_term(self, term: NodeSelectorTerm, with_fields: bool = True) -> Mask:
        """The nodes that match a term. An empty term matches none, nor does one that cannot be parsed."""
        mask = np.full(self.size, bool(term.match_expressions or term.match_fields))
        for each in term.match_expressions:
            mask &= self.meeting(Requirement(each.key, each.operator, each.values))
        for each in term.match_fields if with_fields else ():
            mask &= self._with_field(each)
        return mask

    def matching(self, selector: NodeSelector, with_fields: bool = True) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        for term in selector.node_selector_terms:
            mask |= self.matching_term(term, with_fields)
        return mask

    def allowed_for(self, shape: PodShape) -> Mask:
        """The nodes that pass a pod's nodeSelector and required node affinity."""

        def match() -> Mask:
            mask = self.selected(Selector.of_labels(shape.spec.node_selector))
            required = shape.spec.affinity.node_affinity.required
            return mask if required is None else mask & self.matching(required)

        return self.stable_memo.get(("allowed", shape.node_rules), match)

    def _with_field(self, requirement: NodeSelectorRequirement) -> Mask:
        if len(requirement.values) != 1 or requirement.operator not in ("In", "NotIn"):
            return np.zeros(self.size, np.bool_)
        equal = self.named(requirement.values if requirement.key == "metadata.name" else ())
        return equal if requirement.operator == "In" else ~equal
