import re
import time
from collections import Counter

import pytest

from tests.live.proxy import LOSE_REPLY, faulty
from tests.support.builders import HOSTNAME, node, pod, priority_class, resource
from tests.support.jobs import gang
from tests.support.real_cluster import MIRROR, SCHEDULER
from tests.support.service import until

pytestmark = pytest.mark.tools

LEASE = "/apis/coordination.k8s.io/v1/namespaces/stowage/leases/stowage-scheduler"
CUT_OFF = re.compile(r"unexpected EOF|read tcp \S+ read: connection reset by peer")


def ours(name, **spec):
    return pod(name, schedulerName="stowage", **spec)


def condition(manifest, type_):
    return next((each for each in manifest["status"].get("conditions", ()) if each["type"] == type_), {})


def events(plane, name):
    path = f"/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=regarding.name={name}"
    return {each["reason"]: each for each in plane.api.call("GET", path)["items"]}


def was_cut_off(request):
    """Whether its sender died before the body had arrived, so that the API server could not act on it."""
    status = request["responseStatus"]
    return status["code"] == 500 and CUT_OFF.fullmatch(status.get("message", ""))


def bindings(plane, prefix):
    """By pod, the Binding requests that reached the API server whole, accepted or not. Dry runs apart."""
    sent = (each["requestURI"] for each in plane.requests_of(SCHEDULER) if not was_cut_off(each))
    names = (uri.split("/")[-2] for uri in sent if uri.endswith("/binding"))
    return Counter(name for name in names if name.startswith(prefix))


def test_pods_made_with_kubectl_are_bound_and_described_as_usual(service, plane, real):
    plane.create(node("n1", extra={"nvidia.com/gpu": "2"}))
    real.start("--manage")
    gpu = ours("gpu", extra={"nvidia.com/gpu": "1"})
    plane.create(
        pod("theirs"), ours("fits"), gpu, ours("huge", cpu="9"), ours("held", schedulingGates=[{"name": "a"}])
    )
    until(lambda: events(plane, "huge") and events(plane, "gpu") and events(plane, "fits"), pause=0.1)
    assert plane.placements() == {"fits": "n1", "gpu": "n1"}
    assert plane.api.get(gpu)["metadata"]["annotations"] == {"stowage.dev/gpu-devices": "n1:0"}
    assert "Successfully assigned default/fits to n1" in plane.kubectl("describe", "pod", "fits")
    failure = until(lambda: condition(plane.pods()["huge"], "PodScheduled"))
    assert (failure["status"], failure["reason"]) == ("False", "Unschedulable")
    assert failure["message"].startswith("0/1 nodes are available: 1 Insufficient cpu.")
    assert events(plane, "huge")["FailedScheduling"]["reportingController"] == "stowage"

    plane.api.patch(ours("held"), {"spec": {"schedulingGates": None}})
    plane.create(node("n2", cpu="16"))
    until(lambda: real.count("bound") == 4)
    assert plane.placements().keys() == {"fits", "gpu", "huge", "held"}
    assert not any("theirs" in each["requestURI"] for each in plane.requests_of(SCHEDULER))
    assert events(plane, "theirs") == {}
    assert real.rows("queue") == service.rows(real.name, "pod", "store_reservation") == []
    until(lambda: [row["result"] for row in real.rows("writes", action="bind")] == ["done"] * 4)


def test_a_decision_that_waited_out_a_pause_is_checked_again(plane, real):
    plane.create(node("n1", cpu="8"), node("n2"))
    real.start("--manage").pause()
    plane.create(ours("patient", cpu="3"))
    until(lambda: real.count("binding") == 1)
    plane.create(pod("squatter", cpu="7", nodeName="n1"))
    until(lambda: real.count("bound") == 1)
    time.sleep(0.3)
    real.pause(False)
    until(lambda: "patient" in plane.placements(), pause=0.1)
    assert plane.placements() == {"squatter": "n1", "patient": "n2"}


def test_a_gang_is_bound_whole_or_not_at_all(plane, real):
    plane.create(node("n1"), *gang("ring", 3, cpu="2", schedulerName="stowage"))
    real.start("--manage")
    until(lambda: all(condition(each, "PodScheduled") for each in plane.pods().values()), pause=0.1)
    assert plane.placements() == {}
    plane.create(node("n2"))
    until(lambda: len(plane.placements()) == 3, pause=0.1)


def test_preemption_is_carried_out_within_the_cap_on_evictions(plane, real):
    victims = [pod(f"low-{n}", cpu="4", nodeName=f"n{n}") for n in (1, 2)]
    plane.create(node("n1"), node("n2"), priority_class("high", 1000), *victims)
    real.start("--manage", "--max-evictions-per-minute", "1")
    plane.create(
        *(
            ours(f"high-{n}", cpu="4", priorityClassName="high", nodeSelector={HOSTNAME: f"n{n}"})
            for n in (1, 2)
        )
    )
    event = until(lambda: events(plane, "low-1"), pause=0.1)["Preempted"]
    until(lambda: plane.pods()["high-2"]["status"].get("nominatedNodeName") == "n2", pause=0.1)
    pods = plane.pods()
    assert event["note"] == f"Preempted by pod {pods['high-1']['metadata']['uid']} on node n1"
    assert condition(pods["low-1"], "DisruptionTarget")["reason"] == "PreemptionByScheduler"
    assert "deletionTimestamp" in pods["low-1"]["metadata"]
    assert (pods["high-1"]["status"]["nominatedNodeName"], "nodeName" in pods["high-1"]["spec"]) == (
        "n1",
        False,
    )

    plane.api.remove(victims[0])  # As its kubelet would.
    until(lambda: plane.placements() == {"high-1": "n1", "low-2": "n2"}, pause=0.1)
    assert "deletionTimestamp" not in plane.pods()["low-2"]["metadata"]
    assert [row["result"] for row in real.rows("writes", action="evict")] == ["pending", "done"]


def test_volumes_are_claimed_before_the_pod_is_bound(plane, real):
    modes = {"accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    late = resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "late",
        provisioner="a.b/c",
        volumeBindingMode="WaitForFirstConsumer",
    )
    spec = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": "/d"}, **modes}
    volume = resource("v1", "PersistentVolume", "disk", spec=spec, status={"phase": "Available"})
    claims = [
        resource(
            "v1",
            "PersistentVolumeClaim",
            name,
            "default",
            spec={"resources": {"requests": {"storage": size}}, **modes},
        )
        for name, size in (("small", "1Gi"), ("large", "9Gi"))
    ]
    for each in (node("n1"), late, volume, *claims):
        plane.api.create(each)
    real.start("--manage")
    plane.create(
        *(
            ours(f"uses-{name}", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": name}}])
            for name in ("small", "large")
        )
    )
    selected = {"volume.kubernetes.io/selected-node": "n1"}
    until(lambda: plane.api.get(claims[1])["metadata"].get("annotations") == selected)
    assert until(lambda: plane.api.get(volume)["spec"].get("claimRef"))["name"] == "small"
    assert plane.placements() == {}

    # The volume controller completes one, and the provisioner gives the other up.
    done = {
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": "disk"},
    }
    plane.api.patch(claims[0], done)
    plane.api.patch(claims[1], {"metadata": {"annotations": dict.fromkeys(selected)}})
    until(lambda: plane.placements() == {"uses-small": "n1"})
    assert "provisioning failed" in until(lambda: events(plane, "uses-large"))["FailedScheduling"]["note"]


def test_a_killed_leader_is_replaced_with_no_pod_lost_or_bound_twice(plane, real):
    plane.create(*(node(f"n{n}", cpu="30", memory="64Gi") for n in range(10)))
    real.start("--manage").start("--manage")
    first = plane.api.call("GET", LEASE)["spec"]["holderIdentity"]
    real.pause()
    for number in range(300):
        plane.api.create(ours(f"many-{number}"))
    until(lambda: real.count("binding") == 300)
    plane.api.patch(ours("many-0"), {"metadata": {"labels": {"changed": "meanwhile"}}})
    until(lambda: real.client.get(f"{real.path}/pods/default/many-0/").json()["labels"])
    assert (real.count("binding"), plane.placements()) == (300, {})

    real.pause(False)
    until(lambda: "nodeName" in plane.api.get(ours("many-9"))["spec"], pause=0.002)
    real.replicas[0].kill()
    assert len(plane.placements()) < 300
    until(lambda: real.count("bound") == 300, pause=0.2)
    assert plane.api.call("GET", LEASE)["spec"]["holderIdentity"] not in ("", first)
    assert Counter(plane.placements().values()) == {f"n{n}": 30 for n in range(10)}
    assert bindings(plane, "many-") == {f"many-{n}": 1 for n in range(300)}


def test_lost_replies_refusals_and_a_broken_watch_bind_nothing_twice(plane, real):
    broken, refused = [], []

    def fault(method, path):
        if path.endswith(("/odd-denied/binding", "/split-1/binding")):
            return 403
        if broken and path.startswith("/api/v1/pods?"):
            refused.append(path)
            return 503
        return LOSE_REPLY if path.endswith("/odd-lost/binding") else None

    group, *members = gang("split", 2, schedulerName="stowage")
    group["spec"]["scheduleTimeoutSeconds"] = 1
    owner = {"apiVersion": "a.b/v1", "kind": "Run", "name": "split", "uid": "1", "controller": True}
    members[0]["metadata"]["ownerReferences"] = [owner]
    plane.create(node("n1", cpu="8"))
    with faulty(plane, fault) as url:
        real.start("--manage", kubeconfig=plane.kubeconfig(SCHEDULER, server=url))
        plane.create(ours("odd-lost"), ours("odd-denied"), group, *members)
        failure = until(lambda: condition(plane.pods()["odd-denied"], "PodScheduled"), pause=0.1)
        assert (failure["reason"], "refused by the proxy" in failure["message"]) == ("SchedulerError", True)
        until(lambda: condition(plane.pods()["split-0"], "DisruptionTarget"), pause=0.1)
        assert [row["message"] for row in real.rows("writes", subject="default/odd-lost", action="bind")] == [
            "settled by reading the pod"
        ]

        real.pause()
        plane.create(ours("odd-late"))
        until(lambda: real.rows("attempts", pod="default/odd-late"))
        broken.append(True)
        until(lambda: len(refused) > 1)
        real.pause(False)
        time.sleep(0.5)
        assert "odd-late" not in plane.placements()
        broken.clear()
        until(lambda: "odd-late" in plane.placements(), pause=0.1)
        real.stop()
    assert bindings(plane, "odd-") == {"odd-lost": 1, "odd-late": 1}


def test_a_dry_run_writes_nothing_and_its_decisions_are_made_again_for_real(plane, real):
    plane.create(node("n1"), ours("dry", cpu="3"), ours("later", cpu="3"))
    real.start("--manage", "--dry-run")
    until(
        lambda: (
            {(row["action"], row["result"]) for row in real.rows("writes")}
            == {(each, "dry-run") for each in ("bind", "status", "event")}
        )
    )
    assert {each["verb"] for each in plane.requests_of(MIRROR)} == {"get", "list", "watch"}
    real.stop()
    real.start("--manage")
    until(lambda: plane.placements() == {"dry": "n1"}, pause=0.1)
