from collections.abc import Hashable, Iterator

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import SKIP, Args, Plugin, PluginError, Reads, Rejection, Skip
from scheduler_core.framework.scoring import scale_to_max
from scheduler_core.manifests.validation.basics import is_label_key, is_label_value
from scheduler_core.objects import pod as api
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.limits import MAX_RULES
from scheduler_core.objects.node import Node
from scheduler_core.objects.selectors import NodeSelector, NodeSelectorTerm, Requirement, as_int64
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

_ENFORCED, _OWN = 1, 2
_CONFLICT = Rejection.of("NodeAffinityConflict", "pod affinity terms conflict", unresolvable=True)
_NOT_A_LABEL_VALUE = (
    "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must "
    "start and end with an alphanumeric character (e.g. 'MyValue',  or 'my_value',  or '12345', regex used "
    "for validation is '(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?')"
)


def _parse_errors(term: NodeSelectorTerm) -> Iterator[str]:
    """Why upstream could not parse the term. Errors in values are in upstream's own words."""
    for index, each in enumerate(term.match_expressions):
        path, compares = f"matchExpressions[{index}]", each.operator in ("Gt", "Lt")
        if not is_label_key(each.key):
            yield f'{path}.key: "{each.key}" is not a label key'
        if len(each.values) != 1 if compares else bool(each.values) != (each.operator in ("In", "NotIn")):
            yield f"{path}: operator {each.operator} does not go with {len(each.values)} values"
        for position, value in enumerate(each.values):
            place, problem = f"{path}.values[{position}]", f'Invalid value: "{value}"'
            if compares and as_int64(value) is None:
                yield f"{place}: {problem}: for 'Gt', 'Lt' operators, the value must be an integer"
            if not is_label_value(value):
                yield f"{place}[{each.key}]: {problem}: {_NOT_A_LABEL_VALUE}"
    for index, each in enumerate(term.match_fields):
        if each.operator not in ("In", "NotIn") or len(each.values) != 1:
            yield f"matchFields[{index}]: takes In or NotIn with one value"


class NodeAffinityArgs(Args):
    """NodeAffinity's arguments."""

    added_affinity: api.NodeAffinity = api.NodeAffinity()

    def __post_init__(self) -> None:
        if self.added_affinity.rule_count > MAX_RULES:
            raise ValueError(f"addedAffinity: has more than the limit of {MAX_RULES:,} entries")
        if not all(-(2**31) <= each.weight < 2**31 for each in self.added_affinity.preferred):
            raise ValueError("addedAffinity: a weight is out of range")
        for term in self.added_affinity.terms:
            if error := next(_parse_errors(term), None):
                raise ValueError(f"addedAffinity: {error}")


class NodeAffinity(Plugin):
    """Filters and scores by nodeSelector, and by required and preferred node affinity."""

    name = "NodeAffinity"
    args_type = NodeAffinityArgs
    args: NodeAffinityArgs
    reads = Reads.NODES
    treats_replicas_alike = True
    rejections = (
        Rejection.of(
            "EnforcedNodeAffinity", "node(s) didn't match scheduler-enforced node affinity", unresolvable=True
        ),
        Rejection.of("NodeAffinity", "node(s) didn't match Pod's node affinity/selector", unresolvable=True),
    )
    wakes_on = Event.NODE_PUT
    awaits = "a matching node is added, or a node is relabelled to match"

    def signature(self, pod: PodInfo) -> Hashable:
        return pod.shape.node_rules, pod.shape.spec.affinity.node_affinity.preferred

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def pre_filter(self, cycle: Cycle) -> Skip | Rejection | frozenset[str] | None:
        spec = cycle.pod.spec
        required = spec.affinity.node_affinity.required
        if required is None:
            return None if spec.node_selector or self.args.added_affinity.required else SKIP
        names = _named_nodes(required)
        return _CONFLICT if names == frozenset() else names

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        codes = np.where(nodes.table.allowed_for(cycle.info.shape), 0, _OWN).astype(np.uint8)
        if enforced := self.args.added_affinity.required:
            codes[~nodes.table.matching(enforced)] = _ENFORCED
        return nodes.take(codes)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        node, spec = cycle.table.node(row), cycle.pod.spec
        if code == _ENFORCED:
            return [f"the profile {each}" for each in _unmet(self.args.added_affinity.required, node)]
        labels = node.metadata.labels
        return [
            f"needs {key}={value}, {_actual(labels.get(key))}"
            for key, value in spec.node_selector.items()
            if labels.get(key) != value
        ] + _unmet(spec.affinity.node_affinity.required, node)

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        own = cycle.pod.spec.affinity.node_affinity.preferred
        if not own:
            return None if self.args.added_affinity.preferred else SKIP
        if errors := [
            f"[{index}].{error}" for index, each in enumerate(own) for error in _parse_errors(each.preference)
        ]:
            raise PluginError(errors[0] if len(errors) == 1 else f"[{', '.join(errors)}]")
        return None

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
        scores = np.zeros(nodes.table.size, np.int64)
        for each in self.args.added_affinity.preferred + cycle.pod.spec.affinity.node_affinity.preferred:
            scores += each.weight * nodes.table.matching_term(each.preference)
        return nodes.take(scores)

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return scale_to_max(scores)

    def could_help(self, state: ClusterState, pod: api.Pod, change: Change) -> bool:
        matched, matches = (isinstance(node, Node) and self._matches(pod, node) for node in change)
        return matches and not matched

    def _matches(self, pod: api.Pod, node: Node) -> bool:
        return (
            pod.spec.node_selector.items() <= node.metadata.labels.items()
            and not _unmet(pod.spec.affinity.node_affinity.required, node)
            and not _unmet(self.args.added_affinity.required, node)
        )


def _named_nodes(selector: NodeSelector) -> frozenset[str] | None:
    """The only nodes that can match, if every term names some."""
    names: set[str] = set()
    for term in selector.node_selector_terms:
        sets = [
            set(each.values)
            for each in term.match_fields
            if (each.key, each.operator) == ("metadata.name", "In")
        ]
        if not sets:
            return None
        names |= set.intersection(*sets)
    return frozenset(names) if selector.node_selector_terms else None


def _unmet(selector: NodeSelector | None, node: Node) -> list[str]:
    """What the node lacks for the term that it comes nearest to. Empty if it matches."""
    if selector is None:
        return []
    nothing = ["needs a node affinity that is empty, which matches no node"]
    terms = [term for term in selector.node_selector_terms if term.match_expressions or term.match_fields]
    return min((_unmet_in(term, node) for term in terms), key=len, default=nothing)


def _unmet_in(term: NodeSelectorTerm, node: Node) -> list[str]:
    checks = [(each, node.metadata.labels.get(each.key)) for each in term.match_expressions]
    checks += [(each, node.name) for each in term.match_fields]
    return [
        f"needs {requirement}, {_actual(value)}"
        for each, value in checks
        if not (requirement := Requirement(each.key, each.operator, each.values)).accepts(value)
    ]


def _actual(value: str | None) -> str:
    return "the node has no such label" if value is None else f'the node has "{value}"'
