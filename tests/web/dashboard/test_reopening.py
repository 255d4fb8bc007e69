"""A question's form reopens exactly as it was sent, whether from the form or by REST."""

from html.parser import HTMLParser

import pytest
import yaml
from django.urls import reverse

from scheduler_core.planning import registry
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs, running
from tests.planning.test_comparison import PACKING
from tests.support.builders import ZONE, deployment, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.support.unknown_kinds import FARM
from tests.web.dashboard.visiting import Visitor
from web.dashboard.forms.base import QuestionForm
from web.dashboard.forms.questions import FORMS
from web.dashboard.forms.rows import RowsField

pytestmark = pytest.mark.usefixtures("no_progress_reports")

# YAML would read each of these values as something other than text.
NEW = pod("new", labels={"a": "1e3", "b": "y", "c": "0o7", "d": "null"})
WITH_SECRET = deployment("api", 1)
WITH_SECRET["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
DRA = pod("dra", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
SCENARIO = {"changes": [{"scale": {"kind": "Deployment", "namespace": "shop", "name": "web", "replicas": 3}}]}
POLICY = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "maxNoOfPodsToEvictTotal": 1}
SIZE = {"template": {"capacity": {"cpu": "8", "memory": "8Gi"}}, "name": "large", "max": 2, "price": 2.3}
CONFIGS = [{"name": "now"}, {"name": "packed", "config": PACKING}]
VERSION = {"kubernetesVersion": "1.38", "featureGates": {"DRADeviceTaints": False, "PodLevelResources": True}}
TYPED_VERSION = {"kubernetes_version": "1.33", "feature_gates": "PodLevelResources=true"}
REQUESTS = {
    "what-if": [
        {
            "manifests": [NEW, WITH_SECRET, FARM],
            "removed": [deployment("web", 1, "shop")],
            "scenario": SCENARIO,
        }
        | {"each": True, "explain": True, "fixes": True},
        {
            "scenario": {"changes": [{"apply": DRA}]},
            "unknowns": [{"code": "unmodelled-kind", "subject": "X a", "message": "m"}],
        },
        {"manifests": [FARM]},
    ],
    "drain": [
        {"nodes": ["a"], "selector": {ZONE: "y"}, "scenario": SCENARIO, "explain": True, "fixes": True}
    ],
    "capacity": [
        {"workloads": [{"kind": "Deployment", "namespace": "shop", "name": "web", "replicas": 2}]}
        | {"manifests": [NEW], "scenario": SCENARIO, "limit": 7, "atLeast": 0}
    ],
    "node-plan": [{"manifests": [NEW], "nodeTypes": [SIZE], "scenario": SCENARIO}],
    "outages": [{"by": "spot", "only": ["", "true"], "scenario": SCENARIO}],
    "rebalance": [
        {"goal": "empty", "nodes": ["b", "a"], "policy": POLICY},
        {"goal": "fit", "pod": "shop/big"},
        {"goal": "fit", "manifests": [NEW]},
    ],
    "compare": [
        {"configs": CONFIGS, "fromScratch": True},
        {"kubernetesVersions": ["1.36", "1.33", "1.40"]},
        {"configs": CONFIGS, "manifests": [NEW], "scenario": SCENARIO},
    ],
}
CHANGES = {
    "change": ["scale", "addSize"],
    "target": ["web", ""],
    "count": ["3", "1"],
    "new_cpu": ["", "8"],
    "new_memory": ["", "8 GiB"],
    "new_gpus": ["", "1"],
    "new_zone": ["", "x"],
    "scenario": yaml.safe_dump([{"apply": WITH_SECRET}]),
}
PASTED = CHANGES | {"manifests": yaml.safe_dump(NEW)}
TYPED = {
    "what-if": [
        PASTED | {"removed": yaml.safe_dump(pod("big", "shop")), "each": "on", "explain": "on", "fixes": "on"}
    ],
    "drain": [CHANGES | {"nodes": "node/a", "selector": "zone=y", "explain": "on", "fixes": "on"}],
    "capacity": [
        PASTED
        | {"workload": "deploy/web", "share": "2", "cpu": "1", "memory": "1Gi", "gpus": "1"}
        | {"limit": "7", "at_least": "0"}
    ],
    "node-plan": [
        PASTED
        | {"like": "a", "price": "2.30", "node_types": yaml.safe_dump([SIZE]), "type_zone": "y"}
        | {"type_cpu": "8", "type_memory": "8Gi", "type_gpus": "1", "type_price": "1"}
        | {"reserved_cpu": "1", "reserved_memory": "1Gi"}
    ],
    "outages": [CHANGES | {"by": "zone", "only": "x y"}],
    "rebalance": [
        {"goal": "balance", "low": "0", "high": "62.5", "most": "0"},
        {"goal": "empty", "nodes": "b a", "policy": yaml.safe_dump(POLICY)},
        {"goal": "fit", "pod": "big"},
        {"goal": "fit", "manifests": yaml.safe_dump(NEW)},
    ],
    "compare": [
        PASTED
        | {"pods": "pasted", "with": ["Default"], "config": yaml.safe_dump(PACKING)}
        | {"configs": yaml.safe_dump(CONFIGS), "kubernetes_versions": ["1.36"]}
    ],
}


class BrowserForms(HTMLParser):
    """What a browser would send from each form that asks, without the parts that questions.js turns off."""

    def __init__(self, page):
        super().__init__()
        self.forms, self._inputs, self._conditions, self._text = [], None, [], None
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form" and "data-suggestions" in attrs:
            self._inputs = []
        elif self._inputs is None:
            return
        elif tag == "fieldset":
            self._conditions.append(attrs.get("data-when"))
        elif tag == "option" and ("selected" in attrs or self._inputs[-1][1] is None):
            self._inputs[-1][1] = attrs["value"]
        elif "name" in attrs and (attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs):
            value = None if tag == "select" else attrs.get("value", "on" if "checked" in attrs else "")
            self._inputs.append([attrs["name"], value, list(filter(None, self._conditions))])
            self._text = self._inputs[-1] if tag == "textarea" else None

    def handle_data(self, data):
        if self._text:
            self._text[1] += data

    def handle_endtag(self, tag):
        self._text = None
        if tag == "fieldset" and self._inputs is not None:
            self._conditions.pop()
        elif tag == "form" and self._inputs is not None:
            chosen, sent = {name: value for name, value, _ in self._inputs}, {}
            for name, value, conditions in self._inputs:
                if all(
                    chosen[key] in values.split() for key, values in (each.split("=") for each in conditions)
                ):
                    sent.setdefault(name, []).append(value)
            self.forms.append(sent)
            self._inputs = None


@pytest.fixture
def prod(drain):
    nodes = node("a", zone="x", labels={"spot": ""}), node("b", zone="y", labels={"spot": "true"})
    cluster = new_cluster("prod", *nodes, deployment("web", 1, "shop"), pod("big", "shop", cpu="9"))
    drain()
    cluster.apply(priority_class("high", 9))
    return cluster


def route_of(name):
    return reverse(f"page:{name}", args=["prod"]).removeprefix("/clusters/prod/")


def send(visitor, route, form):
    response = visitor.client.post(visitor.base + route, form)
    assert response.status_code == 302, response.context["problems"]
    return Analysis.objects.latest("id")


def assert_reopens(visitor, route, first, revision, which=0):
    page = visitor.get(route, **{"like": first.code} if first.code else {"from": first.pk})
    form = BrowserForms(page.text).forms[which]
    again = send(visitor, route, form)
    assert again.pk != first.pk
    # Warnings are about the text that was read, and the form holds what came of reading it.
    assert again.request | {"warnings": ()} == first.request | {"warnings": ()}
    assert again.config == first.config
    assert form.get("revision", [""]) == [revision]
    Analysis.objects.all().delete()


@pytest.mark.parametrize("name", registry.names())
def test_every_field_of_every_question_reopens_as_it_was_sent(prod, name):
    question, visitor, route = registry.get(name), Visitor(), route_of(name)
    blank = FORMS.get(name, QuestionForm)(Cluster.objects.get(), question, None)
    config_input = blank["config"].html_name
    requests, typed = REQUESTS.get(name, [question.example]), TYPED.get(name, [])
    if name in FORMS:
        assert {"accept", "config", *VERSION}.union(*requests) >= {each.json_name for each in question.fields}
        inputs = (
            each.field.widget.names if isinstance(each.field, RowsField) else [each.html_name]
            for each in blank
        )
        assert {"accept", config_input, "revision", *TYPED_VERSION}.union(*typed) == set().union(*inputs)

    for request in requests:
        common = {"accept": ["a", "b"], "config": PACKING} | VERSION
        prod.post(f"analyses/{name}/?revision=2", request | common, 202)
        assert_reopens(visitor, route, Analysis.objects.get(), "2")
    for form in typed:
        common = {"accept": "a b", config_input: yaml.safe_dump(PACKING), "revision": "2"}
        assert_reopens(visitor, route, send(visitor, route, form | common | TYPED_VERSION), "2")


@pytest.mark.parametrize("is_recorded", [True, False], ids=["new", "saved by an earlier version"])
def test_an_answered_job_reopens_with_a_revision_only_if_it_asked_for_one(prod, is_recorded):
    for revision in ("", "0", "2"):
        prod.post(f"analyses/what-if/{revision and '?revision='}{revision}", {}, 202)
        running.run_next()
        if not is_recorded:
            Analysis.objects.update(form_inputs={})
        prod.apply(node(f"later{revision}"))
        first = Analysis.objects.get()
        assert jobs.result_of(first)
        assert_reopens(Visitor(), "scenarios/", first, revision)


def test_both_short_what_if_forms_reopen_with_what_they_do_not_usually_show(prod):
    visitor, rare = Visitor(), {"revision": "2", "accept": "a"}
    pasted = CHANGES | {"manifest": yaml.safe_dump_all([NEW, FARM]), "each": "on", "explain": "on"}
    assert_reopens(visitor, "what-if/", send(visitor, "what-if/", pasted | rare), "2")
    sized = {"name": "api", "namespace": "shop", "replicas": "1", "cpu": "1", "memory": "1Gi", "gpus": "1"}
    sized |= {"priority": "gone", "spread": "since", "selector": "a=b"}
    prod.apply(priority_class("gone", 1))
    first = send(visitor, "what-if/", sized | rare | {"revision": str(revision := prod.get()["revision"])})
    prod.delete("priority-classes/gone/")
    assert_reopens(visitor, "what-if/", first, str(revision), which=1)


def test_a_form_says_so_when_its_question_is_no_longer_kept(prod):
    assert "That question is no longer kept" in Visitor().read("drain/", **{"from": "99"})
    assert "no longer kept" not in Visitor().read("capacity/nodes/", like="a")
