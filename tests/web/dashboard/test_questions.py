"""The questions' forms and results, and the pages for the past."""

import re
from typing import Annotated, Literal

import pytest
import yaml
from django.http import QueryDict
from django.urls import reverse
from msgspec import Meta

from api import allowance
from scheduler_core.planning import registry
from scheduler_core.planning.question import QuestionRequest, QuestionResult
from scheduler_core.store.models import Analysis, Attempt, Cluster, SavedHeadroom
from tasks.analyses import headroom, jobs, running
from tests.planning.test_comparison import PACKING
from tests.support.builders import ZONE, deployment, node, pod, resource
from tests.support.callers import new_cluster
from tests.tasks.test_past import compact
from tests.web.dashboard.visiting import Visitor, inputs, words
from web.dashboard.forms.base import QuestionForm

pytestmark = pytest.mark.usefixtures("no_progress_reports")

WEB = "Deployment default/web"
GROW = {"change": "scale", "target": WEB, "count": "13"}
LARGE = {"type_cpu": "8", "type_memory": "16Gi", "reserved_cpu": "2", "type_price": "0.5"}
SCALED = {"changes": [{"scale": {"kind": "Deployment", "name": "web", "replicas": 9}}]}
FROM_THE_API = {
    "what-if": {"scenario": SCALED, "manifests": [pod("p")], "each": True, "config": PACKING},
    "capacity": {"workloads": [{"kind": "Deployment", "name": "web", "replicas": 2}], "limit": 7},
    "node-plan": {"scenario": SCALED, "nodeTypes": [{"like": "a", "max": 3, "labels": {"k": "v"}}]},
    "drain": {"nodes": ["a"], "selector": {ZONE: "y"}, "accept": ["unknown-owner"]},
    "outages": {"by": "zone", "only": ["x", "y"]},
}
FORMS = ["scenarios/", "drain/", "capacity/", "capacity/nodes/", "outages/", "rebalancing/", "compare/"]


@pytest.fixture
def prod(drain):
    """Node a is full, and b, which came later, is empty."""
    cluster = new_cluster("prod", node("a", zone="x"), deployment("web", 4))
    drain()
    cluster.apply(node("b", zone="y"))
    drain()
    return cluster


def ask(visitor, route, **form):
    """The result's route."""
    assert "You can leave this page" in visitor.submit(route, **form)
    running.run_next()
    return f"results/{Analysis.objects.latest('id').pk}/"


@pytest.mark.parametrize(
    ("route", "form", "shown"),
    [
        ("scenarios/", {"change": "fail", "target": f"{ZONE}=x"}, "Scheduled 4"),
        ("scenarios/", GROW | {"fixes": "on"}, "Add 2 nodes like"),
        (
            "scenarios/",
            {"change": ["addNodes", "drain"], "target": ["b", "a, b"], "count": ["", "7"]},
            "scheduled a b-new-1",
        ),
        ("scenarios/", {"scenario": yaml.safe_dump([{"apply": pod("p", cpu="5")}])}, "Unschedulable 1"),
        (
            "scenarios/",
            {"change": ["fail", "wait", "drain"], "target": ["a", "", "b"]},
            "Fail a, Wait, Drain b",
        ),
        ("scenarios/", {"removed": yaml.safe_dump(deployment("web", 4))}, f"Remove {WEB}"),
        ("drain/", {"selector": f"{ZONE}=x"}, "Scheduled 4"),
        ("capacity/", {"workload": WEB, "at_least": "5"}, "More replicas that fit 4 5 would be enough"),
        ("capacity/", {"workload": WEB, "share": "1", "cpu": "1"}, "More sets of the mix that fit 2"),
        ("capacity/", {"manifests": yaml.safe_dump(pod("p", cpu="3"))}, "More replicas that fit 1"),
        ("capacity/nodes/", GROW | LARGE | {"like": "a", "price": "0.3"}, "Nodes to add 1 The cheapest"),
        ("outages/", {"by": "zone", "only": "x"}, "x 1 node 0 4 interrupts"),
        ("rebalancing/", {"low": "20", "high": "75", "most": "5"}, "Moves 2 The policy is then Met"),
        ("rebalancing/", {"goal": "empty", "nodes": "a"}, "100% → 0%"),
        ("rebalancing/", {"goal": "fit", "manifests": yaml.safe_dump(pod("p"))}, "The pod then goes to b"),
        (
            "compare/",
            {"with": ["Packing", "GPU packing"], "config": yaml.safe_dump(PACKING), "pods": "all"},
            "Pasted 4 placed on 1 node",
        ),
    ],
)
def test_a_form_is_answered_and_can_be_filled_in_again_from_its_result(prod, route, form, shown):
    viewer = Visitor("viewer")
    assert shown in viewer.read(ask(viewer, route, **form))
    first = Analysis.objects.get()
    refilled = inputs(viewer.get(route, **{"from": first.pk}))
    for name in form.keys() - {"manifests", "removed", "scenario", "config"}:
        assert refilled[name] == (form[name] if isinstance(form[name], list) else [form[name]])
    ask(viewer, route, **refilled)
    assert Analysis.objects.latest("id").request == first.request


@pytest.mark.parametrize("name", registry.names())
def test_every_question_has_a_page_that_reopens_a_request_from_the_api(prod, name):
    visitor, route = Visitor(), reverse(f"page:{name}", args=["prod"]).removeprefix("/clusters/prod/")
    first = prod.post(f"analyses/{name}/", FROM_THE_API.get(name, registry.get(name).example), status=202)
    running.run_next()
    assert "simulated" in visitor.read(f"results/{first['id']}/")
    ask(visitor, route, **inputs(visitor.get(route, **{"from": first["id"]})))
    asked, again = Analysis.objects.order_by("id")
    assert jobs.request_of(again) == jobs.request_of(asked)


@pytest.mark.parametrize("revision", ["", "2"])
def test_a_form_reopens_with_the_revision_that_was_typed(prod, revision):
    ask(Visitor(), "outages/", revision=revision)
    assert inputs(Visitor().get("outages/", **{"from": Analysis.objects.get().pk}))["revision"] == [revision]


def test_a_scenarios_result_has_what_a_shared_what_if_has(prod):
    selector = {"matchLabels": {"app": "web"}}
    budget = resource(
        "policy/v1", "PodDisruptionBudget", "web", spec={"maxUnavailable": 0, "selector": selector}
    )
    prod.apply(budget, pod("bare", nodeName="b"))
    visitor = Visitor()
    changes = {"change": ["drain", "fail"], "target": ["a", "b"]}
    route = ask(visitor, "scenarios/", **changes, manifests=yaml.safe_dump(pod("new")))
    page = visitor.get(route)
    for shown in (
        "Place Pod default/new",
        "First: Drain a, Fail b",
        "blocked a Budget default/web",
        "default/bare lost b",
        route,
    ):
        assert shown in words(page)
    assert {node: mark["text"] for node, mark in page.context["overlay"]["marks"].items()} == {
        "a": "4 blocked",
        "b": "1 out",
    }
    assert "Change the cluster, in this order: Drain a, Fail b" in words(page)
    Visitor("viewer").post(route, 403, into="here")
    assert "Submitted to prod" in visitor.submit(route, into="here")
    assert "new" in prod.column("pods/")


def test_a_link_fills_in_a_form(prod):
    query = {"change": ["drain", "scale"], "target": ["a", WEB], "count": ["", "3"], "by": ["disk"]}
    shown = inputs(Visitor().get("outages/", **query))
    assert {name: shown[name] for name in query} == query


def test_errors_stand_beside_their_fields_and_what_was_typed_is_kept(prod):
    typed = {"like": ["a", "b"], "price": ["1", "cheap"], "manifests": ["\nkind: [Pod"]}
    page = Visitor().post("capacity/nodes/", **typed)
    assert {name: inputs(page)[name] for name in typed} == typed
    assert re.search(r'value="cheap"[^>]*>\s*<span class="error">Enter a number', page.text)
    assert re.search(r'</textarea>\s*<span class="error">Line [23]: ', page.text)


def test_no_secret_is_stored_with_the_inputs(prod):
    leaky = pod("p")
    leaky["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    scenario = yaml.safe_dump([{"apply": leaky}])
    ask(Visitor(), "capacity/", **GROW, cpu="1", manifests=yaml.safe_dump(leaky), scenario=scenario)
    policy = yaml.safe_dump({"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"})
    config_map = {"kind": "ConfigMap", "data": {"policy.yaml": policy, "token": "hunter2"}}
    ask(Visitor(), "rebalancing/", policy=yaml.safe_dump(config_map))
    assert "name: p" in Analysis.objects.earliest("id").form_inputs["manifests"]
    assert "hunter2" not in str(list(Analysis.objects.values("request", "form_inputs")))


class TrialRequest(QuestionRequest):
    """A request with one field of each kind."""

    name: str
    depth: Annotated[int, Meta(ge=1)] = 3
    share: float = 0.5
    mode: Literal["fast", "slow"] = "fast"
    strict: bool = True
    zones: tuple[str, ...] = ()
    sizes: tuple[int, ...] = ()
    labels: dict[str, str] = {}


def test_a_new_request_gets_a_form_with_no_code_of_its_own(prod):
    question = registry.Question("trial", "Trial", TrialRequest, QuestionResult, print)

    def form(query):
        return QuestionForm(Cluster.objects.get(), question, QueryDict(query))

    good = form("name=a&share=0&mode=slow&zones=x, y&sizes=1 2&labels=k: v")
    assert good.is_valid()
    assert good.request == TrialRequest("a", 3, 0, "slow", False, ("x", "y"), (1, 2), {"k": "v"})
    assert form("depth=0&mode=no").errors.keys() == {"name", "depth", "mode"}
    assert form("name=a&labels=[1]").errors.keys() == {"labels"}


@pytest.mark.parametrize(
    ("route", "form", "cause"),
    [
        ("scenarios/", {"change": "drain"}, "Changes: row 1: What: This field is required"),
        ("scenarios/", {"change": "scale", "target": "wbe", "count": "1"}, "has no workload wbe"),
        ("scenarios/", {"change": "fail", "target": "a zone=x"}, "either nodes' names, or labels"),
        ("capacity/", {}, "Choose a workload"),
        ("capacity/", {"cpu": "lots"}, "'lots' is not a quantity"),
        ("capacity/nodes/", {"type_cpu": "4"}, "needs both CPU and memory"),
        ("outages/", {"revision": "²"}, "At revision: Enter a whole number"),
        ("rebalancing/", {"low": "20"}, "Overused above: Give both thresholds"),
        ("rebalancing/", {"most": "1", "policy": "{}"}, "A pasted policy has its own"),
        ("compare/", {"config": "[1]"}, "A configuration to compare: KubeSchedulerConfiguration: expected"),
        ("compare/", {"configs": "5"}, "Configuration: [0]: expected"),
        ("capacity/nodes/", {"node_types": "5"}, "nodeTypes: expected a list"),
        ("outages/", {"revision": "99"}, "At revision: "),
        ("outages/", {"config": "profiles: 5"}, "Scheduler configuration: "),
    ],
)
def test_a_bad_form_is_shown_again_with_the_cause(prod, route, form, cause):
    assert cause in Visitor().submit(route, **form).partition("That was refused")[2][:300]
    assert not Analysis.objects.exists()


def test_the_pages_open_on_an_empty_cluster_and_keep_nonsense_as_text(db):
    new_cluster()
    nonsense = dict.fromkeys(
        ["from", "revision", "time", "page", "by", "goal", "target", "change", "workload"], '"><i>²'
    )
    for route in (*FORMS, "results/", "history/"):
        Visitor().get(route)
        assert "<i>" not in Visitor().get(route, **nonsense).text
    assert "the cluster has no nodes" in Visitor().read(ask(Visitor(), "outages/"))
    assert "0 placed" in Visitor().read(ask(Visitor(), "compare/", **{"with": "Packing"}))


def test_only_an_operator_applies_a_plan_or_saves_a_question(prod):
    viewer, operator = Visitor("viewer"), Visitor()
    plan, count = ask(viewer, "rebalancing/"), ask(viewer, "capacity/", workload=WEB)
    assert "Apply to" not in viewer.read(plan)
    viewer.post(plan, 403, action="apply")
    viewer.post(count, 403, action="save", name="web")
    assert "prod is at revision" in operator.submit(plan, action="apply")
    assert "out of date" in operator.submit(plan, action="apply")
    operator.post(count, action="save", name="web")
    headroom.refresh_next()
    assert "web 4 more" in viewer.read("capacity/")
    viewer.post("capacity/saved/web/delete/", 403)
    operator.post("capacity/saved/web/delete/")
    assert not SavedHeadroom.objects.exists()


def test_a_waiting_question_can_be_cancelled_and_asked_again(prod):
    viewer = Visitor("viewer")
    viewer.post("outages/", by="zone")
    route = f"results/{Analysis.objects.get().pk}/"
    assert "It was cancelled" in viewer.submit(route, action="cancel")
    assert "Each zone fails in turn" in viewer.submit(route, action="again")
    assert list(Analysis.objects.order_by("id").values_list("state", flat=True)) == ["cancelled", "waiting"]


def test_a_pending_pods_page_gets_fixes_with_their_patches(prod):
    prod.apply(pod("big", cpu="5"))
    assert "/fixes/default/big/" in Visitor().get("pods/default/big/").text
    assert '"value": "4"' in Visitor("viewer").read("fixes/default/big/")
    fixes = prod.get("pods/default/big/describe/?fixes=true")["diagnosis"]["fixes"]
    assert (fixes[0]["node"], fixes[0]["patch"][0]["value"]) == ("b", "4")


def test_the_past_is_shown_forked_and_replayed_until_it_is_gone(prod):
    visitor, replay = Visitor(), f"attempts/{Attempt.objects.latest('id').pk}/"
    assert replay in visitor.get("history/", revision=2).text
    assert "as old as that" in visitor.read("history/", time="2001-01-01T00:00")
    assert f"Revision {prod.get()['revision']} by the user" in visitor.read(
        "history/", time="2999-01-01T00:00"
    )
    assert len(visitor.get("history/1/map.json").json()["groups"]) == 1
    assert "The replay is exact" in visitor.read(replay)
    assert "a copy of prod as it was" in visitor.submit("history/", name="then", revision=1)
    assert prod.cluster("then").column("nodes/") == ["a"]
    result = ask(visitor, "capacity/", workload=WEB, revision=2)
    compact("prod")
    assert "More replicas that fit 0" in visitor.read(result)
    assert "no longer kept" in visitor.read(replay)
    assert "no longer kept" in visitor.read("history/", revision=1)
    visitor.get("history/1/map.json", 410)


def test_the_pages_share_the_rate_limit(prod, settings, monkeypatch):
    settings.QUESTIONS_PER_MINUTE = 1
    monkeypatch.setattr(allowance, "_repaid_at", {})
    Visitor().post("outages/")
    for route in ("outages/", "what-if/"):
        refused = Visitor().post(route, 429)
        assert f"Try again in {refused['Retry-After']} s" in words(refused)
