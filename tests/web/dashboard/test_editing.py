import pytest

from api.accounts.credentials import find_token
from scheduler_core.store.models import Cluster, Node
from tests.support.builders import node
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor, words

pytestmark = pytest.mark.django_db

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
LINK = {"name": "up", "source": "node/n1", "target": "switch/top", "latency": "5us", "bandwidth": "10G"}


def test_a_node_is_cordoned_tainted_and_labelled_and_each_is_undone():
    new_cluster("prod", node("n1", taints=[{"key": "old", "effect": "NoSchedule"}]))
    before, visitor = Node.objects.get().manifest, Visitor()
    taint = {"key": "team", "effect": "NoSchedule"}
    assert "n1 is cordoned." in visitor.submit("nodes/n1/", action="cordon")
    visitor.submit("nodes/n1/", action="taint", value="a", **taint)
    visitor.submit("nodes/n1/", action="taint", value="b", **taint)
    visitor.submit("nodes/n1/", action="label", key="disk", value="ssd")
    edited = Node.objects.get()
    assert edited.manifest["spec"] == {
        "unschedulable": True,
        "taints": [*before["spec"]["taints"], CORDON, taint | {"value": "b"}],
    }
    assert edited.labels["disk"] == "ssd"

    visitor.submit("nodes/n1/", action="uncordon")
    visitor.submit("nodes/n1/", action="untaint", **taint)
    visitor.submit("nodes/n1/", action="unlabel", key="disk")
    assert (Node.objects.get().manifest["spec"], Node.objects.get().labels) == (
        before["spec"],
        before["metadata"]["labels"],
    )


@pytest.mark.parametrize(
    ("route", "form"),
    [
        ("nodes/n1/", {"action": "label", "key": "no spaces", "value": "x"}),
        ("nodes/n1/", {"action": "label", "key": "", "value": "x"}),
        ("nodes/n1/", {"action": "label", "key": "k", "value": "<b>"}),
        ("nodes/n1/", {"action": "taint", "key": "no spaces", "effect": "NoSchedule"}),
        ("nodes/n1/", {"action": "taint", "key": "k", "effect": "Sometimes"}),
        ("nodes/n1/", {"action": "drain"}),
        ("setup/config/", {"config": "profiles: [{plugins: {score: {enabled: [{name: Nope}]}}}]"}),
        ("setup/config/", {"config": "- a list"}),
        ("setup/priority-classes/", {"name": "high", "value": "lots"}),
        ("setup/priority-classes/", {"name": "high", "value": "9" * 30}),
        ("setup/priority-classes/", {"name": "", "value": "1"}),
        ("setup/links/", LINK | {"source": "n9"}),
        ("setup/links/", LINK | {"source": "node/missing"}),
        ("setup/links/", LINK | {"latency": "5"}),
        ("setup/", {"name": "another"}),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(route, form):
    new_cluster("prod", node("n1"))
    assert "That was refused" in Visitor().submit(route, **form)
    assert Cluster.objects.get().revision == 1


def test_the_scheduler_config_is_saved_and_shown():
    new_cluster()
    config = "profiles: [{plugins: {score: {enabled: [{name: ImageLocality, weight: 7}]}}}]"
    page = Visitor().submit("setup/config/", config=config)
    assert "ImageLocality 7" in page
    assert "PrioritySort" not in page


def test_priority_classes_and_links_are_added_changed_and_deleted():
    prod, visitor = new_cluster("prod", node("n1")), Visitor()
    cases = [
        ("priority-classes", {"name": "high", "value": "9"}, {"default": "on"}, "global_default", True),
        ("links", LINK, {"bandwidth": "25G"}, "bandwidth", "25G"),
    ]
    for page, form, change, field, value in cases:
        route, listing = f"setup/{page}/", f"{page.replace('links', 'topology-links')}/"
        assert "is added." in visitor.submit(route, action="add", **form)
        assert "exists" in visitor.submit(route, action="add", **form)
        visitor.submit(route, action="change", **form | change)
        assert prod.column(listing, field) == [value]
        visitor.submit(route, action="delete", name=form["name"])
        assert prod.column(listing) == []


def test_only_an_admin_sees_makes_and_revokes_tokens():
    new_cluster()
    admin, form = Visitor("admin"), {"name": "pipeline", "user": "operator", "days": "30"}
    secret = admin.post("setup/tokens/", **form).context["secret"]
    token = find_token(secret)
    assert (token.user.username, bool(token.expires_at)) == ("operator", True)
    assert secret not in admin.read("setup/tokens/")
    assert "pipeline" not in Visitor().read("setup/tokens/")
    Visitor().post("setup/tokens/", 403, **form)
    admin.post("setup/tokens/", revoke=token.pk)
    assert find_token(secret) is None


def test_clusters_are_made_copied_and_deleted():
    browser = Visitor().client
    assert "No clusters yet" in words(browser.get("/", follow=True))
    assert "lower-case" in words(browser.post("/clusters/", {"name": "Not So"}))
    new_cluster("prod", node("n1"))
    browser.post("/clusters/", {"name": "copy", "source": "prod"})
    assert "Cluster prod is deleted." in Visitor().submit("setup/", name="prod")
    assert list(Node.objects.values_list("cluster__name", flat=True)) == ["copy"]


TOKEN = {"name": "ci", "user": "admin", "days": "30"}


@pytest.mark.parametrize(
    ("route", "form", "message"),
    [
        ("setup/tokens/", TOKEN | {"name": " "}, "Name: Give it a name of up to 100 characters"),
        ("setup/tokens/", TOKEN | {"name": "x" * 101}, "Name: Give it a name of up to 100 characters"),
        ("setup/tokens/", TOKEN | {"days": "7"}, "Expires: Choose one from the list"),
        ("setup/tokens/", TOKEN | {"user": "nobody"}, "Acts as: There is no such active user"),
        ("setup/tokens/", {"revoke": "9" * 30}, "revoke: expected a token's number"),
        ("setup/priority-classes/", {"name": "high"}, "Value: Give a whole number"),
        ("setup/links/", LINK | {"target": ""}, "Other end: Name a node"),
        ("nodes/n1/", {}, "action: expected cordon, uncordon"),
    ],
)
def test_a_refusal_names_the_field(route, form, message):
    new_cluster("prod", node("n1"))
    assert message in Visitor("admin").submit(route, **form)


def test_a_cluster_that_is_gone_cannot_be_copied():
    page = Visitor().client.post("/clusters/", {"name": "copy", "source": "gone"})
    assert "the cluster to copy no longer exists" in words(page)
    assert not Cluster.objects.exists()
