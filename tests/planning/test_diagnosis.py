import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.question import to_json
from tests.planning.clusters import running
from tests.support.asking import NOW, answer, state_of
from tests.support.builders import (
    HOSTNAME,
    ZONE,
    controlled_by,
    deployment,
    node,
    pod,
    pod_affinity,
    resource,
    spread,
)

WEB = {"app": "web"}
TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}


def diagnosis(cluster, subject):
    state = state_of([*cluster, subject])
    return to_json(diagnose(QuestionContext(state, make_scheduler(), NOW), state.get(Pod, "default/p")))


def failures(near):
    return [each["detail"] for each in near["failures"]]


def test_the_nearest_node_comes_first_with_every_rule_that_fails():
    cluster = [node("far", cpu="2", taints=[TAINT]), node("fuller"), node("near")]
    cluster += [pod("x", cpu="800m", nodeName="near"), pod("y", cpu="3", nodeName="fuller")]
    result = diagnosis(cluster, pod("p", cpu="4"))
    assert (
        result["cause"]
        == "Nearest to fitting is near: needs 4 cpu, 3.2 free. 1 more node fails the same rules."
    )
    assert [each["node"] for each in result["nearest"]] == ["near", "fuller"]
    assert failures(diagnosis(cluster[:1], pod("p", cpu="4"))["nearest"][0]) == [
        "does not tolerate team=ml:NoSchedule",
        "needs 4 cpu, 2 free and only 2 in all",
    ]
    assert result["nodes"]["far"]["plugin"] == "TaintToleration"


@pytest.mark.parametrize(
    ("cluster", "spec", "detail"),
    [
        ([node("n", unschedulable=True)], {}, "the node is cordoned"),
        ([node("n", pods="0")], {}, "the node holds 0 of at most 0 pods"),
        ([node("n")], {"memory": "8704Mi"}, "needs 8.5Gi memory, 8Gi free and only 8Gi in all"),
        ([node("n")], {"extra": {"example.com/fpga": "1"}}, "needs 1 example.com/fpga, the node has none"),
        ([node("n", zone="b")], {"nodeSelector": {ZONE: "a"}}, f'needs {ZONE}=a, the node has "b"'),
        (
            [node("n")],
            {"topologySpreadConstraints": [spread(ZONE, WEB)]},
            f"spreads by {ZONE}, and the node has no such label",
        ),
        (
            [node("n", zone="a"), pod("x", labels=WEB, nodeName="n")],
            {"topologySpreadConstraints": [spread(ZONE, WEB, minDomains=2)]},
            f"{ZONE}=a would hold 2 of app=web against 0, "
            "as there are fewer than minDomains 2 domains; maxSkew is 1",
        ),
        (
            [node("n", zone="a")],
            {"affinity": pod_affinity("podAffinity", ZONE, {"app": "db"})},
            f"needs a pod with app=db in {ZONE}=a",
        ),
        (
            [node("n"), pod("x", labels=WEB, nodeName="n")],
            {"affinity": pod_affinity("podAntiAffinity", HOSTNAME, WEB)},
            f"must avoid pods with app=web, and {HOSTNAME}=n has default/x",
        ),
        (
            [node("n"), pod("x", nodeName="n", affinity=pod_affinity("podAntiAffinity", HOSTNAME, WEB))],
            {},
            f"pods with app=web are kept out of {HOSTNAME}=n by default/x",
        ),
    ],
)
def test_each_rule_explains_itself_with_names_and_numbers(cluster, spec, detail):
    assert failures(diagnosis(cluster, pod("p", labels=WEB, **spec))["nearest"][0]) == [detail]


def test_a_missing_claim_is_the_cause_on_every_node():
    subject = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert (
        diagnosis([node("n")], subject)["cause"]
        == 'No node can take it: persistentvolumeclaim "data" not found.'
    )


def test_a_placed_pod_is_not_counted_against_itself():
    result = diagnosis([node("n")], pod("p", cpu="4", nodeName="n"))
    assert (result["outcome"], result["node"]) == ("scheduled", "n")


def tainted(key, *effects):
    return [{"key": key, "effect": each} for each in effects or ["NoSchedule"]]


GPU = {"nvidia.com/gpu": "1"}
POOLS = [
    node("general"),
    node("control", cpu="64", taints=tainted("node-role.kubernetes.io/control-plane")),
    node("dead", cpu="64", taints=tainted("node.kubernetes.io/unreachable", "NoSchedule", "NoExecute")),
    node("gpu", cpu="64", extra=GPU, taints=tainted("nvidia.com/gpu")),
    node("ml", cpu="64", labels={"pool": "ml"}, taints=[TAINT]),
    node(
        "shut",
        labels={"pool": "shut"},
        unschedulable=True,
        taints=tainted("node.kubernetes.io/unschedulable"),
    ),
]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"cpu": "6"}, "general: needs 6 cpu, 4 free and only 4 in all."),
        ({"extra": GPU}, "gpu: does not tolerate nvidia.com/gpu:NoSchedule."),
        ({"nodeSelector": {"pool": "ml"}}, "ml: does not tolerate team=ml:NoSchedule."),
        ({"nodeSelector": {"pool": "shut"}}, "shut: the node is cordoned."),
        ({"nodeSelector": {HOSTNAME: "dead"}}, "dead: the node is unreachable."),
    ],
)
def test_the_nearest_node_is_one_that_the_pod_is_meant_for(spec, cause):
    assert diagnosis(POOLS, pod("p", **spec))["cause"] == f"Nearest to fitting is {cause}"


def test_a_full_pool_is_nearer_than_an_empty_node_of_another_pool():
    cluster = [
        node("other"),
        node("own", labels={"pool": "a"}),
        pod("x", cpu="4", memory="8Gi", nodeName="own"),
    ]
    assert diagnosis(cluster, pod("p", nodeSelector={"pool": "a"}))["nearest"][0]["node"] == "own"


def test_a_daemon_pod_is_diagnosed_on_its_own_node_alone():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["small"]}]}
    pin = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    daemon = controlled_by(pod("p", affinity=pin), "apps/v1", "DaemonSet", "agent")
    result = diagnosis([node("big"), node("small", cpu="0")], daemon)
    assert result["cause"].startswith("It can run only on its own node, small: needs 1 cpu")
    assert len(result["nearest"]) == 1


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"storageClassName": "gp2"}, "names StorageClass gp2, which does not exist (the cluster has local)"),
        ({"storageClassName": "local"}, "matches no free volume, and StorageClass local provisions none"),
        ({}, "matches no free volume, and has no StorageClass to provision one (the cluster has local)"),
        ({"volumeName": "old"}, "asks for volume old, which does not exist"),
    ],
)
def test_what_an_unbound_claim_lacks_is_named(spec, why):
    wish = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    cluster = [
        node("n"),
        resource("storage.k8s.io/v1", "StorageClass", "local", provisioner="kubernetes.io/no-provisioner"),
        resource("v1", "PersistentVolumeClaim", "data", "default", spec=wish | spec),
    ]
    subject = pod("p", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    assert diagnosis(cluster, subject)["cause"] == f"No node can take it: claim data {why}."


def test_a_pod_that_fails_with_its_equals_keeps_its_own_diagnosis():
    repels_web = pod_affinity("podAntiAffinity", HOSTNAME, {"app": "web"})
    guard = pod("guard", cpu="3", nodeName="n0", affinity=repels_web)
    nodes = node("n0", "4", pods="500"), node("n1", "1", pods="500")
    state = running(*nodes, guard, deployment("churn", 140, cpu="1m", memory="1Mi"))
    rolled = deployment("churn", 140, cpu="2m", memory="90Mi")
    rolled["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    waiting = [pod(name, labels={"app": name}, cpu="2", memory="4Gi") for name in ("web", "db")]
    web, db = answer(state, [*waiting, rolled], explain=True)["placements"][:2]
    assert ["InterPodAffinity" in str(each["diagnosis"]) for each in (web, db)] == [True, False]
