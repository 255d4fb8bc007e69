"""`matchLabelKeys` and `mismatchLabelKeys`, which the API server turns into a new pod's selectors."""

from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.objects.meta import Labels
from scheduler_core.objects.pod import PodAffinity, PodAffinityTerm, PodSpec, SpreadConstraint
from scheduler_core.objects.releases import DEFAULT_RELEASE, Release
from scheduler_core.objects.selectors import LabelSelectorRequirement

Term = TypeVar("Term", PodAffinityTerm, SpreadConstraint)

_BLANK = PodSpec()


def has_label_keys(spec: PodSpec) -> bool:
    if spec.affinity is _BLANK.affinity and not spec.topology_spread_constraints:
        return False
    terms = spec.affinity.pod_terms
    return any(each.match_label_keys or each.mismatch_label_keys for each in terms) or any(
        each.match_label_keys for each in spec.topology_spread_constraints
    )


def _narrowed(term: Term, labels: Labels) -> Term:
    selector = term.label_selector
    if selector is None:
        return term
    more = [
        LabelSelectorRequirement(key, "In", (labels[key],)) for key in term.match_label_keys if key in labels
    ]
    if isinstance(term, PodAffinityTerm):
        keys = term.mismatch_label_keys
        more += [LabelSelectorRequirement(key, "NotIn", (labels[key],)) for key in keys if key in labels]
    added = tuple(each for each in more if each not in selector.match_expressions)
    return replace(
        term, label_selector=replace(selector, match_expressions=selector.match_expressions + added)
    )


def _each_narrowed(affinity: PodAffinity, labels: Labels) -> PodAffinity:
    preferred = (
        replace(each, pod_affinity_term=_narrowed(each.pod_affinity_term, labels))
        for each in affinity.preferred
    )
    return PodAffinity(tuple(_narrowed(each, labels) for each in affinity.required), tuple(preferred))


def with_label_keys(spec: PodSpec, labels: Labels, release: Release = DEFAULT_RELEASE) -> PodSpec:
    affinity = replace(
        spec.affinity,
        pod_affinity=_each_narrowed(spec.affinity.pod_affinity, labels),
        pod_anti_affinity=_each_narrowed(spec.affinity.pod_anti_affinity, labels),
    )
    constraints = spec.topology_spread_constraints
    if release.has("MatchLabelKeysInPodTopologySpreadSelectorMerge"):  # Otherwise the scheduler merges them.
        constraints = tuple(_narrowed(each, labels) for each in constraints)
    return replace(spec, affinity=affinity, topology_spread_constraints=constraints)
