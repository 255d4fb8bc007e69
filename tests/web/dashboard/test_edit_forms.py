"""The set-up and node forms: what they accept, how they refuse, and the revision that they saw."""

import re
from html import unescape

import pytest

from api.accounts.models import Token
from scheduler_core.store.models import Analysis, Cluster, Node, PriorityClass, TopologyLink
from tests.controllers.sandbox import stored
from tests.support.builders import ZONE, node, pod, priority_class
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor, inputs, words

pytestmark = pytest.mark.django_db

CLASSES, LINKS, CONFIG, N1 = "setup/priority-classes/", "setup/links/", "setup/config/", "nodes/n1/"
LINK = {"name": "up", "source": "n1", "target": "switch/top", "latency": "5us", "bandwidth": "10G"}
TAINT = {"action": "taint", "key": "k", "effect": "NoSchedule"}
STALE = "this changed after you opened the page"
API_WORDS = re.compile(r"PUT|PATCH|spec\.|metadata\.|globalDefault|request body|enum|head the column")


@pytest.fixture
def prod():
    classes = (
        priority_class("usual", 1, globalDefault=True),
        priority_class("system-node-critical", 2000001000),
    )
    return new_cluster("prod", node("n1", zone="a"), node("n2"), *classes)


def hidden(response, name):
    return re.findall(rf'<input type="hidden" name="{name}" value="([^"]*)"', response.text)


def errors_beside(response):
    """By the name of the input before each."""
    found = re.findall(r'name="(\w+)"(?:(?!name=").)*?<span class="error">(.*?)</span>', response.text, re.S)
    return {name: unescape(text) for name, text in found}


def test_a_link_is_written_as_people_write_it(prod):
    visitor = Visitor()
    prod.apply(node("ip-1.ec2.internal"))
    cases = [
        ("n1", "ip-1", "1ms", "1G", ("node/n1", "node/ip-1.ec2.internal", "1ms", "1G")),
        ("n1", "N2", "20 usec", "25Gbps", ("node/n1", "node/n2", "20us", "25G")),
        ("node/n1", "switch:top", "0.5 millis", "10 Gbit/s", ("node/n1", "switch/top", "0.5ms", "10G")),
        ("top", f"{ZONE}=a", "1,5ms", "100 Mb/s", ("switch/top", f"label/{ZONE}=a", "1.5ms", "100M")),
        ("n2", f"label/{ZONE}=a", "1ms500us", "40GbE", ("node/n2", f"label/{ZONE}=a", "1ms500us", "40G")),
    ]
    for number, (source, target, latency, bandwidth, row) in enumerate(cases):
        visitor.post(
            LINKS, name=f"l{number}", source=source, target=target, latency=latency, bandwidth=bandwidth
        )
        rows = TopologyLink.objects.filter(name=f"l{number}")
        assert list(rows.values_list("source", "target", "latency", "bandwidth")) == [row]


def test_a_value_a_label_and_a_taint_are_written_as_tables_and_kubectl_have_them(prod):
    visitor = Visitor()
    visitor.post(CLASSES, name="high", value="1,000,000")
    visitor.post(N1, action="label", key="example.com/disk=ssd")
    assert "evicts only daemon pods" in visitor.submit(N1, **TAINT | {"key": "team=web:NoExecute"})
    assert PriorityClass.objects.get(name="high").value == 10**6
    edited = Node.objects.get(name="n1")
    assert edited.labels["example.com/disk"] == "ssd"
    assert edited.manifest["spec"]["taints"] == [{"key": "team", "effect": "NoExecute", "value": "web"}]


REFUSALS = [
    (LINKS, LINK | {"name": "Rack Uplink"}, "name", "such as rack-uplink"),
    (LINKS, LINK | {"source": "n11"}, "source", "The cluster has no node n11; did you mean n1?"),
    (LINKS, LINK | {"source": "node/n9"}, "source", "has no node n9"),
    (LINKS, LINK | {"target": "rack=7"}, "target", "no node has the label rack=7"),
    (LINKS, LINK | {"target": "n1"}, "target", "the two ends are the same"),
    (LINKS, LINK | {"latency": "5"}, "latency", "needs its unit"),
    (LINKS, LINK | {"latency": "5m"}, "latency", "under a minute"),
    (LINKS, LINK | {"bandwidth": "25 GB/s"}, "bandwidth", "is bytes a second"),
    (LINKS, LINK | {"bandwidth": "fast"}, "bandwidth", "is not a number"),
    (CLASSES, {"name": "usual", "value": "1"}, "name", "press Edit in its row"),
    (CLASSES, {"name": "system-mine", "value": "1"}, "name", "are reserved"),
    (CLASSES, {"name": "high", "value": "1.000"}, "value", "Write a whole number"),
    (CLASSES, {"name": "high", "value": "2,000,000,000"}, "value", "to 1,000,000,000"),
    (CLASSES, {"name": "high", "value": "9", "default": "on"}, "default", "usual is the default already"),
    (N1, {"action": "label", "key": "my key"}, "key", "Use up to 63 letters"),
    (N1, {"action": "label", "key": "k", "value": "two words"}, "value", "Use up to 63 letters"),
    (N1, {"action": "label", "key": "k=a", "value": "b"}, "value", "Give it in one place"),
    (N1, TAINT | {"key": "k:Never"}, "key", "After a colon comes the effect"),
]


def test_an_error_is_beside_its_field_in_the_forms_words_and_the_input_stays(prod):
    visitor = Visitor()
    for route, typed, field, message in REFUSALS:
        page = visitor.post(route, **typed)
        assert list(errors := errors_beside(page)) == [field], typed
        assert message in errors[field]
        assert not API_WORDS.search(words(page))
        assert typed[field] in inputs(page)[field]
    assert Cluster.objects.get().revision == 1


def test_a_system_class_offers_no_delete_and_refuses_one(prod):
    assert "system-node-critical 2,000,001,000 Evicts lower priorities Built in" in Visitor().read(CLASSES)
    assert "cannot be deleted" in Visitor().submit(CLASSES, action="delete", name="system-node-critical")


def test_a_config_keeps_its_comments_and_a_bad_one_names_its_lines(prod):
    visitor, text = Visitor(), "# Agreed with the platform team.\npercentageOfNodesToScore: 50\n"
    assert inputs(visitor.post(CONFIG, config=text.replace("\n", "\r\n")))["config"] == [text]
    assert "on lines 2 and 3" in visitor.submit(CONFIG, config=f"{text}percentageOfNodesToScore: 9")
    assert "Line 4" in visitor.submit(CONFIG, config=f"{text}profiles:\n- schedulerNam: a")


def test_a_config_from_an_older_tab_is_refused_until_its_author_has_seen_the_newer(prod):
    visitor, mine = Visitor(), "podMaxBackoffSeconds: 20\n"
    (opened,) = hidden(visitor.get(CONFIG), "revision")
    prod.put("config/", "percentageOfNodesToScore: 50\n")
    # Another error must not bring the form up to date in passing.
    assert hidden(visitor.post(CONFIG, config="nonsense: 1", revision=opened), "revision") == [opened]
    assert STALE in visitor.submit(CONFIG, action="reset", revision=opened)
    page = visitor.post(CONFIG, config=mine, revision=opened)
    assert "percentageOfNodesToScore is 50 (was not set)" in words(page)
    assert "<del>-percentageOfNodesToScore: 50</del>" in page.text
    assert inputs(page)["config"] == [mine]
    assert prod.get("config/")["config"] == {"percentageOfNodesToScore": 50}
    visitor.post(CONFIG, config=mine, revision=hidden(page, "revision"))
    assert prod.get("config/")["text"] == mine


@pytest.mark.parametrize(
    ("route", "address", "forms"),
    [
        (
            f"{CLASSES}?edit=usual",
            "priority-classes/usual/",
            [{"action": action, "name": "usual", "value": "7"} for action in ("delete", "change")],
        ),
        (
            f"{LINKS}?edit=up",
            "topology-links/up/",
            [LINK | {"action": each} for each in ("delete", "change")],
        ),
        (N1, N1, [TAINT | {"action": each} for each in ("cordon", "untaint", "unlabel", "label", "taint")]),
    ],
)
def test_every_edit_carries_its_revision_and_a_stale_one_is_refused(prod, route, address, forms):
    visitor = Visitor()
    visitor.post(LINKS, **LINK)
    page = visitor.client.get(visitor.base + route)
    posting = re.findall(r'<form[^>]*method="post"(?![^>]*action=).*?</form>', page.text, re.S)
    assert {'name="revision" value="2"' in each for each in posting} == {True}
    prod.patch(address, {"metadata": {"labels": {"owner": "ana"}}})
    for form in forms:
        page = visitor.post(route, revision=2, **form)
        assert 'metadata.labels.owner is "ana" (was not set)' in words(page)
    assert (Cluster.objects.get().revision, set(hidden(page, "revision"))) == (3, {"3"})
    prod.delete(address)
    page = visitor.post(route, revision=3, **forms[-1])
    assert "was deleted after revision 3" in words(page)
    assert all(typed in inputs(page)[name] for name, typed in forms[-1].items() if name != "action")


def test_sending_the_token_form_again_makes_no_second_token(prod):
    admin = Visitor("admin")
    form = {"name": "ci", "user": "admin", "days": "30", "nonce": hidden(admin.get("setup/tokens/"), "nonce")}
    made = admin.post("setup/tokens/", **form)
    again = admin.submit("setup/tokens/", **form)
    assert ("was made already" in again, "stw_" in again) == (True, False)
    assert Token.objects.filter(name="ci").count() == 1
    assert "stw_" in admin.submit("setup/tokens/", **form | {"name": "other"})
    assert "stw_" in admin.submit("setup/tokens/", **form | {"nonce": hidden(made, "nonce")})


def test_uncordoning_a_node_from_a_dump_places_the_pods_and_cordoning_taints_it(drain):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    prod, visitor = (
        new_cluster("prod", stored(node("n1", unschedulable=True, taints=[cordon])), pod("p")),
        Visitor(),
    )
    drain()
    assert "keeps the taint" in (page := visitor.submit(N1, action="untaint", **cordon))
    assert "is removed" not in page
    visitor.post(N1, action="uncordon", revision=1)
    drain()
    assert prod.column("pods/", "node") == ["n1"]
    assert "unschedulable:NoSchedule While it is cordoned" in visitor.submit(N1, action="cordon")


def test_a_nodes_page_follows_the_namespace_filter_and_previews_a_drain(prod):
    prod.apply(pod("web", "shop", nodeName="n1"), pod("dns", "kube-system", nodeName="n1"))
    viewer = Visitor("viewer")
    page = viewer.get(N1, ns="shop")
    assert "Pods in shop 1 1 more in other namespaces" in words(page)
    assert ("shop/web" in words(page), "kube-system/dns" in words(page)) == (True, False)
    button = r'action="([^"]*)">.*?<button name="(\w+)" value="(\w+)">Preview a drain'
    address, name, value = re.search(button, page.text).groups()
    viewer.client.post(address, {name: value})
    asked = Analysis.objects.get()
    assert (asked.question, asked.request["nodes"]) == ("drain", ["n1"])
