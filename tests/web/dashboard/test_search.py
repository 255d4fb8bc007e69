import pytest

from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db


def found(text, **query):
    return Visitor("viewer").read("search/", q=text, **query).partition(" UTC ")[2]


@pytest.fixture
def prod():
    pods = pod("a-web", namespace="shop"), pod("web", namespace="webshop"), pod("db", namespace="shop")
    return new_cluster("prod", node("a-web"), node("web-1"), node("n2"), deployment("web", 1), *pods)


def test_one_search_finds_every_kind_with_the_exact_name_first(prod):
    page = found(" WEB ", ns="shop")
    assert page.startswith("Namespaces 1 webshop Workloads 1 default/web Deployment Nodes 2 web-1 a-web ")
    assert "Pods 3 webshop/web pending default/web-" in page


@pytest.mark.parametrize("text", ["deploy/web", "Deployment default/web", "deployments.apps/we"])
def test_a_kind_as_kubectl_writes_it_narrows_the_search(prod, text):
    assert found(text) == "Workloads 1 default/web Deployment"


@pytest.mark.parametrize("text", ["%", "_", "<b>"])
def test_what_is_typed_is_only_text(prod, text):
    assert f"Nothing is named like “{text}”" in found(text)


def test_suggestions_are_few_and_lead_to_all_the_matches():
    new_cluster("prod", deployment("web", 25))
    visitor = Visitor()
    reply = visitor.client.get(f"{visitor.base}search/?q=web-", headers={"HX-Request": "true"})
    assert words(reply).count("default/web-") == 4
    assert '<a href="/clusters/prod/search/?q=web-#pods">All 25</a>' in reply.text
    assert found("web-", pods=2).count("default/web-") == 5


def test_a_pod_that_is_gone_is_found_with_who_preempted_it(drain):
    victim = pod("victim", cpu="3", terminationGracePeriodSeconds=0)
    prod = new_cluster("prod", node("n1"), priority_class("high", 9), victim)
    drain()
    prod.apply(pod("urgent", cpu="3", priorityClassName="high"))
    drain()
    assert found("vict").startswith("Pods that are gone 1 default/victim preempted by default/urgent ")
