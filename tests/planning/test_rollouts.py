import pytest

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.kinds import to_manifest
from tests.planning.clusters import daemon_set, running, workload
from tests.support.asking import answer, state_of
from tests.support.builders import HOSTNAME, deployment, node, pod, pod_affinity, resource

APART = {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, {"app": "web"})}


def rolling(field="strategy", **limits):
    return {field: {"rollingUpdate": limits}}


def rollout(state, manifest):
    result = answer(state, [manifest])
    [report] = result["rollouts"]
    assert result["ok"] == (report["outcome"] != "hangs")
    return report


def figures(report):
    return report["outcome"], report["updated"], report["old"], report["fewest_ready"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("hangs", 0, 3, 3)),
        (rolling(maxSurge="100%", maxUnavailable=0), ("hangs", 0, 3, 3)),
        (rolling(maxUnavailable=1), ("completes", 3, 0, 2)),
        (rolling(maxSurge=0, maxUnavailable="10%"), ("completes", 3, 0, 2)),
        (rolling(maxSurge=0, maxUnavailable="67%"), ("completes", 3, 0, 1)),
        ({"strategy": {"type": "Recreate"}}, ("completes", 3, 0, 0)),
        ({"paused": True}, ("held", 0, 3, 3)),
    ],
)
def test_a_deployment_with_no_node_to_spare_rolls_only_if_a_pod_may_be_missing(settings, expected):
    state = running(*map(node, "abc"), deployment("web", 3, **APART))
    assert figures(rollout(state, workload("Deployment", "web", 3, settings, cpu="2", **APART))) == expected


def test_one_spare_place_is_enough_for_a_surge():
    state = running(node("a"), deployment("web", 3))
    assert figures(rollout(state, deployment("web", 3, memory="2Gi"))) == ("completes", 3, 0, 3)


def test_a_rollout_that_outgrows_the_cluster_hangs_part_way_and_says_why():
    report = rollout(running(node("a", cpu="5"), deployment("web", 3)), deployment("web", 3, cpu="2"))
    assert figures(report) == ("hangs", 1, 2, 3)
    assert "maxUnavailable 0" in report["message"]
    assert "needs 2 cpu, 1 free" in report["message"]


def test_a_change_to_a_field_that_is_not_kept_is_a_rollout_too():
    changed = deployment("web", 3)
    changed["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "b"}]
    assert rollout(running(node("a", cpu="3"), deployment("web", 3)), changed)["outcome"] == "hangs"


def test_a_dump_of_pods_alone_is_rolled_too():
    full = running(node("a", cpu="3"), deployment("web", 3))
    state = state_of(to_manifest(each) for each in full.catalog if each.kind in ("Node", "Pod"))
    assert figures(rollout(state, deployment("web", 3, cpu="900m"))) == ("hangs", 0, 3, 3)


@pytest.mark.parametrize(
    ("settings", "cpu", "expected"),
    [
        ({}, "900m", ("completes", 3, 0, 2)),
        ({}, "2", ("hangs", 1, 1, 2)),
        (rolling("updateStrategy", partition=2), "2", ("held", 1, 2, 2)),
        ({"updateStrategy": {"type": "OnDelete"}}, "9", ("held", 0, 3, 3)),
    ],
)
def test_a_stateful_set_replaces_one_pod_at_a_time_from_the_last(settings, cpu, expected):
    state = running(node("a"), workload("StatefulSet", "db", 3))
    manifest = workload("StatefulSet", "db", 3, settings, cpu=cpu)
    assert figures(rollout(state, manifest)) == expected
    tried = [each["pod"] for each in answer(state, [manifest])["placements"]]
    assert tried == ["default/db-2", "default/db-1", "default/db-0"][: len(tried)]


@pytest.mark.parametrize(("policy", "outcome"), [("OrderedReady", "hangs"), ("Parallel", "completes")])
def test_an_ordered_stateful_set_does_not_get_past_a_pending_pod(policy, outcome):
    settings = {"podManagementPolicy": policy}
    state = running(node("a"), workload("StatefulSet", "db", 2, settings, cpu="3"))
    assert rollout(state, workload("StatefulSet", "db", 2, settings))["outcome"] == outcome


@pytest.mark.parametrize(
    ("settings", "cpu", "expected"),
    [
        ({}, "4", ("completes", 3, 0, 2)),
        ({}, "5", ("hangs", 0, 2, 2)),
        (rolling("updateStrategy", maxUnavailable="50%"), "5", ("hangs", 0, 1, 1)),
        (rolling("updateStrategy", maxSurge=1, maxUnavailable=0), "3", ("completes", 3, 0, 3)),
        (rolling("updateStrategy", maxSurge=1, maxUnavailable=0), "4", ("hangs", 0, 3, 3)),
        ({"updateStrategy": {"type": "OnDelete"}}, "5", ("held", 0, 3, 3)),
    ],
)
def test_a_daemon_set_rolls_node_by_node(settings, cpu, expected):
    state = running(*map(node, "abc"), daemon_set("agent"))
    assert figures(rollout(state, daemon_set("agent", settings, cpu=cpu))) == expected


def test_a_new_pod_gets_the_room_that_a_rollout_frees():
    state = running(node("a", cpu="5"), deployment("web", 2, cpu="2"))
    assert answer(state, [pod("new", cpu="3"), deployment("web", 2, cpu="500m")])["ok"]


def test_unchanged_workloads_do_nothing_even_with_a_pod_pending():
    template = {"spec": {"template": deployment("nightly", 1, restartPolicy="Never")["spec"]["template"]}}
    nightly = resource("batch/v1", "CronJob", "nightly", spec={"jobTemplate": template})
    manifests = [deployment("web", 5), daemon_set("agent"), nightly]
    result = answer(running(node("a"), *manifests), manifests)
    assert (result["ok"], result["placements"], result["rollouts"]) == (True, [], [])
    assert "pending already" in result["warnings"][0]


def test_more_replicas_are_no_rollout():
    result = answer(running(node("a"), deployment("web", 2)), [deployment("web", 3)])
    assert (len(result["placements"]), result["rollouts"]) == (1, [])


def test_a_workload_read_without_a_key_hashes_on_a_server_like_its_manifest():
    manifest = deployment("web", 1)
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "secret"}]

    def read(each, key=b""):
        return read_manifests([each], "", hash_key=key).objects[0]

    local, stored = read(manifest), read(manifest, b"key")
    assert read(to_manifest(local), b"key") == read(to_manifest(stored), b"key") == stored != local


@pytest.mark.parametrize("limits", [{"maxSurge": 0, "maxUnavailable": "0%"}, {"maxUnavailable": "half"}])
def test_a_strategy_that_the_api_server_refuses_is_bad_input(limits):
    with pytest.raises(InputError, match=r"spec\.strategy\.rollingUpdate\.maxUnavailable"):
        read_manifests([workload("Deployment", "web", 1, rolling(**limits))], "")
