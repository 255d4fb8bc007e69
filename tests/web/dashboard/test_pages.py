import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from scheduler_core.store.models import Attempt, Cluster, Connection, Preemption, QueueEntry
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster, user
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db

ROUTES = [
    "",
    "placements/",
    "map.json",
    "search/?q=n",
    "status/",
    "queues/",
    "preemptions/",
    "topology/",
    "what-if/",
    "setup/",
    "setup/config/",
    "setup/priority-classes/",
    "setup/links/",
    "setup/tokens/",
]
DETAILS = ["nodes/n0/", "pods/default/big-0/", "pods/default/urgent-0/"]


def busy(name, size, drain):
    nodes = [node(f"n{index}", zone=f"z{index % 2}") for index in range(size)]
    cluster = new_cluster(name, priority_class("high", 9), *nodes)
    cluster.apply(deployment("low", size, cpu="3", terminationGracePeriodSeconds=0))
    drain()
    for index in range(size):
        cluster.apply(pod(f"urgent-{index}", cpu="3", priorityClassName="high"), pod(f"big-{index}", cpu="9"))
    drain()
    return Visitor("admin", name)


def test_no_page_makes_more_queries_for_a_larger_cluster(drain):
    def queries(visitor, route):
        visitor.get(route)
        with CaptureQueriesContext(connection) as made:
            visitor.get(route)
        return len(made)

    visitors = busy("small", 2, drain), busy("large", 8, drain)
    small, large = ({route: queries(each, route) for route in ROUTES + DETAILS} for each in visitors)
    assert small == large


def test_every_page_of_an_empty_cluster_opens_and_the_first_says_how_to_fill_it():
    new_cluster()
    pages = [Visitor("viewer").read(route) for route in ROUTES]
    assert "kubectl get -A -o json" in pages[0]


def test_nonsense_in_the_address_is_passed_over(drain):
    visitor = busy("prod", 2, drain)
    names = (
        "q group within colour resource node page queue unschedulable span from to open workload like edit"
        " ns revision pods nodes"
    )
    for route in ROUTES + DETAILS:
        assert "<i>" not in visitor.get(route, **dict.fromkeys(names.split(), "-1'\"<i>%=²")).text


def test_a_clusters_text_stays_text(drain):
    visitor, markup = busy("prod", 2, drain), "<img src=x>"
    QueueEntry.objects.update(message=markup, awaited=[markup])
    Attempt.objects.update(message=markup)
    Preemption.objects.update(preemptor=markup, victims=[markup])
    for route in ("", "queues/", "preemptions/", "pods/default/big-0/"):
        text = visitor.get(route).text
        assert "&lt;img src=x&gt;" in text
        assert markup not in text


@pytest.mark.parametrize(
    "route", ["nodes/n9/", "pods/default/none/", "pods/none/", "preemptions/7/", "what-if/x/"]
)
def test_what_does_not_exist_is_named(route):
    new_cluster()
    assert "There is no" in words(Visitor().get(route, 404))


def test_writes_need_the_operator_role_and_the_csrf_token():
    prod = new_cluster("prod", node("n1"))
    viewer = Visitor("viewer")
    for route in (
        "nodes/n1/",
        "setup/",
        "setup/config/",
        "setup/priority-classes/",
        "setup/links/",
        "what-if/x/",
    ):
        assert "needs the operator role" in viewer.submit(route, status=403, action="cordon", name="prod")
    assert viewer.client.post("/clusters/", {"name": "mine"}).status_code == 403
    assert "Cordon" not in viewer.read("nodes/n1/")

    without_token = Client(enforce_csrf_checks=True)
    without_token.force_login(user("operator"))
    assert without_token.post("/clusters/prod/nodes/n1/", {"action": "cordon"}).status_code == 403
    assert prod.column("nodes/", "unschedulable") == [False]


def test_a_config_that_no_longer_works_fails_in_words_and_can_be_reset():
    new_cluster("prod", node("n1"), pod("p"))
    config = {"profiles": [{"plugins": {"filter": {"enabled": [{"name": "Uninstalled"}]}}}]}
    Cluster.objects.update(config=config)
    assert "Uninstalled" in Visitor().read("setup/config/").partition("warning")[2]
    assert "default again" in Visitor().submit("setup/config/", action="reset")


def test_a_live_cluster_admits_its_age_and_offers_no_edits():
    new_cluster("prod", node("n1"), pod("theirs"))
    Cluster.objects.update(kind="live")
    Connection.objects.create(cluster=Cluster.objects.get(), paused=True, synced_at="2020-01-01T00:00Z")
    QueueEntry.objects.all().delete()
    page = Visitor().read("nodes/n1/")
    assert "Stale." in page
    assert "paused" in page
    assert "Cordon" not in page
    assert "read-only here" in Visitor().submit("nodes/n1/", status=409, action="cordon")
    for route in ("", "queues/"):
        assert "default/theirs" in Visitor().read(route).partition("Left to the cluster's own scheduler")[2]
