"""History: finding a revision by its time, paging its changes, and undoing an import."""

import re
from datetime import UTC, datetime, timedelta
from html import unescape
from urllib.parse import quote

import pytest
from django.utils import timezone

from scheduler_core.store.models import LogEntry
from tasks import clusters
from tests.support.builders import listing, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.support.dumps import dumped
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db

START = datetime(2025, 3, 1, 14, 30, tzinfo=UTC)


@pytest.fixture
def prod():
    cluster = new_cluster("prod")
    for revision, seconds in enumerate([-9, 5.25, 5.75, 40.5, 61], 1):
        cluster.apply(node(f"n{revision}"))
        LogEntry.objects.filter(revision=revision).update(created_at=START + timedelta(seconds=seconds))
    return cluster


def found(visitor, time):
    return int(re.search(r"Revision (\d+) by the", visitor.read("history/", time=time))[1])


def test_the_time_that_is_shown_for_a_revision_finds_that_revision(prod):
    visitor = Visitor("viewer")
    for entry in prod.get("revisions/")["results"]:
        shown = re.search(r"by the user, (.*? UTC)", visitor.read("history/", revision=entry["revision"]))[1]
        assert found(visitor, shown) == found(visitor, entry["time"]) == entry["revision"]
        for query in (f"at={quote(shown)}", f"at={entry['time']}", f"until={entry['time']}"):
            assert prod.column(f"revisions/?{query}", "revision")[0] == entry["revision"]


def test_a_time_stands_for_its_whole_second_minute_or_day(prod):
    wanted = {
        "2025-03-01 14:30:40 UTC": 4,
        "2025-03-01T14:30:05": 3,
        "2025-03-01T14:30:04Z": 1,
        " 2025-03-01 14:30 utc ": 4,
        "2025-03-01T15:30:40+01:00": 4,
        "2025-03-01T15:30:40 01:00": 4,
        "2025-03-01": 5,
    }
    visitor = Visitor()
    assert {time: found(visitor, time) for time in wanted} == wanted
    assert "2 revisions were made within that time, and this is the last. The first is revision 2" in (
        visitor.read("history/", time="2025-03-01 14:30:05 UTC")
    )
    recently = timezone.now() - timedelta(minutes=5, seconds=30)
    LogEntry.objects.filter(revision=5).update(created_at=recently)
    assert [found(visitor, each) for each in (f"{recently:%H:%M:%S} UTC", "5 min ago", "6 min ago")] == [
        5,
        5,
        4,
    ]
    for bad in ("soon", "2025-13-01", "25:00", "0001-01-01T00:00+10:00", "999999999 d ago", "UTC"):
        assert "write it like" in prod.get(f"revisions/?at={quote(bad)}", 400)["detail"]


def test_every_changed_object_is_reached_though_the_cluster_moves_on():
    prod, visitor = new_cluster("prod", *(node(f"n{number:02}") for number in range(30))), Visitor()
    first = visitor.get("history/")
    prod.apply(node("later"))
    second = visitor.client.get(
        f"{visitor.base}history/" + unescape(re.search(r'"(\S*)" rel="next"', first.text)[1])
    )
    assert len(set(re.findall(r"Node (n\d\d)", words(first) + words(second)))) == 30


def test_a_preview_leads_with_refresh_and_the_import_is_undone_from_history():
    prod = new_cluster(
        "prod", dumped(node("n1")), dumped(node("n2")), dumped(pod("p")), priority_class("mine", 1)
    )
    visitor = Visitor()
    route = f"previews/{prod.post('imports/', listing(dumped(node('n1'))), 201)['id']}/"
    shown = visitor.read(route)
    assert "Refresh from this dump Add and update only" in shown
    assert "these stay from an earlier dump: 1 Pod" in shown
    assert "Deleted Node n2" in visitor.read(route, group="deleted", kind="Node")
    assert "Made here, stays PriorityClass mine" in visitor.read(route, group="kept")
    assert "and delete 2 objects" in visitor.submit(route, action="refresh-all")
    assert "Deleted, though made in Stowage: 1 PriorityClass" in visitor.submit(route, action="prune")
    prod.apply(dumped(node("n3")))
    assert "has changed since revision 1" in visitor.submit(route, action="apply")
    route = visitor.post(route, action="again").request["PATH_INFO"].removeprefix(visitor.base)
    assert "Imported, as revision 3" in visitor.submit(route, action="apply")
    assert "Restore revision 2" in visitor.submit(route, action="undo")
    assert 'value="2">Undo the import' in visitor.get("history/").text
    route = visitor.post("history/", action="restore", revision=2).request["PATH_INFO"]
    assert prod.column("nodes/") == ["n1"]
    assert "Restored, as revision 4" in visitor.submit(route.removeprefix(visitor.base), action="apply")
    assert prod.column("nodes/") == ["n1", "n2", "n3"]


def test_a_live_cluster_says_why_it_cannot_be_restored():
    clusters.create("prod", kind="mirror")
    assert "cannot be restored" in Visitor().read("history/")
    assert "read-only" in words(Visitor().post("history/", 409, action="restore", revision=0))
