"""A result's list that is cut says how many more there are, and leads to them."""

import re

import pytest

from scheduler_core.objects.storage import BIND_COMPLETED
from scheduler_core.store.models import Analysis
from tasks.analyses.running import run_next
from tests.planning.clusters import workload
from tests.planning.test_comparison import PACKING
from tests.support.builders import HOSTNAME, deployment, node, resource
from tests.support.callers import new_cluster
from tests.web.dashboard.answering import answered, dumped
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.usefixtures("at_once")


def in_full(route, value):
    Visitor("viewer").post(route, action="again", in_full=value)
    run_next()
    return Visitor().read(f"results/{Analysis.objects.latest('id').pk}/")


def test_an_outage_leads_to_all_its_workloads_and_stranded_pods():
    workloads = [deployment(f"w{number:02}", 1, cpu="10m", memory="1Mi") for number in range(23)]
    prod = new_cluster("prod", *dumped(node("a"), *workloads))
    route = answered(prod, "outages")
    page = Visitor().read(route)
    assert "default/w19 and 3 more Deployment default/w20, " in page
    assert "and 3 more. List all 23 stranded pods" in page
    prod.delete("objects/Deployment/default/w22/")
    whole = in_full(route, "a")
    assert [len(re.findall(r"default/w\d+-\w+-\w+: ", each)) for each in (page, whole)] == [20, 23]
    assert "List all" not in whole


def test_a_shared_answer_leads_to_the_pods_that_it_did_not_save(monkeypatch):
    monkeypatch.setattr("scheduler_core.planning.what_if.result.MAX_SHOWN", 2)
    new_cluster("prod", node("a"))
    assert "1 more were not saved with this answer. List all 3" in Visitor().submit("what-if/", replicas="3")
    assert "not saved" not in in_full(f"results/{Analysis.objects.get().pk}/", "")


def test_a_comparison_keeps_every_pod_whose_outcome_differs():
    lax = {"profiles": [{"plugins": {"multiPoint": {"disabled": [{"name": "NodeResourcesFit"}]}}}]}
    configs = [{"name": "strict"}, {"name": "lax", "config": PACKING | lax}]
    prod = new_cluster("prod", node("a"))
    route = answered(prod, "compare", configs=configs, manifests=[deployment("big", 201, cpu="5")])
    assert "1 to 50 of 201" in Visitor().read(route)


def test_replicas_that_fail_alike_share_a_row_and_so_do_a_pods_two_troubles():
    volume = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    pin = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["a"]}]}]
    }
    stored = disk | {
        "capacity": {"storage": "1Gi"},
        "nodeAffinity": {"required": pin},
        "local": {"path": "/d"},
    }
    wish = disk | {"resources": {"requests": {"storage": "1Gi"}}, "volumeName": "pv"}
    storage = [
        resource("v1", "PersistentVolume", "pv", spec=stored),
        resource(
            "v1", "PersistentVolumeClaim", "data", "default", annotations={BIND_COMPLETED: "yes"}, spec=wish
        ),
    ]
    prod = new_cluster("prod", *dumped(node("a"), node("b"), *storage, deployment("db", 1, **volume)))
    route = answered(prod, scenario=[{"fail": {"node": "a"}}], manifests=[deployment("big", 8, cpu="9")])
    page = Visitor().read(route)
    assert ("and 7 more" in page, "1 is also among the 9" in page) == (True, True)
    assert (page.count("unschedulable stuck"), page.count("needs 9 cpu")) == (1, 1)


def test_a_plan_names_only_pods_that_the_cluster_has():
    prod = new_cluster("prod", *dumped(node("a"), deployment("web", 1)), node("b"))
    answered(prod, "rebalance", goal="empty", nodes=["a", "b"])
    [unresolved] = prod.get(f"analyses/{Analysis.objects.get().pk}/")["result"]["unresolved"]
    assert unresolved["pod"].removeprefix("default/") in prod.column("pods/")
    assert unresolved["reason"].startswith("it would move here")


def test_a_verdict_leads_to_every_subject_of_an_unknown():
    kind = ("sparkoperator.k8s.io/v1beta2", "SparkApplication")
    apps = [resource(*kind, f"p{number}", "default", spec={}) for number in range(5)]
    page = Visitor().read(answered(new_cluster("prod", node("a")), manifests=apps))
    assert re.search(r"p2 and 2 more \S+ default/p3, \S+ default/p4", page)


def test_a_plan_lists_the_pods_that_stay_under_their_obstacle():
    daemons = [workload("DaemonSet", name, None, cpu="1", nodeSelector={HOSTNAME: "a"}) for name in "wxyz"]
    prod = new_cluster("prod", *dumped(node("a"), node("b"), *daemons))
    page = Visitor().read(answered(prod, "rebalance"))
    assert (page.count("It belongs to its node"), "and 2 more default/" in page) == (1, True)


def test_many_pods_under_one_obstacle_are_a_link_away():
    size = {"cpu": "60m", "memory": "1Mi", "nodeSelector": {HOSTNAME: "a"}}
    daemons = [workload("DaemonSet", f"d{number}", None, **size) for number in range(60)]
    route = answered(new_cluster("prod", *dumped(node("a"), node("b"), *daemons)), "rebalance")
    visitor, obstacle = Visitor(), "it belongs to its node"
    assert '?obstacle=it+belongs+to+its+node#obstacle">All 60</a>' in visitor.get(route).text
    listed = [visitor.read(route, obstacle=obstacle, staying=page).count(" on a: ") for page in (1, 2)]
    assert listed == [50, 10]
