"""Gangs, queues and GPUs through REST, GraphQL and the dashboard."""

import re

import pytest

from tests.api.graphql.asking import Asker, two_zones
from tests.support.builders import node, pod, pod_spec, resource
from tests.support.callers import new_cluster
from tests.support.jobs import cluster_queue, flavor, gang, kueue_job, volcano_job, volcano_queue


@pytest.fixture
def lab(drain):
    cluster = new_cluster(
        "prod",
        node(
            "n1",
            cpu="16",
            memory="64Gi",
            extra={"nvidia.com/gpu": "2"},
            labels={"nvidia.com/gpu.product": "T4"},
        ),
        pod("half", annotations={"gpu-fraction": "0.5"}),
        volcano_queue("research", weight=2),
        volcano_job("fit", 2, queue="research"),
        flavor("plain"),
        *cluster_queue("mine", "2", cohortName="all"),
        *cluster_queue("theirs", "2", cohortName="all"),
        kueue_job("first", "mine", cpu="3"),
    )
    drain()
    cluster.apply(
        kueue_job("second", "mine", cpu="2"), kueue_job("lost", "nowhere"), *gang("big", 3, cpu="4")
    )
    drain()
    return cluster


def test_rest_shows_why_a_gang_waits_what_queues_hold_and_who_shares_a_gpu(lab):
    (big,), (fit,) = (lab.get(f"gangs/?state={state}")["results"] for state in ("waiting", "running"))
    assert (big["name"], big["started"], big["minimum"]) == ("PodGroup default/big", 0, 3)
    assert "only 2 fit" in big["message"]
    assert (fit["queue"], fit["started"], fit["nodes"], fit["message"]) == ("research", 2, ["n1"], "")

    (research,) = lab.get("fair-queues/?name=research")["results"]
    assert {each["resource"]: each["allocated"] for each in research["resources"]}["cpu"] == 2000

    assert lab.get("quota-queues/?cohort=all&page_size=1")["count"] == 2
    (mine,) = lab.get("quota-queues/?name=mine")["results"]
    assert [mine["lines"][0][field] for field in ("nominal", "used", "borrowed")] == [2000, 3000, 1000]
    assert [(job["name"], job["position"]) for job in mine["waiting"]] == [("Job default/second", 1)]
    assert "cpu" in mine["waiting"][0]["reason"]
    assert lab.column("unqueued-jobs/") == ["Job default/lost"]

    assert [lab.get("gpus/")[field] for field in ("capacity", "allocated")] == [2, 0.5]
    (n1,) = lab.get("gpus/nodes/?model=T4")["results"]
    assert n1["devices"][0]["holders"] == [{"pod": "default/half", "share": 0.5, "recorded": True}]
    assert lab.get("gpus/nodes/?model=A100")["results"] == []
    for query in ("state=stuck", "stat=waiting", "page=0"):
        lab.get(f"gangs/?{query}", 400)


def test_graphql_walks_from_gangs_queues_and_gpus_to_pods_and_back(lab):
    found = Asker(lab.client)("""
        gangs(state: WAITING) { results { message nodes { totalCount }
            pods(first: 1) { results { gang { name } } } } }
        fairQueues(name: "research") { results { weight jobs { totalCount } } }
        quotaQueues(name: "mine") { results { lines { borrowed }
            waiting { results { position firstPod { workload { name } } } } } }
        unqueuedJobs { results { position } }
        gpus { allocated
            nodes { results { node { gpus { devices { holders { share pod { name } } } } } } } }""")
    message = lab.column("gangs/?state=waiting", "message")[0]
    devices = [{"holders": [{"share": 0.5, "pod": "half"}]}, {"holders": []}]
    waiting = [{"position": 1, "firstPod": {"workload": "second"}}]
    assert found == {
        "gangs": [
            {"message": message, "nodes": {"totalCount": 0}, "pods": [{"gang": "PodGroup default/big"}]}
        ],
        "fairQueues": [{"weight": 2, "jobs": {"totalCount": 1}}],
        "quotaQueues": [{"lines": [{"borrowed": 1000}, {"borrowed": 0}], "waiting": waiting}],
        "unqueuedJobs": [{"position": None}],
        "gpus": {"allocated": 0.5, "nodes": [{"node": {"gpus": {"devices": devices}}}]},
    }


def test_the_page_draws_quota_and_shares_to_scale(lab):
    page = lab.client.get("/clusters/prod/batch/").text
    quota, devices = page.partition('id="quota-queues"')[2], page.partition('class="devices"')[2]
    slices = r'<rect class="(\w+)" x="([\d.]+)%" width="([\d.]+)%"'
    assert re.findall(slices, quota)[:3] == [
        ("used", "0.0", "50.0"),
        ("borrowed", "50.0", "25.0"),
        ("open", "75.0", "25.0"),
    ]
    assert re.findall(slices, devices) == [("used", "0.0", "50.0")]
    for words in (
        "only 2 fit",
        "Job default/second",
        "Job default/lost",
        "GPU 0: default/half: 50%",
        "GPU 1: idle",
    ):
        assert words in page


def test_a_cluster_without_batch_work_says_so(prod):
    page = prod.client.get("/clusters/prod/batch/?gangs=9&nodes=x&model=y").text
    assert all(words in page for words in ("No gangs", "No Volcano queues", "No ClusterQueues", "No GPUs"))
    gpus = prod.get("gpus/")
    assert set(gpus.pop("claim_devices").values()) == {0}
    assert gpus == {"capacity": 0, "allocated": 0, "unusable": 0, "fragmentation": 0}


def test_rest_shows_paths_and_held_bandwidth(prod):
    prod.apply(*two_zones(), node("n5"))
    path = prod.get("network/path/?source=n1&target=n3")
    assert path["hops"] == ["node/n1", "switch/a", "switch/b", "node/n3"]
    assert (path["latency_micros"], path["bandwidth_bps"], path["free_bps"]) == (120, 10**10, 6 * 10**9)
    assert prod.column("network/links/?page_size=1", "utilisation") == [0.4]
    assert "No path" in prod.get("network/path/?source=n1&target=n5", 404)["detail"]
    assert "n9" in prod.get("network/path/?source=n1&target=n9", 400)["detail"]
    prod.get("network/path/?source=n1", 400)


def test_kinds_that_share_a_name_are_told_apart_by_their_group(prod):
    job = resource("batch/v1", "Job", "x", spec={"template": {"spec": pod_spec(restartPolicy="Never")}})
    prod.apply(job, volcano_job("x", 2), gang("x", 1)[0], volcano_queue("x"))
    kinds = ["Job", "Job.batch.volcano.sh", "PodGroup.scheduling.volcano.sh", "PodGroup.scheduling.x-k8s.io"]
    assert prod.column("objects/?name=x&namespace=default", "kind") == kinds
    versions = {prod.get(f"objects/{kind}/default/x/")["manifest"]["apiVersion"] for kind in kinds}
    assert len(versions) == len(kinds)
    assert prod.get("pods/")["count"] == 3

    patched = prod.patch("objects/PodGroup.scheduling.x-k8s.io/default/x/", {"spec": {"minMember": 5}})
    assert patched["manifest"]["spec"]["minMember"] == 5
    assert prod.get("objects/PodGroup.scheduling.volcano.sh/default/x/")["manifest"]["spec"]["minMember"] == 2
    prod.put("objects/Job/default/x/", volcano_job("x", 1), 400)
    prod.post("objects/Job.batch.volcano.sh/default/x/scale/", {"replicas": 1}, 400)

    assert prod.get("objects/queue/x/")["kind"] == "Queue.scheduling.volcano.sh"
    refusal = prod.get("objects/PodGroup/default/x/", 404)["detail"]
    assert "PodGroup.scheduling.volcano.sh" in refusal
    assert "Deployment" not in refusal

    prod.delete("objects/Job.batch.volcano.sh/default/x/")
    assert prod.column("objects/?name=x&namespace=default", "kind") == [kinds[0], kinds[3]]
    assert prod.get("pods/")["count"] == 1
