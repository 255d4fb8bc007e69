"""A scheduler config as it was typed: its comments stay, and a repeated key is refused."""

import base64
import json

import httpx
import pytest
import yaml

from scheduler_core.framework.config import ExtenderConfig
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.objects.errors import InputError
from scheduler_core.store import log
from scheduler_core.store.models import Cluster
from tasks.extenders import HttpExtenders
from tests.support.builders import listing, node, pod
from tests.support.callers import new_cluster

pytestmark = pytest.mark.django_db

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
TYPED = f"# Why we sample.\n{HEAD}percentageOfNodesToScore: 50  # Measured in March.\n"
TWICE = f"{HEAD}profiles:\n- schedulerName: a\npodMaxBackoffSeconds: 5\nprofiles:\n- schedulerName: b\n"


def test_the_text_is_kept_and_forked_until_another_config_is_set():
    prod = new_cluster("prod", node("n1"))
    assert prod.put("config/", TYPED)["text"] == TYPED
    prod.post("objects/", TYPED)
    prod.post("fork/", {"name": "copy"}, 201)
    assert prod.get("config/")["text"] == prod.cluster("copy").get("config/")["text"] == TYPED
    assert prod.put("config/", TYPED.replace("March", "May"))["revision"] == 3
    assert prod.put("config/", TYPED.replace("March", "May"))["revision"] == 3

    prod.post("objects/", TYPED.replace("50", "60"))
    assert prod.get("config/")["text"] == ""
    prod.put("config/", TYPED.replace("50", "70"))
    prod.post("fork/", {"name": "earlier", "revision": 2}, 201)
    assert prod.cluster("earlier").get("config/")["text"] == TYPED
    prod.delete("config/")
    assert prod.get("config/")["text"] == ""


@pytest.mark.parametrize("later", [TYPED.replace("50", "60"), TYPED.replace("March", "May")])
def test_a_restore_brings_the_comments_back_even_from_a_checkpoint(later):
    prod = new_cluster("prod", node("n1"))
    prod.put("config/", TYPED)
    prod.apply(node("n2"))
    log.checkpoint(Cluster.objects.get(), 1)
    prod.put("config/", later)
    shown = prod.post("restores/", {"revision": 3}, 201)
    prod.post(f"previews/{shown['id']}/apply/")
    assert (shown["changes_config"], prod.get("config/")["text"]) == (True, TYPED)


def test_a_password_in_an_extenders_url_is_warned_of(settings):
    settings.ALLOWED_EXTENDERS = ["http://127.0.0.1:1/"]
    prod = new_cluster("prod", node("n1"))
    config = yaml.safe_load(HEAD) | {
        "extenders": [{"urlPrefix": "http://me:hunter2@127.0.0.1:1/", "filterVerb": "filter"}]
    }
    for reply in (prod.put("config/", yaml.safe_dump(config)), prod.post("imports/", config, 201)):
        [warning] = reply["warnings"]
        assert ("every role can read" in warning, "hunter2" in warning) == (True, False)


def test_an_extender_gets_the_login_of_its_allowed_prefix(monkeypatch):
    echo = httpx.MockTransport(lambda call: httpx.Response(200, json=[call.headers.get("Authorization")]))
    monkeypatch.setattr("tasks.extenders._client", lambda *tls: httpx.Client(transport=echo))
    calls = HttpExtenders(["http://me:hunter2@extender.test/own", "http://extender.test/"])
    sent = [calls.post(ExtenderConfig(f"http://extender.test/{path}"), "filter", {}) for path in ("own", "x")]
    assert sent == [[f"Basic {base64.b64encode(b'me:hunter2').decode()}"], [None]]


@pytest.mark.parametrize(
    "secret",
    [
        f"keyData: {'A' * 60}",
        "-----BEGIN EC PRIVATE KEY-----",
        *(
            base64.b64encode(f"-----BEGIN {each}PRIVATE KEY-----\nAAAA".encode()).decode()
            for each in ("", "RSA ", "OPENSSH ", "ENCRYPTED ")
        ),
    ],
)
def test_a_private_key_in_a_comment_is_not_stored(secret):
    prod = new_cluster()
    reply = prod.put("config/", f"{TYPED}# {secret}\n", 400)
    assert (reply["errors"][0]["line"], secret in json.dumps(reply)) == (5, False)
    prod.put("config/", f"{TYPED}# keyData: <from the vault>\n")


def test_a_repeated_key_is_refused_with_both_lines_wherever_a_config_is_read():
    prod = new_cluster("prod", node("n1"))
    nested = "config:\n" + "".join(f"  {line}\n" for line in TWICE.splitlines())
    question = f"{nested}manifests: [{json.dumps(pod('p'))}]\n"
    cases = [
        ("PUT", "config/", TWICE, "3 and 6"),
        ("POST", "objects/", f"{json.dumps(node('n2'))}\n---\n{TWICE}", "5 and 8"),
        ("POST", "what-if/", question, "4 and 7"),
        ("POST", "analyses/what-if/", question, "4 and 7"),
        ("PUT", "config/", '{\n\t"profiles":[],\n\t"profiles":[{}]\n}', "2 and 3"),
    ]
    for method, route, body, lines in cases:
        assert f"`profiles` appears twice, on lines {lines}" in prod.call(method, route, body, 400)["detail"]
    scenario = "kind: Scenario\nchanges:\n- fail: {node: n1}\nchanges: []\n"
    assert "lines 2 and 4" in prod.post("what-if/", scenario, 400)["detail"]
    assert prod.get()["revision"] == 1


def test_a_manifest_may_still_repeat_a_key_and_a_merge_is_no_repeat():
    manifest = json.dumps(pod("p", labels={"a": "1"})).replace('"a": "1"', '"a": "1", "a": "2"')
    assert "appears twice" in read_bytes(manifest.encode(), "in").warnings[0]
    assert read_document(f"manifests: [{manifest}]".encode(), "in")
    assert read_document(b"a: &a {x: 1}\nb: {<<: *a, x: 2}", "in")["b"] == {"x": 2}
    config = '{"kind": "KubeSchedulerConfiguration", "profiles": [], "profiles": [{}]}'
    with pytest.raises(InputError, match="`profiles` appears twice, on line 1;"):
        read_bytes(json.dumps(listing("CONFIG")).replace('"CONFIG"', config).encode(), "in")


def test_a_repeat_that_loses_nothing_and_one_in_a_single_object_are_accepted():
    prod = new_cluster("prod", node("n1"))
    manifest = json.dumps(pod("p", labels={"a": "1"})).replace('"a": "1"', '"a": "1", "a": "2"')
    assert prod.post("pods/", manifest, 201)["labels"] == prod.put("pods/default/p/", manifest)["labels"]
    prod.put("config/", HEAD + "profiles:\n- schedulerName: a\n" * 2)
