"""Submitting a what-if and applying a plan: the sandbox does what the answer showed, once, and says so."""

import copy
import json
import random
import re
from collections import Counter

import pytest

from scheduler_core.objects.pod import Pod
from scheduler_core.planning.what_if.submitting import plan_submission
from scheduler_core.store import warm
from scheduler_core.store.models import Analysis, Cluster, Connection
from tasks import clusters
from tasks.analyses import jobs
from tests.planning.clusters import budget, workload
from tests.planning.test_comparison import PACKING
from tests.support.builders import deployment, node, pod, priority_class, resource
from tests.support.callers import new_cluster
from tests.web.dashboard.answering import answered, cluster_of, dumped
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.usefixtures("at_once")

NODES = [node(name, zone=name[0]) for name in ("a1", "a2", "b1", "b2", "c1")]
NO_DIP = {"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}


def states(name="prod"):
    return Counter(Cluster.objects.get(name=name).pods.values_list("state", flat=True))


@pytest.mark.parametrize(("kind", "running"), [("Deployment", 5), ("StatefulSet", 4), ("DaemonSet", 4)])
def test_a_rollout_that_hangs_keeps_its_running_pods_however_it_is_applied(kind, running, drain):
    settings = NO_DIP if kind == "Deployment" else {}
    dump = dumped(*NODES, workload(kind, "web", 5, settings))
    prod, too_large = new_cluster("prod", *dump), workload(kind, "web", 5, settings, cpu="9")
    export = copy.deepcopy(next(each for each in dump if each["kind"] == kind))
    export["spec"]["template"] = too_large["spec"]["template"]
    route, item = answered(prod, manifests=[too_large]), f"objects/{kind}/default/web/"
    assert f"0 of 5 pods updated, {running} running" in Visitor().read(route)

    def imported(cluster):
        shown = cluster.post("imports/", too_large, 201)
        assert re.fullmatch(f"these roll out afterwards.*: {kind} default/web", shown["warnings"][0])
        cluster.post(f"previews/{shown['id']}/apply/")

    ways = {
        "import": imported,
        "apply": lambda each: each.apply(too_large),
        "export": lambda each: each.put(item, export),
        "patch": lambda each: each.patch(item, {"spec": too_large["spec"]}),
    }
    for name, way in ways.items():
        way(cluster_of(prod, name))
    prod.post(f"analyses/{Analysis.objects.get().pk}/apply/", {"fork": "copy"})
    Visitor().post(route, into="here")
    drain()
    for name in (*ways, "copy", "prod"):
        assert states(name) == {"bound": running, "unschedulable": 1}, name


def annotated(manifest, **notes):
    notes = {f"argocd.argoproj.io/{key.replace('_', '-')}": value for key, value in notes.items()}
    return manifest | {"metadata": manifest["metadata"] | {"annotations": notes}}


def random_case(seed):
    """A cluster with pending pods and a budget, and a question that mixes every kind of change."""
    dice = random.Random(seed)

    def sized(kind, name, **spec):
        return workload(kind, name, dice.randint(2, 5), cpu=dice.choice(["500m", "1", "2", "3"]), **spec)

    kinds = {"web": "Deployment", "db": "StatefulSet", "old": "Deployment"}
    own = {name: sized(kind, name) for name, kind in kinds.items()}
    daemon = workload("DaemonSet", "logs", None, cpu="100m")
    limit = budget("web", maxUnavailable=dice.randint(0, 1))
    cluster = dumped(*NODES, priority_class("high", 9), daemon, pod("bare"), *own.values(), limit)
    steps = [
        {"drain": {"node": "a1"}},
        {"fail": {"node": "b1"}},
        {"addNodes": {"like": "c1"}},
        {"scale": {"kind": "StatefulSet", "name": "db", "replicas": dice.randint(0, 6)}},
        {"wait": {}},
    ]
    manifests = [
        sized("Deployment", "web"),
        sized("StatefulSet", "db"),
        workload("DaemonSet", "logs", None, cpu=dice.choice(["200m", "2"])),
        sized("Deployment", "urgent", priorityClassName="high"),
        annotated(sized("Deployment", "later"), sync_wave="1"),
        annotated(pod("migrate", cpu=dice.choice(["100m", "9"])), hook="PreSync"),
    ]
    parts = {
        "scenario": dice.sample(steps, dice.randint(1, 3)),
        "removed": [own["old"]],
        "config": PACKING,
    }
    request = {name: part for name, part in parts.items() if dice.random() < 0.5}
    return cluster, request | {"manifests": dice.sample(manifests, dice.randint(1, 3))}


@pytest.mark.parametrize("seed", [11, 51, 86])
def test_the_sandbox_at_rest_is_as_the_answer_showed(seed, drain):
    cluster, request = random_case(seed)
    prod = new_cluster("prod", *cluster)
    drain()
    waiting = set(Cluster.objects.get().pods.filter(node="").values_list("key", flat=True))
    route = answered(prod, **request)
    prod.apply(priority_class("unrelated", 1))  # So that the outcome is compared with the answer's.
    assert "Submitted to prod" in Visitor().submit(route, into="here")
    drain()
    job, sandbox = Analysis.objects.get(), Cluster.objects.get()
    shown = {
        one.key: each.name
        for each in jobs.nodes_of(job)
        for one in each.residents
        if not one.move.startswith("leav")
    }
    placed = {each.key: each.spec.node_name for each in warm.catalog(sandbox).all(Pod) if each.spec.node_name}
    assert {key: name for key, name in placed.items() if key in shown or key not in waiting} == shown
    assert (sandbox.config is not None) == ("config" in request)


def test_a_new_node_goes_to_the_pending_pod_that_the_answer_gave_it_to(drain):
    prod = new_cluster("prod", node("n1", cpu="3"), pod("running", cpu="3", nodeName="n1"))
    prod.apply(pod("z", cpu="3"), pod("a", cpu="3"))
    drain()
    Visitor().post(answered(prod, scenario=[{"addNodes": {"like": "n1"}}]), into="here")
    drain()
    shown = {each.pod: each.node or "" for each in jobs.result_of(Analysis.objects.get()).placements}
    assert dict(Cluster.objects.get().pods.filter(key__in=shown).values_list("key", "node")) == shown
    assert len(set(shown.values())) == 2


def test_the_sandboxs_own_scheduler_places_the_pods_and_records_a_preemption(drain):
    prod = new_cluster("prod", node("n1"), priority_class("high", 9), pod("low", cpu="3", nodeName="n1"))
    route = answered(prod, manifests=[pod("urgent", cpu="2", priorityClassName="high")])
    assert "Create or update: Pod default/urgent (2 cpu, 1Gi memory) Preempt: default/low" in Visitor().read(
        route
    )
    Visitor().post(route, into="here")
    drain()
    assert (prod.column("pods/", "node"), Cluster.objects.get().preemptions.count()) == (["n1"], 1)


def test_what_is_submitted_and_what_is_left_out_is_said_before_and_after(drain):
    prod = new_cluster("prod", *dumped(*NODES[:2], deployment("web", 2), budget("web", maxUnavailable=0)))
    spark = resource("sparkoperator.k8s.io/v1beta2", "SparkApplication", "pi", "default", spec={})
    request = {"scenario": [{"drain": {"node": "a1"}}], "removed": [pod("gone")], "config": PACKING}
    route = answered(prod, manifests=[pod("p"), spark], each=True, **request)
    before, after = Visitor("viewer").read(route), Visitor().submit(route, into="here")
    for said in (
        "Replace the scheduler configuration",
        "Drain a1 Cordon the drained nodes",
        "marked to be kept: Pod default/gone",
        "is not submitted: SparkApplication",
        "They are submitted together",
        "The drain is not tried again for the 1 pod",
    ):
        assert said in before
        assert said in after
    assert "Submitting it to prod did this" in after


def test_an_old_answer_names_what_it_would_overwrite_and_does_so_only_when_told(drain):
    prod = new_cluster("prod", *NODES, deployment("web", 2))
    drain()
    route = answered(prod, manifests=[deployment("web", 3)])
    prod.apply(deployment("web", 4))
    seen = Visitor().get(route)
    assert "Deployment default/web was changed after revision" in words(seen)
    assert "spec.replicas is 4 (was 2) Ask again now Overwrite them" in words(seen)
    assert "Submit to prod" not in words(seen)
    assert "Nothing was submitted" in Visitor().submit(route, into="here")
    assert "is 4 (was 2)" in prod.post(f"analyses/{Analysis.objects.get().pk}/apply/", {}, 409)["detail"]

    Visitor().post(route, into="copy", name="copy")
    prod.apply(deployment("web", 5))
    known = seen.context["cluster"].revision
    assert "spec.replicas is 5" in Visitor().submit(route, into="here", overwrite=known)
    assert "Submitted to prod" in Visitor().submit(
        route, into="here", overwrite=Cluster.objects.get(name="prod").revision
    )
    assert len(prod.column("pods/")) == len(prod.cluster("copy").column("pods/")) == 3


def test_other_changes_stop_a_submission_only_if_they_change_the_answer(drain):
    prod = new_cluster("prod", node("n1"))
    small, large = (answered(prod, manifests=[pod(f"p{cpu}", cpu=cpu)]) for cpu in "13")
    prod.apply(pod("other", cpu="2"))
    drain()
    refusal = Visitor().submit(large, into="here")
    assert "It was: 1 scheduled. It is now: 1 unschedulable." in refusal
    assert "Submit anyway" in refusal
    assert "Submitted to prod" in Visitor().submit(small, into="here")
    assert prod.column("pods/") == ["other", "p1"]


def meanwhile(monkeypatch, action):
    """Runs the action once, after a submission is worked out and before it is stored."""
    actions = [action]

    def played(context, request):
        submission = plan_submission(context, request)
        while actions:
            actions.pop()()
        return submission

    monkeypatch.setattr("api.applying.plan_submission", played)


@pytest.mark.parametrize(
    ("cpu", "seconds", "said"),
    [
        ("1", 60, "Submitted to prod"),
        ("2", 60, "It is now: 1 unschedulable"),
        ("1", -1, "changed while this"),
    ],
)
def test_a_change_during_a_submission_is_checked_too(cpu, seconds, said, monkeypatch):
    prod = new_cluster("prod", node("n1"))
    route = answered(prod, manifests=[pod("p", cpu="3")])
    monkeypatch.setattr("api.applying._MAX_LOCKED_SECONDS", seconds)
    meanwhile(monkeypatch, lambda: prod.apply(pod("other", cpu=cpu, nodeName="n1")))
    assert said in Visitor().submit(route, into="here")
    assert ("p" in prod.column("pods/")) == ("Submitted" in said)


def test_the_later_of_two_submissions_at_once_is_told_that_it_is_done(monkeypatch):
    route = answered(new_cluster("prod", node("n1")), manifests=[pod("p")])
    meanwhile(monkeypatch, lambda: Visitor().post(route, into="here"))
    assert "Nothing more was done" in Visitor().submit(route, into="here")


def test_a_submission_stops_if_it_would_now_delete_more_pods():
    shop = resource("v1", "Namespace", "shop")
    prod = new_cluster("prod", node("n1"), shop, pod("old", "shop", nodeName="n1"))
    route = answered(prod, removed=[shop])
    prod.apply(pod("new", "shop", nodeName="n1"))
    assert "It was: 1 removed. It is now: 2 removed." in Visitor().submit(route, into="here")


def test_a_plan_says_that_it_cordons_and_is_applied_once_to_each_sandbox(drain):
    prod = new_cluster("prod", *dumped(*NODES[:2], deployment("web", 2)))
    route = answered(prod, "rebalance", goal="empty", nodes=["a1"])
    before = Visitor().read(route)
    assert "It will: Cordon, and leave cordoned: a1 Evict 1 pod" in before
    assert "Apply to prod" in Visitor().submit(route, action="apply", fork="trial")
    after = Visitor().submit(route, action="apply")
    assert re.search(r"operator applied this to prod [\w ]+, in revision 2", after)
    assert "Applying it to trial, prod did this: Cordon, and leave cordoned: a1" in after
    assert "Apply to prod" not in after
    assert "Nothing more was done" in Visitor().submit(route, action="apply")
    assert "applied to prod" in Visitor().read("results/")

    prod.cluster("trial").delete()
    assert "That sandbox has been deleted" in Visitor().read(route)
    applied = prod.get(f"analyses/{Analysis.objects.get().pk}/")["applied"]
    assert [(each["cluster"], each["revision"]) for each in applied] == [("trial", 2), ("prod", 2)]


def test_a_shared_answer_is_submitted_once():
    prod = new_cluster("prod", node("n1"))
    unnamed = pod("") | {"metadata": {"generateName": "p-"}}
    route = f"what-if/{Visitor().post('what-if/', manifest=json.dumps(unnamed)).context['job'].code}/"
    assert "Submit to prod" not in Visitor().submit(route, into="here")
    assert "applied to prod already" in Visitor().submit(route, into="here")
    assert len(prod.column("pods/")) == 1


def test_a_live_cluster_that_was_never_read_takes_no_question():
    live = clusters.create("live", kind=Cluster.Kind.MIRROR)
    Connection.objects.filter(cluster=live).update(error="401 Unauthorized")
    calls = new_cluster("prod").cluster("live")
    for route in ("what-if/", "analyses/what-if/"):
        detail = calls.post(route, {"manifests": [pod("p")]}, 400)["detail"]
        assert ("has not been read yet" in detail, "401 Unauthorized" in detail) == (True, True)
    assert not Analysis.objects.exists()
