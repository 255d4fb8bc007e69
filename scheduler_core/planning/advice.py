"""Advice on a pod's rules: those that can never hold, and those too many to reason about."""

import re
from collections.abc import Iterator, Sequence

from scheduler_core.manifests.schema import did_you_mean, nearest
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.objects.selectors import (
    NOTHING,
    NodeSelectorRequirement,
    NodeSelectorTerm,
    Requirement,
    Selector,
    as_int64,
)
from scheduler_core.planning.question import some
from scheduler_core.plugins.spread_rules import HARD, own_rules
from scheduler_core.state import ClusterState
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo

MAX_NODE_RULES = 10
_MAX_COMPARED = 200
_MAX_ADVICE = 50
_NO_AFFINITY = PodSpec().affinity
_VARIANTS = re.compile(r"east|west|north|south|central|x*large|medium|small|amd|arm|[cgt]pu")
"""With digits and single letters, what tells one zone, size or architecture from the next."""


def advice(state: ClusterState, pods: Sequence[Pod]) -> list[str]:
    """One line for each finding, naming the pods that it is about."""
    known: dict[object, list[str]] = {}
    found: dict[str, list[str]] = {}
    for pod in interruptible(pods):
        spec = pod.spec
        if spec.node_selector or spec.topology_spread_constraints or spec.affinity != _NO_AFFINITY:
            info = PodInfo(pod)
            if (likeness := (info.shape, info.identity)) not in known:
                known[likeness] = list(_findings(state.nodes, info))
            for finding in known[likeness]:
                found.setdefault(finding, []).append(pod.key)
    lines = [f"{some(keys)}: {finding}" for finding, keys in found.items()]
    untold = len(lines) - _MAX_ADVICE
    return [*lines[:_MAX_ADVICE], f"{untold:,} more pieces of advice are not shown"] if untold > 0 else lines


def _findings(table: NodeTable, info: PodInfo) -> Iterator[str]:
    affinity = info.shape.spec.affinity.node_affinity
    required = affinity.required.node_selector_terms if affinity.required else ()
    rules = sum(len(each.match_expressions) + len(each.match_fields) for each in affinity.terms)
    if rules > MAX_NODE_RULES:
        yield (
            f"{rules} node affinity rules are more than {MAX_NODE_RULES}, which is hard to reason about; "
            "label the nodes that qualify, and select that label"
        )
    selector = Selector.of_labels(info.shape.spec.node_selector).requirements
    if flaw := _flaw(table, selector):
        yield f"the nodeSelector {flaw}"
    # Terms are alternatives. While one holds, another that merely matches no node is no fault.
    one_holds = any(table.matching_term(term).any() for term in required)
    for number, term in enumerate(required, 1):
        if flaw := _term_flaw(table, term, selector, only_typos=one_holds):
            yield f"required node affinity term {number} {flaw}"
    for number, each in enumerate(affinity.preferred, 1):
        if flaw := _contradiction(_as_rules(each.preference.match_expressions)):
            yield f"preferred node affinity term {number} {flaw}"
    yield from _about_pod_terms(table, info)
    yield from _about_spread(table, info.pod)


def _as_rules(requirements: Sequence[NodeSelectorRequirement]) -> list[Requirement]:
    return [Requirement(each.key, each.operator, each.values) for each in requirements]


def _term_flaw(
    table: NodeTable, term: NodeSelectorTerm, selector: tuple[Requirement, ...], only_typos: bool
) -> str | None:
    own, names = _as_rules(term.match_expressions), _as_rules(term.match_fields)
    if not own and not names:
        return "can never hold: an empty term matches no node"
    return _contradiction([*selector, *own, *names]) or _flaw(table, own, only_typos)


def _contradiction(requirements: Sequence[Requirement]) -> str | None:
    for key in dict.fromkeys(each.key for each in requirements):
        rules = [each for each in requirements if each.key == key]
        named = [value for each in rules for value in each.values]
        bounds = [bound for each in named if (bound := as_int64(each)) is not None]
        # If any value satisfies them all, one of these does.
        near = (str(bound + step) for bound in bounds for step in (-1, 1))
        if not any(all(each.accepts(value) for each in rules) for value in (None, "\0", *named, *near)):
            return f"can never hold: no node can have {' and '.join(map(str, rules))}"
    return None


def _flaw(table: NodeTable, requirements: Sequence[Requirement], only_typos: bool = False) -> str | None:
    for each in requirements if table.size else ():
        if not table.meeting(each).any():
            values = [value for value in table.domains(each.key).values[:_MAX_COMPARED] if value]
            hint = _value_hint(each.values[0], values) if each.operator == "In" and each.values else ""
            hint = hint if values else _key_hint(table, each.key)
            if hint or not only_typos:
                return f"cannot hold in this cluster: no node has {each}{hint}"
    return None


def _value_hint(value: str, values: list[str]) -> str:
    """No hint for a value that is sound and merely absent, such as arm64 or one more zone."""
    meant = nearest(value, values) or ""
    is_sibling = _family(value) == _family(meant) and _letters_and_digits(value) != _letters_and_digits(meant)
    return "" if is_sibling else did_you_mean(value, values)


def _family(value: str) -> list[str]:
    return re.findall(r"[a-z]{3,}", _VARIANTS.sub(" ", re.sub(r"\d+(?:[a-z]{1,3}\b)?", " ", value.lower())))


def _letters_and_digits(value: str) -> str:
    return "".join(filter(str.isalnum, value.lower()))


def _key_hint(table: NodeTable, key: str) -> str:
    keys = table.memo.get(
        "label keys", lambda: sorted({k for each in table.infos for k in each.node.metadata.labels})
    )
    return did_you_mean(key, keys[:_MAX_COMPARED], 0.85)


def _about_pod_terms(table: NodeTable, info: PodInfo) -> Iterator[str]:
    terms = info.shape.terms
    for term in (each for each in terms if each.role == "required"):
        key = term.topology_key
        if term.selector == NOTHING:
            yield "a required pod affinity can never hold: without a labelSelector it matches no pod"
        elif table.size and not table.domains(key).present.any():
            yield f"the pod affinity cannot hold in this cluster: no node has {key}{_key_hint(table, key)}"
        elif any(
            other.role == "forbidden"
            and (other.topology_key, other.namespaces, other.namespace_selector)
            == (key, term.namespaces, term.namespace_selector)
            and set(other.selector.requirements) <= set(term.selector.requirements)
            for other in terms
        ):
            yield f"it must both join and avoid pods with {term.selector} by {key}, which can never hold"


def _about_spread(table: NodeTable, pod: Pod) -> Iterator[str]:
    for constraint, selector in own_rules(pod, HARD) if table.size else ():
        key, wanted = constraint.topology_key, constraint.min_domains or 1
        domains = len(table.domains(key).values) - 1
        if not domains:
            yield f"the spread cannot hold in this cluster: no node has {key}{_key_hint(table, key)}"
        elif not selector.matches(pod.metadata.labels):
            yield f"the spread over {key} selects {selector}, which leaves out the pod itself"
        elif domains < wanted:
            yield (
                f"the spread over {key} asks for minDomains {wanted} and the cluster has {domains}, "
                f"so no more than {domains * constraint.max_skew} such pods can be placed"
            )
