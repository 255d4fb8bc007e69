"""A fix's diff, Try and Apply, on a pending pod's page and in results."""

import re

import pytest

from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses.running import run_next
from tests.planning.clusters import workload
from tests.support.builders import controlled_by, deployment, node, pod, resource
from tests.support.callers import new_cluster
from tests.support.devices import claim_template, claiming_deployment, device_class, gpu_slice
from tests.support.jobs import cluster_queue, flavor, kueue_job
from tests.web.dashboard.answering import answered, cluster_of, dumped
from tests.web.dashboard.visiting import Visitor, words
from web.dashboard.charts.manifest_diff import manifest_diff

pytestmark = pytest.mark.usefixtures("at_once")

TAINTED = node("b", taints=[{"key": "pool", "effect": "NoSchedule"}])
CORDONED = node(
    "c", unschedulable=True, taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
)
DISK = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}
CLASS = resource(
    "storage.k8s.io/v1", "StorageClass", "gp3", provisioner="ebs", volumeBindingMode="WaitForFirstConsumer"
)
FILLER = controlled_by(pod("low", cpu="2", nodeName="a"), "apps/v1", "ReplicaSet", "low")
GPUS = [
    device_class(),
    gpu_slice("a", 2),
    claim_template("one"),
    claiming_deployment("low", 1, template="one"),
]
CASES = {
    "bare pod": (
        [node("a"), node("small", cpu="2"), TAINTED, CORDONED, FILLER, pod("p", cpu="3")],
        {"requests", "toleration", "uncordon", "move", "nodes", "priority"},
    ),
    "Deployment": (
        [node("a"), deployment("p", 3, cpu="1500m")],
        {"requests"},
    ),
    "preempting": (
        [
            node("a"),
            controlled_by(pod("low", cpu="4", nodeName="a"), "apps/v1", "ReplicaSet", "low"),
            deployment("p", 2, cpu="2"),
        ],
        {"priority"},
    ),
    "StatefulSet": ([node("a"), workload("StatefulSet", "p", 2, nodeSelector={"x": "y"})], {"selector"}),
    "DaemonSet": ([node("a"), workload("DaemonSet", "p", None, cpu="5")], {"requests"}),
    "claim": ([node("a"), CLASS, pod("p", **DISK)], {"storage"}),
    "devices": (
        [node("a"), *GPUS, claim_template(count=2), claiming_deployment("p", 1)],
        {"device_count", "holders", "nodes"},
    ),
    "queue": (
        [node("a"), flavor("plain"), *cluster_queue("q", "1"), kueue_job("p", "q", cpu="2")],
        {"requests", "quota"},
    ),
}


def own_pods(cluster="prod"):
    return Cluster.objects.get(name=cluster).pods.filter(name__startswith="p")


def all_run(cluster):
    return set(own_pods(cluster).values_list("state", flat=True)) == {"bound"}


def buttons(visitor, key):
    """The hidden field of each fix on the pod's page."""
    return re.findall(r'name="fix" value="([^"]+)"', visitor.get(f"fixes/{key}/").text)


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_fix_places_the_pods_when_submitted_and_by_rest(case, drain):
    manifests, kinds = CASES[case]
    prod = new_cluster("prod", *dumped(*manifests))
    drain()
    key, count = own_pods().filter(node="").first().key, own_pods().count()
    fixes = prod.get(f"pods/{key}/describe/?fixes=true")["diagnosis"]["fixes"]
    assert {kind for fix in fixes for kind in fix["kinds"]} >= kinds
    visitor = Visitor()
    for number, (fix, signed) in enumerate(zip(fixes, buttons(visitor, key), strict=True)):
        if not kinds.issuperset(fix["kinds"]):
            continue
        # Apply is Try and then Submit, which here goes to a copy so that the next fix finds the same cluster.
        visitor.client.post(f"{visitor.base}fixes/{key}/", {"action": "try", "fix": signed})
        prod.post(
            f"analyses/{Analysis.objects.latest('id').pk}/apply/", {"fork": (name := f"apply-{number}")}
        )
        drain()
        assert (all_run(name), own_pods(name).count()) == (True, count), fix["summary"]
        if "patch" not in fix:
            continue
        assert ("template" in fix) == (case not in ("bare pod", "claim", "queue"))
        copy = cluster_of(prod, name := f"rest-{number}")
        for step in fix.get("scenario", {}).get("changes", ()):
            copy.apply(step["apply"])
        target = (
            f"objects/{fix['template']['workload'].replace(' ', '/')}/"
            if "template" in fix
            else f"pods/{key}/"
        )
        copy.call("PATCH", target, fix.get("template", fix)["patch"], 200, "application/json-patch+json")
        for each in own_pods(name).filter(node="") if "delete its pending pods" in fix["summary"] else ():
            copy.delete(f"pods/{each.key}/")
        drain()
        assert all_run(name), fix["summary"]


def test_a_viewer_sees_the_workloads_diff_and_may_try_but_not_apply(drain):
    new_cluster("prod", *dumped(node("a"), deployment("p", 1, cpu="5")))
    key, viewer = own_pods().get().key, Visitor("viewer")
    page = viewer.get(f"fixes/{key}/")
    assert "Deployment default/p" in words(page)
    assert "- cpu: '5' + cpu: '4'" in words(page)
    assert "Try Applying needs the operator role" in words(page)
    [fix], before = buttons(viewer, key), Cluster.objects.get().revision
    tried = viewer.submit(f"fixes/{key}/", action="try", fix=fix)
    assert "Place Deployment default/p" in tried
    assert "The answer is yes" in tried
    viewer.post(f"fixes/{key}/", 403, action="apply", fix=fix)
    assert "not one of this pod's fixes" in Visitor().submit(f"fixes/{key}/", action="apply", fix=fix[:-2])
    assert Cluster.objects.get().revision == before


def test_a_fix_is_applied_once_and_never_over_a_newer_workload(drain):
    prod = new_cluster("prod", node("a"), deployment("p", 2, cpu="3"))
    drain()
    route = f"fixes/{(key := own_pods().get(node='').key)}/"
    smaller, more_nodes = buttons(Visitor(), key)[:2]
    prod.patch("objects/Deployment/default/p/", {"metadata": {"labels": {"team": "shop"}}})
    refused = Visitor().submit(route, action="apply", fix=smaller)
    assert "Nothing was submitted" in refused
    assert 'metadata.labels.team is "shop"' in refused
    for said in ("Submitted to prod", "Nothing more was done"):
        assert said in Visitor().submit(route, action="apply", fix=more_nodes)
    drain()
    assert (all_run("prod"), len(prod.column("nodes/"))) == (True, 2)


@pytest.mark.parametrize(
    ("question", "asked"),
    [
        ("what-if", {"manifests": [deployment("p2", 2, cpu="3")]}),
        ("what-if", {"manifests": [pod("", cpu="5") | {"metadata": {"generateName": "p-"}}]}),
        ("drain", {"nodes": ["a"]}),
    ],
)
def test_a_results_fix_is_shown_tried_and_applied_with_its_question(question, asked, drain):
    prod = new_cluster("prod", *dumped(node("a"), node("b", cpu="2"), deployment("p", 1, cpu="3")))
    page = Visitor().get(answered(prod, question, fixes=True, **asked))
    address = re.search(r'hx-get="/clusters/prod/(fixes/[^"?]+)\?', page.text)[1]
    named = {"analysis": Analysis.objects.get().pk, "number": 0}
    shown = Visitor().read(address, **named)
    assert "+ cpu:" in shown
    assert "Apply to prod This also does all that the question asks" in shown
    Visitor("viewer").post(address, action="try", **named)
    run_next()
    assert Analysis.objects.latest("id").verdict == "yes"
    Visitor().post(address, action="apply", **named)
    drain()
    assert all_run("prod")
    assert own_pods().count() > 1 or own_pods().get().node == "b"
    Visitor().get(address, 404, **named | {"number": 99})


def test_a_patch_that_cannot_be_rolled_out_says_so():
    job = resource(
        "batch/v1",
        "Job",
        "p",
        "default",
        spec={"template": {"spec": pod("p", cpu="5", restartPolicy="Never")["spec"]}},
    )
    stray = controlled_by(pod("stray", cpu="5"), "apps/v1", "ReplicaSet", "absent")
    new_cluster("prod", *dumped(node("a"), job, stray))
    assert "A Job's template cannot change" in Visitor().read(f"fixes/{own_pods().get().key}/")
    assert "does not have the manifest of ReplicaSet default/absent" in Visitor().read("fixes/default/stray/")


def test_a_diff_shows_the_keys_that_a_change_is_under():
    before = deployment("web", 1)
    after = deployment("web", 1, memory="2Gi")
    lines = [sign + text.strip() for sign, text in manifest_diff(before, after)]
    assert lines == [
        *(" spec:", " template:", " spec:", " containers:", " - image: app:1", " resources:", " requests:"),
        *(" cpu: '1'", "-memory: 1Gi", "+memory: 2Gi"),
    ]
