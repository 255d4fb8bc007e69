import json
import random
from collections import Counter

import pytest

from tests.support.builders import HOSTNAME, ZONE, node, pod, pod_affinity, priority_class, spread
from tests.support.service import until

pytestmark = pytest.mark.tools

PODS = 1000


def varied(number, rng):
    labels = {"app": f"app-{rng.randrange(12)}"}
    rules = [
        {},
        {"topologySpreadConstraints": [spread(ZONE, labels, hard=rng.random() < 0.5)]},
        {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, labels, weight=50)},
        {"affinity": pod_affinity("podAffinity", ZONE, labels, weight=10)},
    ]
    size = {"cpu": f"{rng.randrange(50, 900)}m", "memory": f"{rng.randrange(64, 2048)}Mi"}
    return pod(f"p{number}", labels=labels, **size, **rng.choice(rules))


def place(plane, manifest):
    plane.api.create(manifest)
    until(lambda: "nodeName" in plane.api.get(manifest)["spec"], pause=0.004)


def test_stowage_agrees_with_kube_scheduler_on_pods_placed_one_after_another(plane, real):
    rng = random.Random(8)
    plane.create(
        *(node(f"n{n}", rng.choice(["32", "48", "64"]), "128Gi", zone="abc"[n % 3]) for n in range(30))
    )
    real.start()
    with plane.scheduler({}, "--secure-port=0"):
        for number in range(PODS):
            place(plane, varied(number, rng))
        until(lambda: sum(real.status()["self_check"]["verdicts"].values()) == PODS, pause=0.2)
        assert real.rows("checks", verdict="disagreed") == []
        assert real.status()["self_check"]["verdicts"] == {"agreed": PODS, "disagreed": 0, "inconclusive": 0}

        plane.create(node("small", labels={"pool": "small"}), priority_class("checked", 100))
        place(plane, pod("victim", cpu="3", nodeSelector={"pool": "small"}))
        plane.create(pod("huge", cpu="100"))
        until(lambda: real.rows("checks", action="failed"))
        plane.create(pod("urgent", cpu="3", nodeSelector={"pool": "small"}, priorityClassName="checked"))
        (preempted,) = until(lambda: real.rows("checks", action="preempted"))
    failed = real.rows("checks", pod="default/huge")[-1]
    assert (failed["verdict"], failed["reason"]) == ("agreed", "no node fits, in the same words")
    assert "Nearest to fitting" in failed["ours"]["cause"]
    assert preempted["verdict"] == "agreed"
    assert real.rows("preemptions")[0]["report"]["victims"][0]["pod"] == "default/victim"
    assert [row["name"] for row in real.rows("pods", state="unschedulable")] == ["huge", "urgent"]
    assert "unknown" in real.status()["self_check"]["note"]


def test_a_scheduler_with_another_config_is_disagreed_with_until_the_config_is_given(plane, real, tmp_path):
    arguments = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    packing = {"profiles": [{"pluginConfig": [arguments]}]}
    (config := tmp_path / "config.json").write_text(json.dumps(packing))
    plane.create(node("n1", "8", "8Gi"), node("n2", "8", "8Gi"), pod("first", nodeName="n1"))
    real.start()
    with plane.scheduler(packing, "--secure-port=0"):
        place(plane, pod("second"))
        (check,) = until(lambda: real.rows("checks"))
        assert (check["verdict"], check["node"], check["ours"]["node"]) == ("disagreed", "n1", "n2")
        real.stop()
        real.start("--config", str(config))
        until(lambda: real.status()["self_check"]["config_known"])
        plane.create(node("marker", "0"))
        until(lambda: len(real.rows("nodes")) == 3)
        place(plane, pod("third"))
        until(lambda: Counter(row["verdict"] for row in real.rows("checks")) == {"agreed": 1, "disagreed": 1})
    assert real.status()["self_check"]["rate"] == 0.5
