"""Pending pods are counted, listed and filtered by the code of their cause."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.utils import timezone

from scheduler_core.inspection.pending import code_in
from scheduler_core.store.models import Cluster, Connection
from tests.api.graphql.asking import Asker
from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import new_cluster, with_token
from tests.support.jobs import cluster_queue, flavor, gang, kueue_job
from tests.tasks.test_live import Followed
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db


def with_claim(name, **spec):
    return pod(name, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}], **spec)


def refused(name, message, reason="Unschedulable", **spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    return pod(name, status={"phase": "Pending", "conditions": [condition]}, **spec)


def mirror(*manifests):
    real = Followed()
    real.sees(*manifests)
    Connection.objects.update(synced_at=timezone.now())
    return real


def counted(cluster="prod", **query):
    return [(each.code, each.pods) for each in Visitor(cluster=cluster).get(**query).context["causes"]]


def link(response, text):
    return unescape(re.search(rf'<a href="([^"#]*)[^"]*">{text}', response.text)[1])


def pods_on(response):
    return set(re.findall(r'/pods/\w+/([\w-]+)/"', response.text))


def test_pods_that_each_lack_their_own_claim_are_one_cause_however_many_messages_there_are(drain):
    claims = [with_claim(f"db-{index}") for index in range(205)]
    new_cluster("prod", node("n1"), *claims, deployment("arm", 8, nodeSelector={"arch": "arm"}))
    drain()
    assert counted() == [("ClaimNotFound", 205), ("NodeAffinity", 8)]


def test_jobs_that_wait_for_one_quota_are_one_cause_and_other_waits_have_their_own(drain):
    jobs = [kueue_job(f"job-{index}", "team", cpu="2") for index in range(5)]
    others = [
        kueue_job("lost", "nowhere"),
        *gang("short", 2, minimum=3),
        pod("stranger", schedulerName="nobody"),
        pod("held", schedulingGates=[{"name": "example.com/wait"}]),
    ]
    new_cluster("prod", node("n1", "16"), flavor("plain"), *cluster_queue("team", "2"), *jobs, *others)
    drain()
    assert counted() == [
        ("NotAdmitted", 4),
        ("GangIncomplete", 2),
        ("NoSuchScheduler", 1),
        ("QueueUnusable", 1),
        ("SchedulingGated", 1),
    ]


def test_the_link_under_a_cause_lists_exactly_its_pods_as_rest_and_graphql_do(drain):
    """The message of the pods that are short of cpu also names the selector."""
    big = [pod(f"big-{index}", cpu="9", nodeSelector={"disk": "ssd"}) for index in range(4)]
    arm = [pod(f"arm-{index}", nodeSelector={"arch": "arm"}) for index in range(5)]
    new_cluster("prod", node("ssd", labels={"disk": "ssd"}), node("n1"), *big, *arm)
    drain()
    visitor, names = Visitor(), {each["metadata"]["name"] for each in arm}
    listed = visitor.client.get(link(visitor.get(), "3 more"))
    assert pods_on(listed) == names
    assert "5 pods have this main cause" in words(listed)

    as_json = {"Accept": "application/json"}
    rows = visitor.client.get("/api/v1/clusters/prod/pods/?cause=NodeAffinity", headers=as_json).json()
    assert {(each["name"], each["cause"]) for each in rows["results"]} == {(n, "NodeAffinity") for n in names}
    found = Asker(with_token("viewer"))('pods(filter: {cause: "NodeAffinity"}) { results { name } }')
    assert set(found["pods"]) == names


def test_a_cause_follows_the_pod_and_its_equals(drain):
    prod = new_cluster("prod", node("n1", unschedulable=True), deployment("big", 3, cpu="9"))
    assert counted() == [("NotTried", 3)]
    drain()
    assert counted() == [("NodeUnschedulable", 3)]
    prod.apply(node("n1", unschedulable=False))
    drain()
    assert counted() == [("Insufficient:cpu", 3)]
    prod.apply(node("vast", "32"))
    drain()
    assert set(Cluster.objects.get().pods.values_list("cause", flat=True)) == {""}


def test_a_preemptor_waits_for_its_victims_and_a_daemon_pod_for_its_own_node(drain):
    own = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["tainted"]}]}
    pinned = {
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own]}}
    }
    nodes = node("n1"), node("tainted", taints=[{"key": "a", "effect": "NoSchedule"}])
    pods = pod("low", cpu="4", nodeName="n1"), pod("u", priorityClassName="high"), pod("d", affinity=pinned)
    new_cluster("prod", *nodes, priority_class("high", 9), *pods)
    drain()
    assert counted() == [("AwaitsVictims", 1), ("UntoleratedTaint", 1)]


def test_a_selector_is_not_blamed_when_the_nodes_that_it_picks_are_closed(drain):
    nodes = [
        node("open"),
        node("cordoned", labels={"for": "a"}, unschedulable=True),
        node("tainted", labels={"for": "b"}, taints=[{"key": "gpu", "effect": "NoSchedule"}]),
    ]
    said = (
        "0/3 nodes are available: 1 node(s) didn't match Pod's node affinity/selector, 1 node(s) had taint."
    )
    pods = [refused(name, said, nodeSelector={"for": name}) for name in "abc"]
    new_cluster("prod", *nodes, *pods)
    drain()
    mirror(*nodes, *pods)
    assert (
        counted()
        == counted("real")
        == [("NodeAffinity", 1), ("NodeUnschedulable", 1), ("UntoleratedTaint", 1)]
    )


def test_a_long_line_of_jobs_links_to_the_rest_and_follows_the_namespace(drain):
    jobs = [kueue_job(f"job-{index}", "team", cpu="2") for index in range(8)]
    new_cluster("prod", node("n1"), flavor("plain"), *cluster_queue("team", "1"), *jobs, *gang("g", 1, 2))
    visitor = Visitor()
    first = visitor.get("batch/")
    assert words(first).count("Job default/job-") == 5
    whole = visitor.client.get(f"{visitor.base}batch/{link(first, '3 more')}")
    assert words(whole).count("Job default/job-") == 8
    assert "default/" not in visitor.read("batch/", ns="shop")


def test_a_mirror_gives_the_causes_that_the_cluster_s_own_scheduler_gave():
    no_claim = '0/3 nodes are available: persistentvolumeclaim "{}" not found. preemption: not eligible'
    mirror(
        node("n1"),
        *(refused(f"db-{index}", no_claim.format(index)) for index in range(3)),
        refused("big", "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) were unschedulable."),
        refused("broken", 'running PreBind plugin "VolumeBinding": timed out', "SchedulerError"),
        pod("queued", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]),
        pod("typo", schedulerName="nobody"),
    )
    assert counted("real") == [
        ("ClaimNotFound", 3),
        ("Insufficient:cpu", 1),
        ("NotAdmitted", 1),
        ("NotTried:nobody", 1),
        ("SchedulerError", 1),
    ]
    visitor = Visitor(cluster="real")
    assert pods_on(visitor.client.get(link(visitor.get(), "1 more"))) == {"db-0", "db-1", "db-2"}
    assert "Unschedulable 5" in visitor.read("queues/")


@pytest.mark.parametrize(
    ("reasons", "code"),
    [
        ("3 node(s) had taint {a: b}, that the pod didn't tolerate", "UntoleratedTaint"),
        (
            "1 Insufficient nvidia.com/gpu, 9 node(s) had untolerated taint {a: }",
            "Insufficient:nvidia.com/gpu",
        ),
        ("1 Insufficient cpu, 2 Insufficient memory", "Insufficient:memory"),
        ("1 node(s) had volume node affinity conflict, 2 Too many pods", "VolumeNodeAffinity"),
        ("1 Too many pods, 9 node(s) didn't satisfy plugin(s) [NodeAffinity]", "TooManyPods"),
        ("pod has unbound immediate PersistentVolumeClaims", "ClaimUnbound"),
        ("1 the moon is wrong, 2 Insufficient cpu", "Unschedulable"),
    ],
)
def test_kube_scheduler_s_sentences_have_codes(reasons, code):
    preemption = "preemption: 0/3 nodes are available: 3 node(s) didn't match pod affinity rules."
    assert code_in(f"0/3 nodes are available: {reasons}. {preemption}") == code


def test_the_causes_beyond_the_first_eight_have_a_link(drain):
    new_cluster("prod", node("n1"), *(pod(f"p{n}", extra={f"example.com/r{n}": "1"}) for n in range(10)))
    drain()
    visitor = Visitor()
    assert len(pods_on(visitor.client.get(visitor.base + link(visitor.get(), "2 more pods")))) == 10


def test_the_overview_and_the_queues_follow_the_namespace(drain):
    new_cluster("prod", node("n1"), pod("a", cpu="9"), pod("b", "shop", cpu="9"), pod("c", "shop2", cpu="9"))
    drain()
    assert counted(ns="shop") == [("Insufficient:cpu", 1)]
    queues = Visitor().get("queues/", ns="shop")
    assert [(each.place, each.pod) for each in queues.context["listed"][0].page] == [(2, "shop/b")]
    assert "Nothing is pending in empty" in Visitor().read(ns="empty")


def test_stale_or_partial_data_claims_nothing_about_the_present():
    real, visitor = mirror(node("n1")), Visitor(cluster="real")
    assert "Every pod has a node" in visitor.read()
    real.sees(pod("unreadable", cpu="lots"))
    assert "Some pods could not be read" in visitor.read()
    Connection.objects.update(synced_at=timezone.now() - timedelta(hours=1))
    assert "Nothing was pending That was when the cluster was last read" in visitor.read()
    assert "No pending pod was seen when the cluster was last read" in visitor.read("queues/")


def test_a_mirror_has_no_charts_of_a_queue_that_it_does_not_keep():
    mirror(node("n1"), refused("p", "0/1 nodes are available: 1 Insufficient cpu."))
    assert "Queue depth" not in Visitor(cluster="real").read()
