import json

import pytest
from django.utils import timezone

from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs
from tests.support.builders import ZONE, deployment, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor, inputs, words

pytestmark = pytest.mark.django_db


def ask(role="viewer", **form):
    return Visitor(role).post("what-if/", **form)


def route_of(response):
    return f"what-if/{response.context['job'].code}/"


def test_a_viewer_gets_an_answer_with_victims_that_changes_nothing_and_outlasts_the_cluster_changing():
    prod = new_cluster("prod", node("n1"), priority_class("high", 9), pod("low", cpu="3", nodeName="n1"))
    answer = ask(name="urgent", replicas="1", cpu="2", priority="high")
    assert "preempts n1 Evicts default/low" in words(answer)
    assert answer.context["overlay"]["marks"]["n1"]["text"] == "+1, evicts 1"
    assert prod.column("pods/") == ["low"]

    prod.delete("pods/default/low/")
    shared = Visitor().read(route_of(answer))
    assert "Evicts default/low" in shared
    assert "The cluster has changed since" in shared


def test_the_figures_come_back_as_they_were_typed_and_can_be_asked_again():
    new_cluster("prod", node("n1", zone="x"), priority_class("high", 9))
    typed = {
        "name": "api",
        "replicas": "2",
        "cpu": "0.5",
        "priority": "high",
        "spread": ZONE,
        "selector": "a=b",
    }
    first = ask(**typed).context["job"]
    shown = inputs(Visitor().get("what-if/", like=first.code))
    assert {name: shown[name][0] for name in typed} == typed
    again = Visitor("viewer").post(f"results/{first.pk}/", action="again").context["job"]
    assert again.code not in (None, first.code)
    assert (again.request, again.state) == (first.request, "done")


def test_an_answer_is_submitted_to_its_sandbox_or_to_a_copy():
    prod = new_cluster("prod", node("n1"))
    route = route_of(ask(manifest=json.dumps(deployment("web", 2))))
    assert "a cluster named prod exists" in Visitor().submit(route, into="copy", name="prod")
    assert "Submitted to trial" in Visitor().submit(route, into="copy", name="trial")
    assert (len(prod.cluster("trial").column("pods/")), prod.column("pods/")) == (2, [])
    Visitor().submit(route, into="here")
    assert len(prod.column("pods/")) == 2


def test_no_secret_is_stored_and_what_is_stored_can_be_asked_again():
    new_cluster("prod", node("n1"))
    manifest = deployment("web", 2)
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": "hunter2"}}
    code = ask(manifest=f"{json.dumps(manifest)}\n{json.dumps(secret)}").context["job"].code
    assert "hunter2" not in str(
        [(each.request, each.form_inputs, jobs.result_json(each)) for each in Analysis.objects.all()]
    )
    again = ask(manifest=inputs(Visitor().get("what-if/", like=code))["manifest"])
    assert again.context["result"].summary["scheduled"] == 2


@pytest.mark.parametrize(
    ("form", "complaint"),
    [
        ({"manifest": "kind: Pod\r\nmetadata:\r\n  name: [a\r\nspec: {}"}, "Line 4"),
        ({"manifest": " "}, "That was refused"),
        ({"manifest": "a\0"}, "NUL"),
        ({"replicas": "²"}, "Replicas: Enter a whole number"),
        ({"cpu": "two"}, "'two' is not a quantity"),
        ({"selector": "ssd"}, "write it like disk=ssd"),
    ],
)
def test_bad_input_is_named_and_not_stored(form, complaint):
    new_cluster("prod", node("n1"))
    assert complaint in words(ask(**form))
    assert not Analysis.objects.exists()


def test_saved_answers_are_bounded_in_size_number_and_age(monkeypatch):
    monkeypatch.setattr("scheduler_core.planning.what_if.result.MAX_SHOWN", 2)
    monkeypatch.setattr(jobs, "KEPT_PER_CLUSTER", 2)
    new_cluster("prod", node("n1"))
    oldest, _, newest = (ask(replicas="5") for _ in range(3))
    assert [each.outcome for each in newest.context["result"].placements] == [
        "unschedulable",
        "scheduled",
    ]
    assert "Scheduled 4 of 5 pods" in words(newest)
    Visitor().get(route_of(oldest), 404)
    Analysis.objects.update(finished_at=timezone.now() - jobs.SHARED_FOR)
    jobs.trim(Cluster.objects.get())
    assert not Analysis.objects.exists()
