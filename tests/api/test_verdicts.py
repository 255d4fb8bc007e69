"""Yes, no and unknown in REST, GraphQL, saved results, gauges and on the dashboard."""

import json
import zlib

import pytest

from scheduler_core.store.models import Analysis
from tasks.analyses import headroom
from tests.api.graphql.asking import Asker
from tests.api.test_analyses import answered, gauges
from tests.support.builders import deployment, listing, node, pod
from tests.support.callers import new_cluster, with_token
from tests.support.unknown_kinds import FARM, SUBJECT
from tests.web.dashboard.visiting import Visitor, inputs, words

pytestmark = pytest.mark.usefixtures("no_progress_reports")

BOTH = listing(FARM, pod("p"))


@pytest.fixture
def prod(db):
    return new_cluster("prod", node("a"), pod("pending", cpu="99"))


def test_the_what_if_route_takes_accept_in_the_body_or_the_address(prod):
    answer = prod.post("what-if/", FARM)
    assert (answer["ok"], answer["verdict"], answer["unknowns"][0]["subject"]) == (False, "unknown", SUBJECT)
    assert prod.post("what-if/", {"manifests": [FARM]})["verdict"] == "unknown"
    assert prod.post("what-if/?accept=RenderFarm&accept=Other", FARM)["verdict"] == "yes"
    assert prod.post("what-if/", {"manifests": [FARM], "accept": ["unmodelled-kind"]})["verdict"] == "yes"


def test_an_analysis_keeps_its_verdict_and_is_listed_by_it(prod):
    job = answered(prod, "node-plan/", FARM)
    assert (job["ok"], job["verdict"], job["result"]["verdict"]) == (False, "unknown", "unknown")
    assert answered(prod, "capacity/?accept=RenderFarm", BOTH)["verdict"] == "yes"
    assert prod.column("analyses/?verdict=unknown", "id") == [job["id"]]
    listed = Visitor().read("results/")
    assert ("unknown" in listed, "found trouble" in listed) == (True, False)


@pytest.mark.parametrize(("cpu", "verdict"), [("1", "yes"), ("9", "no")])
def test_a_result_from_before_verdicts_gets_the_one_that_ok_implies(prod, cpu, verdict):
    job = answered(prod, "what-if/", pod("p", cpu=cpu))
    old = {name: value for name, value in job["result"].items() if name not in ("verdict", "unknowns")}
    Analysis.objects.update(result=zlib.compress(json.dumps(old).encode()))
    assert prod.get(f"analyses/{job['id']}/")["result"] == old | {"verdict": verdict, "unknowns": []}
    assert f"The answer is {verdict}." in Visitor().read(f"results/{job['id']}/")


def test_graphql_has_the_verdict_and_takes_accept(prod):
    def ask(more):
        given = json.dumps(json.dumps(FARM))
        field = f"whatIf(manifests: {given}{more}) {{ verdict unknowns {{ results {{ subject }} }} }}"
        return Asker(with_token("viewer"))(field)["whatIf"]

    assert ask("") == {"verdict": "unknown", "unknowns": [{"subject": SUBJECT}]}
    assert ask(', accept: ["RenderFarm"]') == {"verdict": "yes", "unknowns": []}


def test_an_unknown_headroom_has_no_count_among_the_gauges(prod):
    prod.put("headroom/p/", BOTH, 201)
    headroom.refresh_next()
    assert gauges(prod) == {"ok": 0, "unknown": 1, "failed": 0, "lag_revisions": 0}
    assert prod.get("headroom/p/")["unknowns"][0]["subject"] == SUBJECT
    page = Visitor().read("capacity/")
    assert (f"p unknown Delete p {SUBJECT}" in page, "4 more" in page) == (True, False)
    prod.put("headroom/p/?accept=RenderFarm", BOTH)
    headroom.refresh_next()
    assert gauges(prod) == {"replicas": 4, "ok": 1, "unknown": 0, "failed": 0, "lag_revisions": 0}


def test_a_pod_with_an_unknown_is_not_said_to_fit(prod):
    prod.apply(pod("odd", schedulerName="other"))
    assert len(prod.get("pods/default/odd/describe/")["unknowns"]) == 1
    page = Visitor().read("pods/default/odd/")
    assert ('Nothing will schedule it: no scheduler is named "other"' in page, "It fits" in page) == (
        True,
        False,
    )


def test_a_result_page_says_what_is_unknown_and_can_accept_it(prod):
    visitor = Visitor()
    page = visitor.post("what-if/", manifest=json.dumps(BOTH))
    assert "The answer is unknown." in words(page)
    assert ("Accept RenderFarm.example.com and ask again" in words(page), "stat good" in page.text) == (
        True,
        False,
    )
    again = visitor.submit(
        f"results/{Analysis.objects.get().pk}/", action="again", accept="RenderFarm.example.com"
    )
    assert ("The answer is yes." in again, f"{SUBJECT}: " in again) == (True, True)


@pytest.mark.parametrize("others", [[], [pod("p")]])
def test_a_reopened_form_keeps_the_unknown_until_it_is_unticked(prod, others):
    visitor = Visitor()
    visitor.post(
        "what-if/", manifest=json.dumps(listing(deployment("web", 1) | {"kind": "Deploymnt"}, *others))
    )
    form = inputs(visitor.get("what-if/", like=Analysis.objects.get().code))
    assert "Deploymnt" not in form["manifest"][0]
    assert "The answer is unknown." in visitor.submit(
        "what-if/", manifest=form["manifest"], unknowns=form["unknowns"]
    )
    assert "The answer is" not in visitor.submit("what-if/", manifest=form["manifest"], unknowns="{")
    if others:
        assert "The answer is yes." in visitor.submit("what-if/", manifest=form["manifest"])


def test_a_custom_resource_that_comes_back_in_the_form_is_still_unknown(prod):
    visitor = Visitor()
    visitor.post("what-if/", manifest=json.dumps(FARM))
    form = inputs(visitor.get("what-if/", like=Analysis.objects.get().code))
    sent = {name: form[name] for name in ("manifest", "unknowns")}
    assert "The answer is unknown." in visitor.submit("what-if/", **sent)
