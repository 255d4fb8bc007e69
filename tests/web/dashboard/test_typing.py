"""What operators type into the questions' forms: names, sizes and mistakes, and what is suggested."""

import json

import pytest
from django.http import QueryDict
from django.utils.http import urlencode

from scheduler_core.objects.node import CORDON
from scheduler_core.planning import registry
from scheduler_core.planning.question import to_json
from scheduler_core.store.models import Analysis, Cluster
from tasks.analyses import jobs
from tests.objects.test_decoding import DECODERS_WORDS
from tests.support.builders import ZONE, deployment, node, pod
from tests.support.callers import new_cluster
from tests.web.dashboard.test_causes import mirror
from tests.web.dashboard.test_questions import ask
from tests.web.dashboard.visiting import Visitor, inputs
from web.dashboard.forms.fields import problems_in
from web.dashboard.forms.questions import FORMS, DeploymentForm
from web.dashboard.forms.rows import RowsField

LONG = "ip-10-0-1-5.ec2.internal"


@pytest.fixture
def prod(db):
    nodes = node("n2", zone="x", labels={"pool": "p"}), node(LONG, zone="x"), node("n3", zone="y")
    workloads = (
        deployment(name, 0, namespace)
        for namespace, name in [
            ("shop", "web"),
            ("shop", "api"),
            ("lab", "api"),
            ("jobs", "cron"),
            ("default", "db"),
            ("lab", "db"),
        ]
    )
    return new_cluster("prod", *nodes, *workloads, pod("big", "lab"), pod("runs", "lab", nodeName="n2"))


def outcome(name, /, **typed):
    """The request as JSON, or else the errors."""
    kind, name = (DeploymentForm, "what-if") if name == "figures" else (FORMS[name], name)
    form = kind(Cluster.objects.get(), registry.get(name), QueryDict(urlencode(typed, doseq=True)))
    return to_json(form.request) if form.is_valid() else " ".join(map(str, problems_in(form)))


def step(change, target="", **typed):
    found = outcome("what-if", change=change, target=target, **typed)
    return found if isinstance(found, str) else next(iter(found["scenario"]["changes"][-1].values()))


def test_a_workload_is_named_in_any_way_that_leaves_no_doubt(prod):
    web = {"kind": "Deployment", "namespace": "shop", "name": "web"}
    ways = ["shop/web", "web", "deploy/web", "Deployment shop/web", "deployment.apps/web", "deploy web"]
    for text in [*ways, "Deployment web", "deployments/shop/web", "deploy/web -n shop", " Shop/Web "]:
        assert outcome("capacity", workload=text)["workloads"] == [web]
        assert step("scale", text, count="2") == web | {"replicas": 2}
        assert step("delete", text) == web
    assert step("delete", "jobs/cron")["namespace"] == "jobs"
    assert step("delete", "n2") == {"kind": "Node", "name": "n2"}
    assert step("delete", "Deployment db")["namespace"] == "default"
    assert outcome("rebalance", goal="fit", pod="big")["pod"] == "lab/big"
    assert outcome("figures", name="lab/x")["manifests"][0]["metadata"]["namespace"] == "lab"


def test_a_name_is_looked_up_at_the_revision_that_is_asked_about(prod):
    prod.delete("objects/Deployment/lab/api/")
    assert step("delete", "api")["namespace"] == "shop"
    assert "Which api?" in step("delete", "api", revision="1")


def test_what_the_changes_make_can_be_named(prod):
    assert step(["addNodes", "fail"], ["n2", "n2-new-1"]) == {"nodes": ["n2-new-1"]}
    assert (
        outcome("capacity", workload="deploy/shop/new", scenario="[{wait: {}}]")["workloads"][0]["name"]
        == "new"
    )


def test_nodes_labels_and_sizes_are_taken_as_people_write_them(prod):
    assert step("fail", "node/n2, ip-10-0-1-5 N3") == {"nodes": ["n2", LONG, "n3"]}
    for text in ("zone=x", "zone = x", "zone: x", f"{ZONE}==x"):
        assert step("drain", text) == {"selector": {ZONE: "x"}}
    assert outcome("drain", nodes="node/n2", selector="zone=y") == {"nodes": ["n2"], "selector": {ZONE: "y"}}
    sizes = [("4 cores", "2 GiB", "4", "2Gi"), ("500m", "512MB", "500m", "512M"), (".5", "2gi", ".5", "2Gi")]
    for cpu, memory, *read in sizes:
        added = step("addSize", new_cpu=cpu, new_memory=memory, new_zone="y")
        assert (list(added["template"]["capacity"].values()), added["labels"]) == (read, {ZONE: "y"})
    [size] = outcome("node-plan", type_cpu="8", type_memory="8Gi", type_zone="x")["nodeTypes"]
    assert size["labels"] == {ZONE: "x"}


MISTAKES = [
    ("capacity", {"workload": "api"}, "Which api? It could be Deployment lab/api, Deployment shop/api."),
    ("capacity", {"workload": "deploy/db"}, "It could be Deployment default/db, Deployment lab/db."),
    ("capacity", {"workload": "lab/web"}, "no workload lab/web; did you mean Deployment shop/web?"),
    ("capacity", {"workload": "webb"}, "did you mean Deployment shop/web?"),
    ("capacity", {"workload": ["web", "shop/web"]}, "Deployment shop/web is given twice"),
    ("capacity", {"memory": "512m"}, "Did you mean 512Mi?"),
    ("capacity", {"memory": "64"}, "That is 64 bytes"),
    ("capacity", {"cpu": "2Gi"}, "is not a quantity of CPU"),
    ("capacity", {"cpu": "-1"}, "is not a quantity of CPU"),
    ("what-if", {"change": "scale", "target": "ds/cni", "count": "1"}, "A DaemonSet will not do here"),
    ("what-if", {"change": "fail", "target": "x"}, f"no node x; it is a value of the label {ZONE}"),
    ("what-if", {"change": "fail", "target": "zone=z"}, "Its values are x, y."),
    ("what-if", {"change": "fail", "target": "zone=y pool=p"}, "No node has all of these labels"),
    ("what-if", {"change": "addNodes", "target": "n2", "count": "20000"}, "How many: At most 10,000 nodes"),
    ("what-if", {"change": "addSize", "new_zone": "z"}, "Zone: Choose from x, y."),
    (
        "what-if",
        {"scenario": "- scale: {kind: shop, name: web, replicas: 1}"},
        "kind: must be one of Deployment,",
    ),
    ("drain", {}, "Name the nodes to drain"),
    ("drain", {"nodes": "n22"}, "no node n22; did you mean n2?"),
    ("node-plan", {"like": ["n2", "n3"], "price": ["1", ""]}, "Give a price for every node and size"),
    ("node-plan", {"like": "n2", "price": "0"}, "Price: Give a price above 0"),
    (
        "node-plan",
        {"like": "n2", "node_types": "{like: n3, price: low}"},
        "[0].price: expected a number, found",
    ),
    ("node-plan", {"type_cpu": "1", "type_memory": "1Gi", "reserved_cpu": "2"}, "More cpu is reserved"),
    ("outages", {"only": "n4"}, "Only these: The cluster has no node n4"),
    ("rebalance", {"goal": "fit", "pod": "runs"}, "lab/runs is not pending"),
    ("rebalance", {"goal": "fit", "pod": "lost"}, "The cluster has no pod lost."),
    ("what-if", {"change": "delete", "target": "pod/lost"}, "The cluster has no object pod/lost."),
    ("rebalance", {"low": "80", "high": "20"}, "cannot be below the other"),
    ("compare", {"with": "Packing", "change": "wait"}, "Changes go only with the pending pods"),
    ("figures", {"name": "My App"}, "Name: Use up to 63 lower-case letters"),
    ("figures", {"selector": "disk=very/fast"}, "is not a valid label"),
]


def test_a_mistake_is_named_with_what_would_do(prod):
    for name, typed, said in MISTAKES:
        assert said in str(outcome(name, **typed))


def test_no_field_of_any_form_answers_in_the_decoders_words(prod):
    valid = {
        "drain": {"nodes": "n2"},
        "capacity": {"cpu": "1"},
        "compare": {"with": "Default", "pods": "pending"},
    }
    said = set()
    for name, kind in FORMS.items():
        for field in kind(Cluster.objects.get(), registry.get(name), None):
            is_rows = isinstance(field.field, RowsField)
            if field.name in ("changes", "scenario", "config", "revision") and name != "what-if":
                continue
            for each in field.field.widget.names if is_rows else [field.html_name]:
                for text in ("a/b c/d", "-1", "9" * 30, "[{x: 1}]"):
                    said.add(str(outcome(name, **valid.get(name, {}) | {each: text})))
    assert [each for each in said if DECODERS_WORDS.search(each)] == []


def suggested(visitor, source, text):
    return visitor.get("suggestions/", list=source, q=text).json()


def test_suggestions_reach_every_node_and_workload_and_the_forms_hold_none(prod):
    prod.apply(*(node(f"node-{n:02}") for n in range(30)))
    visitor = Visitor("viewer")
    first = suggested(visitor, "nodes", "node-")
    assert (len(first["values"]), first["more"]) == (20, 10)
    assert suggested(visitor, "nodes", "n2, e-29") == {"values": ["n2, node-29"], "more": 0}
    assert suggested(visitor, "places", "zone=y")["values"] == [f"{ZONE}=y"]
    assert suggested(visitor, "scalable", "deploy/we")["values"] == ["Deployment shop/web"]
    assert suggested(visitor, "deletable", "runs")["values"] == ["Pod lab/runs"]
    assert suggested(visitor, "pending", "lab/")["values"] == ["lab/big"]
    assert "node-0" not in visitor.get("capacity/nodes/").text
    visitor.get("suggestions/", 404, list="secrets")


def test_the_namespace_filter_starts_a_form_and_leads_the_suggestions(prod):
    visitor = Visitor()
    assert inputs(visitor.get("what-if/"))["namespace"] == ["default"]
    assert inputs(visitor.get("what-if/", ns="shop"))["namespace"] == ["shop"]
    assert suggested(visitor, "countable", "api")["values"] == ["Deployment shop/api", "Deployment lab/api"]
    code = visitor.post("what-if/", namespace="lab").context["job"].code
    assert inputs(visitor.get("what-if/", like=code))["namespace"] == ["lab"]


def test_a_node_is_cordoned_or_uncordoned_in_a_row_and_a_plan_points_at_cordoned_nodes(
    drain, no_progress_reports
):
    closed = node("closed", unschedulable=True, taints=[{"key": CORDON.key, "effect": CORDON.effect}])
    prod = new_cluster("prod", closed, node("small", cpu="1"), pod("waits", cpu="3"))
    drain()
    visitor = Visitor()
    page = visitor.read(ask(visitor, "scenarios/", change="uncordon", target="closed"))
    assert "Uncordon closed. Asked by" in page
    assert "Scheduled 1" in page
    assert "uncordoning may need fewer new ones: closed" in visitor.read(ask(visitor, "capacity/nodes/"))
    ask(visitor, "scenarios/", change="cordon", target="small", manifests=json.dumps(pod("tiny")))
    assert jobs.result_of(Analysis.objects.latest("id")).verdict == "no"
    assert prod.column("nodes/", "unschedulable") == [True, False]


def test_a_mirror_s_pending_pods_are_suggested_too(db):
    mirror(node("n1"), pod("waits"), pod("runs", nodeName="n1"))
    assert suggested(Visitor(cluster="real"), "pending", "")["values"] == ["default/waits"]


def test_topology_takes_names_as_the_questions_do(prod):
    prod.apply(deployment("web", 1, "shop"))
    visitor = Visitor()
    page = visitor.get("topology/", workload="shop/web", to="node/n2", **{"from": "ip-10-0-1-5"}).context
    assert (page["workload"], page["pod_count"], page["ends"]) == ("Deployment shop/web", 1, [LONG, "n2"])
    assert "Deployment jobs/cron has no pods." in visitor.read("topology/", workload="cron")
    assert "Which api? It could be Deployment lab/api, " in visitor.read("topology/", workload="api")
