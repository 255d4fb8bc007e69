"""A result's map shows the state afterwards."""

import pytest

from api import questions
from scheduler_core.planning import afterwards
from scheduler_core.planning.what_if import result as what_if_result
from scheduler_core.planning.what_if.question import QUESTION
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import running
from tasks.analyses.questions import read
from tests.support.builders import ZONE, deployment, node, pod
from tests.support.callers import new_cluster, user
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.usefixtures("no_progress_reports")

ZONE_FAILS = {"fail": {"selector": {ZONE: "x"}}}
ONE_MORE = {"addNodes": {"like": "b"}}


@pytest.fixture
def prod(drain):
    """Node a is full, and b, which came later, is empty."""
    cluster = new_cluster("prod", node("a", zone="x"), deployment("web", 4))
    drain()
    cluster.apply(node("b", zone="y"))
    return cluster


def page_of(prod, question, **request):
    job = prod.post(f"analyses/{question}/", request, 202)
    running.run_next()
    return Visitor().get(f"results/{job['id']}/")


def drawn(page):
    assert "<node-map" in page.text
    return {
        each["name"]: each
        for group in page.context["overlay"]["picture"]["groups"]
        for each in group["nodes"]
    }


def cores(page):
    """By node, with `new` for one that the answer adds."""
    return {
        "new" if each.get("change") == "new" else name: each["requested"][0] / 1000
        for name, each in drawn(page).items()
    }


def scenario(*changes):
    return {"scenario": {"changes": list(changes)}}


@pytest.mark.parametrize(
    ("question", "asked", "expected"),
    [
        ("what-if", scenario(ZONE_FAILS, ONE_MORE), {"a": 0, "b": 2, "new": 2}),
        ("what-if", scenario({"delete": {"kind": "Node", "name": "a"}}), {"a": 0, "b": 4}),
        ("drain", {"nodes": ["a"]}, {"a": 0, "b": 4}),
        ("rebalance", {"goal": "fit", "manifests": [pod("p", nodeSelector={ZONE: "x"})]}, {"a": 4, "b": 1}),
        ("node-plan", {"manifests": [deployment("more", 2, cpu="3")]}, {"a": 4, "b": 3, "new": 3}),
        (
            "capacity",
            {"manifests": [pod("p", cpu="1500m")], **scenario(ONE_MORE)},
            {"a": 4, "b": 3, "new": 3},
        ),
        ("capacity", {"manifests": [pod("p"), pod("q", cpu="2")]}, {"a": 4, "b": 3}),
        ("outages", scenario(ONE_MORE), {"a": 4, "b": 0, "new": 0}),
    ],
)
def test_each_questions_map_has_the_loads_and_the_nodes_afterwards(prod, question, asked, expected):
    page = page_of(prod, question, **asked)
    assert cores(page) == expected
    for each in drawn(page).values():
        staying = (pod["requests"][0] for pod in each["residents"] if pod["move"] != "leaves")
        assert sum(staying) == each["requested"][0]


def test_tiles_are_right_when_few_placements_are_saved_and_the_cluster_has_changed(prod, monkeypatch):
    monkeypatch.setattr(afterwards, "DETAIL_NODES", 1)
    monkeypatch.setattr(what_if_result, "MAX_SHOWN", 1)
    request = read(Cluster.objects.get(), QUESTION, scenario(ZONE_FAILS))
    job = questions.ask_and_save(user("viewer"), Cluster.objects.get(), QUESTION, request)
    prod.delete("nodes/b/")
    page = Visitor().get(f"what-if/{job.code}/")
    assert len(page.context["result"].placements) == 1
    a, b = drawn(page).values()
    assert (a["flags"], a["requested"][0], a["before"][0]) == (["not ready"], 0, 4000)
    assert (b["pods"], b["requested"][0], b["arriving"][0], "residents" in b) == (4, 4000, 4000, False)
    assert [page.context["overlay"]["marks"][name]["text"] for name in "ab"] == ["4 out", "+4 pods"]


def test_a_result_that_was_saved_without_the_state_afterwards_says_so(prod):
    page = page_of(prod, "what-if", **scenario(ZONE_FAILS))
    assert "the state before" not in words(page)
    Analysis.objects.update(nodes=None)
    page = Visitor().get(f"results/{Analysis.objects.get().pk}/")
    assert "This map shows the state before." in words(page)
    assert page.context["overlay"]["marks"]["b"]["text"] == "+4 pods"


def test_a_scenario_that_scales_to_zero_says_what_is_removed(prod):
    page = page_of(
        prod, "what-if", **scenario({"scale": {"kind": "Deployment", "name": "web", "replicas": 0}})
    )
    assert "Removed 4" in words(page)
    assert "removed a Deployment default/web is scaled from 4 to 0" in words(page)
    assert cores(page) == {"a": 0, "b": 0}
