"""A database that a release wrote opens whole after migrating, on SQLite and on PostgreSQL."""

import json
import re
from contextlib import contextmanager
from datetime import datetime

import httpx
import pytest

from tests.released import database, plugin, stored
from tests.released.releases import broken, differences, lines, unpacked
from tests.released.tour import PASSWORD, SHOP
from tests.support.builders import node, pod
from tests.support.dumps import dumped
from tests.support.service import Sandbox, until

_DEPEND_ON_THE_MOMENT = re.compile(r"/live/\.(age_seconds|stale|warnings)|\.note was")


@pytest.fixture(scope="module")
def contents(release):
    return unpacked(release / "contents.json.gz")


@contextmanager
def restored(release, contents, folder):
    with database.new_service(folder, STOWAGE_ADMIN_TOKEN="") as service:
        service.client.headers["Authorization"] = f"Bearer {contents['secrets']['admin']}"
        service.times = database.restore(release, service, datetime.fromisoformat(contents["stopped_at"]))
        yield service
        assert "Traceback" not in service.output(), service.output()


@pytest.fixture(scope="module")
def migrated(release, contents, tmp_path_factory):
    """Migrated and served, with no worker to change anything. It is read before any test can write."""
    with restored(release, contents, tmp_path_factory.mktemp("migrated")) as service:
        database.manage(service, "migrate")
        service.row_counts = database.row_counts(service)
        database.serve_without_workers(service)
        service.replies = {route: service.client.get(route).json() for route in contents["replies"]}
        yield service


@pytest.fixture(scope="module")
def upgraded(release, contents, tmp_path_factory):
    """`stowage up`, started on the release's database as a user would."""
    with restored(release, contents, tmp_path_factory.mktemp("upgraded")) as service:
        yield service.start()


def signed_in(service, contents):
    return stored.browser(service, stowage_session=contents["secrets"]["session"])


def with_times(value, times):
    if isinstance(value, dict):
        return {key: each if key == "manifest" else with_times(each, times) for key, each in value.items()}
    if isinstance(value, list):
        return [with_times(each, times) for each in value]
    return times.get(value, value)


def test_no_row_is_lost(contents, migrated):
    """A table may go if its rows move to another."""
    before, after = (
        {table: count for table, count in counts.items() if not table.startswith(("auth_", "django_"))}
        for counts in (contents["row_counts"], migrated.row_counts)
    )
    assert {table for table in before.keys() & after.keys() if after[table] < before[table]} == set()
    assert sum(after.values()) >= sum(before.values())


def test_every_list_and_result_reads_as_it_did(contents, migrated):
    problems = []
    for route, reply in with_times(contents["replies"], migrated.times).items():
        current = migrated.replies[route]
        if "/analyses/?" in route:  # Other saved results may have become analyses.
            old = {row["id"] for row in reply["results"]}
            rows = [row for row in current["results"] if row["id"] in old]
            current = current | {"count": len(rows), "results": rows}
        problems += [
            each for each in differences(reply, current, route) if not _DEPEND_ON_THE_MOMENT.search(each)
        ]
    assert not problems, "\n".join(problems[:100])


def test_every_revision_rebuilds_to_the_same_objects(contents, migrated):
    for cluster, revisions in contents["revisions"].items():
        for number, released in enumerate(revisions):
            rebuilt = stored.objects_at(migrated, cluster, number)
            assert rebuilt["objects"].keys() == released["objects"].keys(), (cluster, number)
            assert list(differences(released, rebuilt, f"{cluster} at {number}")) == []


def test_stored_decisions_replay(contents, migrated):
    assert {each["outcome"] for each in contents["replays"].values()} == {
        "scheduled",
        "preempts",
        "unschedulable",
    }
    for route, released in contents["replays"].items():
        decision = {field: released[field] for field in ("outcome", "node", "victims", "message", "summary")}
        assert list(differences(decision, migrated.client.get(route).json(), route)) == []


def test_every_page_opens(contents, migrated):
    with signed_in(migrated, contents) as browser:
        assert "olga" in stored.names_on(browser.get(f"/{SHOP}"))
        assert {address: browser.get(address).status_code for address in contents["pages"]} == contents[
            "pages"
        ]


def test_old_links_show_the_same_pods_and_nodes(contents, migrated):
    with signed_in(migrated, contents) as browser:
        missing = {
            address: set(names) - stored.names_on(browser.get(address).raise_for_status())
            for address, names in contents["names"].items()
        }
    assert {address: names for address, names in missing.items() if names} == {}


def test_a_shared_what_if_can_be_edited_again(contents, migrated):
    code = contents["links"][-1].split("/")[-2]
    with signed_in(migrated, contents) as browser:
        assert "name: too-wide" in browser.get(f"/{SHOP}what-if/", params={"like": code}).text


def test_no_metric_or_label_is_gone(release, migrated):
    assert broken(lines(release / "metrics.txt"), stored.metrics(migrated)) == []


def test_the_token_and_the_password_work(contents, upgraded):
    headers = {"Authorization": f"Bearer {contents['secrets']['operator']}"}
    me = upgraded.client.get("/api/v1/me/", headers=headers).json()
    assert (me["username"], me["role"]) == ("olga", "operator")
    for username, status in {"olga": httpx.codes.OK, "victor": httpx.codes.BAD_REQUEST}.items():
        with stored.browser(upgraded) as browser:
            assert (
                stored.submit(browser, "/sign-in/", username=username, password=PASSWORD).status_code
                == status
            )


def analyses_of(contents):
    return contents["replies"][f"/api/v1/{SHOP}analyses/?page_size=1000"]["results"]


def test_a_pod_that_no_scheduler_had_seen_is_bound(upgraded):
    until(lambda: "default/unseen" in Sandbox(upgraded.client, "shop").placements())


def test_a_waiting_analysis_of_each_kind_is_answered(contents, upgraded):
    waiting = {row["id"]: row["question"] for row in analyses_of(contents) if row["state"] == "waiting"}
    assert set(waiting.values()) == {row["question"] for row in analyses_of(contents)}
    shop = Sandbox(upgraded.client, "shop")
    until(lambda: all(row["finished_at"] for row in shop.rows("analyses") if row["id"] in waiting), 120)
    assert {row["state"] for row in shop.rows("analyses") if row["id"] in waiting} == {"done"}


def test_a_stored_plan_can_be_applied(contents, upgraded):
    done = (row for row in analyses_of(contents) if (row["question"], row["state"]) == ("rebalance", "done"))
    route = f"/api/v1/{SHOP}analyses/{min(row['id'] for row in done)}/"
    moves = contents["replies"][route]["result"]["moves"]
    upgraded.client.post(f"{route}apply/", json={"fork": "planned"}).raise_for_status()
    placements = Sandbox(upgraded.client, "planned").placements()
    assert moves
    assert [placements[move["replacement"]] for move in moves] == [move["target"] for move in moves]


def test_a_refresh_tells_what_came_from_a_cluster_from_what_was_typed(upgraded):
    nodes = {}
    for source in ("mirror", "balanced"):
        copy = f"{source}-copy"
        upgraded.client.post(f"/api/v1/clusters/{source}/fork/", json={"name": copy}).raise_for_status()
        preview = upgraded.client.post(
            f"/api/v1/clusters/{copy}/imports/?mode=refresh", json=dumped(node("n"))
        )
        nodes[source] = [preview.json()[group].get("Node") for group in ("deleted", "kept")]
    assert nodes == {"mirror": [2, None], "balanced": [None, 4]}


def test_a_saved_question_is_measured_again(upgraded):
    shop = Sandbox(upgraded.client, "shop")
    unmeasured = shop.rows("headroom")[0]["revision"]
    shop.apply(pod("one-more", cpu="100m"))
    (measured,) = until(lambda: [row for row in shop.rows("headroom") if row["revision"] > unmeasured], 120)
    assert measured["count"] > 0


def test_a_pending_pod_and_a_queued_gang_start_when_there_is_room(upgraded):
    shop = Sandbox(upgraded.client, "shop")
    before = shop.placements()
    waiting = {"default/huge", "default/too-big-0", "default/too-big-1"}
    assert not waiting & before.keys()
    shop.apply(node("node-vast", "64", "64Gi", zone="zone-1"))
    until(lambda: waiting <= shop.placements().keys())
    assert shop.placements().items() >= (before | dict.fromkeys(waiting, "node-vast")).items()


def test_reservations_are_bound_without_being_decided_again(contents, upgraded):
    held = Sandbox(upgraded.client, "held")
    assert held.count("waiting") == 3
    held.apply(node("node-a", labels={plugin.APPROVED: "yes"}))
    until(lambda: held.count("bound") == 3)
    assert len(held.rows("attempts")) == contents["replies"][f"{held.path}/attempts/?page_size=1000"]["count"]


def test_new_results_do_not_push_out_old_links(contents, upgraded):
    """One link is 20 days old. An analysis is kept for 7 days, but a shared what-if for 30."""
    upgraded.client.post(f"/api/v1/{SHOP}analyses/outages/", json={"by": "zone"}).raise_for_status()
    with signed_in(upgraded, contents) as browser:
        new = stored.submit(
            browser, f"/{SHOP}what-if/", manifest=json.dumps(pod("latest"))
        ).raise_for_status()
        assert "default/latest" in stored.names_on(new)
        assert [browser.get(link).status_code for link in contents["links"]] == [200, 200]
