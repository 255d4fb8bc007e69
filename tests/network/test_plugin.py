import json

import pytest

from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY, NETWORK_PATHS
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import to_json
from tests.support.asking import (
    NOW,
    admitted,
    answer,
    disabled,
    enabled,
    feasible,
    placement,
    profile,
    scores,
)
from tests.support.builders import node, pod, priority_class
from tests.support.networks import Site, app, link, pinned, term, two_racks
from tests.support.sandbox import Stored

NAME = "NetworkTopology"
DB = app("db", on="n1", cpu="4")


def wanting(name, gigabits, **spec):
    return app(name, term("db", minBandwidth=f"{gigabits}G"), **spec)


def test_a_latency_limit_names_the_peer_and_the_slowest_link():
    web = app("web", term("db", maxLatency="100us"))
    result = placement([*two_racks(), DB], web)
    assert feasible(result) == ["n2"]
    assert result["nodes"]["n3"]["reasons"] == [
        "node(s) were more than 100us from default/db (limited by link a-b)"
    ]
    site, web = Site(*two_racks(), DB), app("web", term("db", maxLatency="100us"), **pinned("n3"))
    assert "default/db on n1 is 120us away" in json.dumps(
        to_json(diagnose(QuestionContext(site.state, site.scheduler, NOW), admitted(site.state, web)))
    )


def test_pods_of_one_question_use_up_a_link():
    result = answer([*two_racks(), DB], [wanting(f"web-{n}", 4, **pinned("n3")) for n in range(3)])
    assert [each["outcome"] for each in result["placements"]] == ["scheduled", "scheduled", "unschedulable"]
    assert "didn't have 4G free to default/db (limited by link a-b)" in result["placements"][2]["message"]


def test_the_message_stays_short_when_every_node_has_its_own_limiting_link():
    nodes = [each for n in range(60) for each in (node(f"n{n}"), link(f"n{n}", "a", f"{n + 1}0us"))]
    message = placement([*nodes, DB], app("web", term("db", maxLatency="5us")))["message"]
    assert message.count("limited by") == 8
    assert "51 node(s) were more than 5us from default/db." in message


def test_paths_to_several_peers_add_up_on_a_shared_link():
    cluster = [*two_racks(), DB, app("db-2", on="n2")]
    assert feasible(placement(cluster, wanting("web", 5))) == ["n2", "n3", "n4"]
    assert feasible(placement(cluster, wanting("web", 6))) == ["n2"]


def test_paths_are_packed_onto_equal_spines_where_taking_the_widest_fails():
    spines = [
        link(leaf, spine, bandwidth=size) for leaf in "ab" for spine, size in (("s", "5G"), ("t", "4G"))
    ]
    site = Site(*two_racks()[:-1], *spines, *(app(name, on="n1") for name in "xyz"))
    needs = [term(name, minBandwidth=size) for name, size in zip("xyz", ("4G", "3G", "2G"), strict=True)]
    site.place(app("web", *needs, **pinned("n3")))
    assert (site.held()["a-s"], site.held()["a-t"]) == (5, 4)


def test_a_pair_reserves_once_and_either_pods_exit_frees_it():
    for leaver in ("default/db", "default/web"):
        site = Site(*two_racks(), app("db", term("web", minBandwidth="3G"), on="n1"))
        site.place(wanting("web", 2, **pinned("n3")))
        assert site.held() == {"n1-a": 3, "a-b": 3, "n3-b": 3}
        site.delete("Pod", leaver)
        assert site.held() == {}


def test_a_hard_rule_binds_a_peer_that_arrives_later():
    web = app("web", term("db", maxLatency="20us"), on="n3")
    assert feasible(placement([*two_racks(), web], app("db"))) == ["n3", "n4"]


def test_any_peer_will_do_and_the_nearest_with_room_is_taken():
    site = Site(*two_racks(), DB, app("db-2", on="n3"), link("n3", "b", bandwidth="3G"))
    rule = term("db", minBandwidth="2G", match="Any")
    site.place(app("web-1", rule, **pinned("n4")))
    site.place(app("web-2", rule, **pinned("n4")))
    assert [each[:2] for each in site.network.holds()] == [
        ("default/web-1", "default/db-2"),
        ("default/web-2", "default/db"),
    ]


def test_peers_are_in_the_pods_namespace_unless_others_are_named():
    cluster = [*two_racks(), pod("db", "data", {"app": "db"}, nodeName="n1")]
    result = answer(cluster, [app("web", term("db", maxLatency="0"))], explain=True)
    assert len(feasible(result["placements"][0])) == 4
    assert any("no placed pod is a peer" in each for each in result["warnings"])
    assert feasible(placement(cluster, app("web", term("db", maxLatency="0", namespaces=["data"])))) == ["n1"]


def test_the_heavier_weight_wins_and_a_placed_pods_weight_draws_its_peer():
    cluster = [*two_racks(), app("db", on="n1"), app("cache", on="n3")]
    found = scores(placement(cluster, app("web", term("db", weight=90), term("cache", weight=10))), NAME)
    assert found["n1"] == 500 > found["n2"] > found["n3"] > found["n4"] == 0
    assert placement([*two_racks(), app("web", term("db", weight=1), on="n4")], app("db"))["node"] == "n4"


def test_a_busy_link_lowers_the_score_unless_its_weight_is_zero():
    cluster = [*two_racks("100G"), DB, wanting("hog", 20, on="n3")]
    web = app("web", term("db", weight=50))
    busy = scores(placement(cluster, web), NAME)
    blind = scores(
        placement(cluster, web, config=profile({NAME: {"scoreWeights": {"utilisation": 0}}})), NAME
    )
    assert busy["n3"] < busy["n4"]
    assert blind["n3"] == blind["n4"]


def test_a_pod_that_no_rule_concerns_gets_the_same_answer_without_the_plugin():
    cluster = [*two_racks(), DB, wanting("web", 9, on="n3")]
    without = placement(cluster, pod("other"), config=profile(multiPoint=disabled(NAME)))
    assert placement(cluster, pod("other")) == without


@pytest.mark.parametrize("others", [{}, {"preFilter": disabled("*"), "preScore": disabled("*")}])
def test_it_works_when_listed_only_at_filter_and_score(others):
    stages = {"filter": enabled("NodeName", NAME) | disabled("*"), "score": enabled(NAME) | disabled("*")}
    web = app("web", term("db", maxLatency="50us", weight=5))
    assert scores(placement([*two_racks(), DB], web, config=profile(**stages, **others)), NAME) == {
        "n1": 100,
        "n2": 0,
    }


def test_unreserve_takes_the_record_back_and_post_bind_confirms_it():
    site = Site(*two_racks(), DB)
    cluster = RecordingCluster(site.state)
    site.scheduler.unreserve(cluster, site.place(wanting("web", 2, **pinned("n3"))))
    assert site.held() == {}
    assert NETWORK_PATHS not in site.state.get(Pod, "default/web").metadata.annotations
    site.scheduler.post_bind(cluster, site.place(wanting("web-2", 2, **pinned("n3"))))
    site.apply(wanting("web-2", 2, **pinned("n3")))
    record = json.loads(site.state.get(Pod, "default/web-2").metadata.annotations[NETWORK_PATHS])
    assert (record["bound"], record["peers"]["default/db"]["links"]) == (True, ["n3-b", "a-b", "n1-a"])


def test_preemption_evicts_only_the_pod_that_holds_the_link():
    cluster = [
        *two_racks(),
        DB,
        priority_class("high", 9),
        wanting("hog", 8, on="n3"),
        pod("idle", nodeName="n3"),
    ]
    for each in (False, True):
        result = placement(cluster, wanting("web", 5, priorityClassName="high", **pinned("n3")), each=each)
        assert (result["outcome"], result["victims"]) == ("preempts", ["default/hog"])


def test_a_nominated_pod_keeps_its_bandwidth_on_its_node():
    nominee = wanting("first", 8, status={"phase": "Pending", "nominatedNodeName": "n3"})
    assert "n3" not in feasible(placement([*two_racks(), DB, nominee], wanting("web", 5)))


def test_a_link_change_flags_what_it_breaks_and_evicts_nothing():
    site = Site(*two_racks(), DB, app("cache", term("db", maxLatency="150us"), on="n4"))
    site.place(wanting("web", 4, **pinned("n3")))
    assert site.network.broken_rules() == []
    assert len(site.apply(link("a", "b", "1ms", "3G")).changes) == 1
    assert [(each.pod, each.peer, each.kind, each.link.name) for each in site.network.broken_rules()] == [
        ("default/cache", "default/db", "Latency", "a-b"),
        ("default/web", "default/db", "Bandwidth", "a-b"),
    ]
    site.delete("TopologyLink", "a-b")
    assert [each.message for each in site.network.broken_rules("default/web")] == [
        "no network path leads to default/db on n1"
    ]


def test_only_changes_that_could_help_wake_a_rejected_pod():
    site = Site(*two_racks(), DB, wanting("hog", 8, on="n4"), pod("idle", nodeName="n2"))
    waiting = admitted(site.state, wanting("web", 5))

    def wakes(plan):
        return any(site.scheduler.could_help(site.state, waiting, [NAME], each) for each in plan.changes)

    assert not wakes(site.delete("Pod", "default/idle"))
    assert not wakes(site.apply(app("db-2", on="n2")))
    assert wakes(site.apply(link("a", "b", bandwidth="11G")))
    assert wakes(site.delete("Pod", "default/hog"))


def test_a_dump_with_a_malformed_rule_loads_and_its_pod_is_told_why_it_waits():
    stored = pod("web", annotations={NETWORK_AFFINITY: "[{"})
    stored["metadata"]["uid"] = "1"
    [result] = answer([*two_racks(), stored], None)["placements"]
    assert f"invalid {NETWORK_AFFINITY} annotation: not valid JSON" in result["message"]


def test_the_service_holds_bandwidth_and_a_wider_link_wakes_the_pod(db, drain):
    stored = Stored("network")
    stored.apply(*two_racks(), DB, *(wanting(f"web-{n}", 6, **pinned("n3")) for n in range(2)))
    drain()
    assert stored.states() == {"db": "bound", "web-0": "bound", "web-1": "unschedulable"}
    assert json.loads(stored.pod("web-0").manifest["metadata"]["annotations"][NETWORK_PATHS])["bound"]
    stored.apply(link("a", "b", "100us", "12G"))
    drain()
    assert set(stored.states().values()) == {"bound"}
    stored.check()
