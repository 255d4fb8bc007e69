"""Selectors, as text and in manifests, against sets."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.planning.rebalance.policy import parse_selector
from tests.fuzz.mutating import damaged, seeded
from tests.support.asking import feasible, placement, state_of
from tests.support.builders import HOSTNAME, node, pod

LABELS = {"n1": {}, "n2": {"a": "1"}, "n3": {"a": "2", "b": "1"}, "n4": {"a": "x", "b": "2"}}
CLUSTER = [
    *(node(name, labels=labels) for name, labels in LABELS.items()),
    *(pod(f"on-{name}", labels=labels, nodeName=name) for name, labels in LABELS.items()),
]
KEYS = st.sampled_from("abc")
VALUES = st.lists(st.sampled_from("12x"), min_size=1, max_size=3)
TERMS = st.lists(
    st.tuples(KEYS, st.sampled_from(["In", "NotIn"]), VALUES)
    | st.tuples(KEYS, st.sampled_from(["Exists", "DoesNotExist"]), st.just([])),
    min_size=1,
    max_size=3,
)
FORMS = {"In": "{} in ({})", "NotIn": " {} notin({}) ", "Exists": "{}", "DoesNotExist": "!{}"}


def chosen(terms):
    names = set(LABELS)
    for key, operator, values in terms:
        having = {
            name for name, labels in LABELS.items() if key in labels and labels[key] in (values or "12x")
        }
        names = names & having if operator in ("In", "Exists") else names - having
    return sorted(names)


def written(terms):
    return ",".join(FORMS[operator].format(key, ", ".join(values)) for key, operator, values in terms)


@seeded(40)
@given(TERMS)
def test_a_selector_chooses_the_same_as_text_node_affinity_and_pod_affinity(terms):
    expressions = {
        "matchExpressions": [dict(zip(("key", "operator", "values"), each, strict=True)) for each in terms]
    }
    required, state = "requiredDuringSchedulingIgnoredDuringExecution", state_of(CLUSTER)
    near = {"nodeAffinity": {required: {"nodeSelectorTerms": [expressions]}}}
    apart = {"podAntiAffinity": {required: [{"topologyKey": HOSTNAME, "labelSelector": expressions}]}}
    assert [name for name in LABELS if parse_selector(written(terms)).matches(LABELS[name])] == chosen(terms)
    assert feasible(placement(state, pod("p", affinity=near))) == chosen(terms)
    assert feasible(placement(state, pod("p", affinity=apart))) == sorted(LABELS.keys() - chosen(terms))


@seeded(100)
@given(TERMS.map(written).map(str.encode).flatmap(damaged))
def test_a_damaged_selector_is_refused_or_reads_back_the_same(text):
    selector = None
    with suppress(ValueError):
        selector = parse_selector(text.decode(errors="replace"))
    if selector and selector.requirements:
        assert parse_selector(str(selector)) == selector


def test_a_missing_comma_between_values_is_refused():
    with pytest.raises(ValueError, match="no label can have"):
        parse_selector("pool in (web db)")
