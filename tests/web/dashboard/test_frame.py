from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.store.models import Cluster, Connection
from tests.support.builders import node, pod
from tests.support.callers import new_cluster
from tests.web.dashboard.test_pages import ROUTES
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.django_db

PAGES = [each for each in ROUTES if each != "map.json"] + ["live/", "batch/", "history/", "nodes/n1/"]


def mirror(heard_ago=None, running=True, **columns):
    new_cluster("prod", node("n1"))
    Cluster.objects.update(kind="mirror")
    now = timezone.now()
    Connection.objects.create(
        cluster=Cluster.objects.get(),
        synced_at=None if heard_ago is None else now - timedelta(seconds=heard_ago),
        expires_at=now + timedelta(hours=1) if running else None,
        **columns,
    )
    return Visitor()


def test_every_page_gives_the_connections_error_and_claims_nothing_of_a_cluster_never_read():
    visitor = mirror(error="the token is <wrong>")
    for route in PAGES:
        page = visitor.read(route)
        assert "Not read yet. The connection fails: the token is <wrong>." in page, route
        assert "Nothing is pending" not in page
    for route in ("", "queues/", "topology/", "pods/default/any/", "search/?q=any"):
        assert "Nothing is known about this cluster yet" in visitor.read(route)
    assert visitor.client.get(f"{visitor.base}search/?q=n", headers={"HX-Request": "true"}).text == ""


@pytest.mark.parametrize(
    ("connection", "headline"),
    [
        ({"heard_ago": 0}, "Live."),
        ({"heard_ago": 0, "error": "no reply"}, "Not following."),
        ({"heard_ago": 0, "running": False}, "Not following."),
        ({"heard_ago": 60}, "Stale."),
    ],
)
def test_a_cluster_is_called_live_only_while_it_is_followed(connection, headline):
    assert mirror(**connection).read("status/").startswith(headline)


def test_a_command_in_a_message_is_shown_as_code_and_stays_text():
    page = mirror(0, gaps=["grant `list <b>` on `x"]).get("status/").text
    assert "grant <code>list &lt;b&gt;</code> on `x" in page


def test_a_page_that_waits_for_the_first_read_is_told_to_load_again():
    visitor = mirror()
    assert "HX-Refresh" not in visitor.get("status/", unread="1")
    Connection.objects.update(synced_at=timezone.now())
    assert visitor.get("status/", 204, unread="1")["HX-Refresh"] == "true"


def test_a_page_is_out_of_date_once_the_cluster_has_moved_on():
    prod, visitor = new_cluster("prod", node("n1")), Visitor()
    assert visitor.read("status/", revision="1") == ""
    prod.apply(pod("p"))
    assert "out of date Load revision 2" in visitor.read("status/", revision="1")


def test_the_namespace_filter_stays_until_it_is_changed_and_only_for_its_cluster():
    for name in ("prod", "other"):
        new_cluster(name, node("n1"))
    visitor, link = Visitor(), "/queues/?ns=shop"
    visitor.get("", ns="shop")
    assert link in visitor.get("topology/").text
    assert link not in visitor.client.get("/clusters/other/").text
    visitor.client.get(visitor.base, {"ns": "bank"}, headers={"Accept": "*/*", "HX-Request": "true"})
    assert link in visitor.get("topology/").text
    visitor.get("", ns="")
    assert "?ns=" not in visitor.get("topology/").text


def test_the_graphql_link_names_the_cluster():
    new_cluster()
    assert 'href="/graphql/?cluster=prod"' in Visitor().get().text
