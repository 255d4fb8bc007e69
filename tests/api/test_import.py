import gzip
import json
import socket

import pytest
import yaml

from scheduler_core.store.models import OtherObject, Pod
from tests.support.builders import deployment, listing, node, pod, resource
from tests.support.service import until

DUMP = listing(node("n1"), pod("p"))
JSON, YAML = json.dumps(DUMP).encode(), yaml.safe_dump_all(DUMP["items"]).encode()
FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (JSON, "application/json"),
        (JSON, FORM),
        (YAML, "application/json"),
        (YAML, ""),
        (YAML.decode().encode("utf-16"), "text/plain"),
        (gzip.compress(YAML), "application/gzip"),
    ],
    ids=["json", "called_a_form", "mislabelled", "unlabelled", "utf16", "gzip"],
)
def test_a_dump_is_read_whatever_it_is_called(prod, body, content_type):
    created = prod.post("objects/", body, content_type=content_type)["created"]
    assert (created["Node"], created["Pod"]) == (1, 1)


def test_the_reply_counts_changes_and_skipped_kinds(prod):
    prod.apply(node("n1"), node("n2"), node("n3"))
    newer = listing(node("n1"), node("n2", cpu="8"), node("n4"), resource("v1", "ConfigMap", "c", "default"))
    assert prod.post("objects/?prune=true", newer) == {
        "revision": 2,
        **{verb: {"Node": 1} for verb in ("created", "updated", "deleted")},
        "skipped": {"ConfigMap": 1},
        "warnings": [],
    }


def test_one_bad_object_stores_nothing_and_is_named(prod):
    (error,) = prod.post("objects/", listing(node("n1"), pod("p", cpu="lots")), 400)["errors"]
    assert "default/p" in error["object"]
    assert error["field"].endswith("cpu")
    assert prod.get()["revision"] == 0


@pytest.mark.parametrize("body", ["", "  \n", "---\n", listing()])
def test_an_empty_body_never_prunes_a_cluster_away(prod, body):
    prod.apply(node("n1"))
    prod.post("objects/?prune=true", body, 400)
    assert prod.column("nodes/") == ["n1"]


@pytest.mark.parametrize("query", ["prune=maybe", "purge=true", "dryRun=All"])
def test_a_parameter_that_is_not_understood_stops_the_import(prod, query):
    prod.post(f"objects/?{query}", DUMP, 400)


@pytest.mark.parametrize("text", ["a\0b", "\ud800"])
@pytest.mark.parametrize(
    "place",
    [
        lambda text: pod(text),
        lambda text: pod("p", labels={"a": text}),
        lambda text: pod("p", nodeName=text),
        lambda text: pod("p", schedulerName=text),
        lambda text: pod("p") | {"metadata": {"name": "p", "uid": text}},
        lambda text: node("n", extra={text: "1"}),
    ],
    ids=["name", "label", "node", "scheduler", "uid", "resource"],
)
def test_text_that_a_database_cannot_hold_is_refused(prod, place, text):
    prod.post("objects/", place(text), 400)


def test_secrets_are_not_stored(prod):
    web = deployment("web", 1)
    container = web["spec"]["template"]["spec"]["containers"][0]
    container |= {"env": [{"name": "KEY", "value": "hunter2"}], "command": ["run", "hunter2"]}
    prod.apply(web, resource("v1", "Secret", "s", "default", stringData={"key": "hunter2"}))
    documents = [row.document for model in (Pod, OtherObject) for row in model.objects.all()]
    assert len(documents) >= 2
    assert "hunter2" not in str(documents)


def test_a_body_over_the_limit_is_refused(prod, settings):
    settings.MAX_UPLOAD_BYTES = len(JSON) - 1
    assert "limit" in prod.post("objects/", JSON, 413)["detail"]


def test_curl_mistakes_are_answered_with_the_right_flag(prod):
    for body, content_type in [(YAML.replace(b"\n", b""), FORM), (YAML, "multipart/form-data; boundary=x")]:
        assert "--data-binary" in prod.post("objects/", body, 400, content_type=content_type)["detail"]


def test_a_chunked_body_is_read_by_the_real_server(server):
    sandbox = server.cluster("chunked")
    sandbox.post(iter([JSON[:50], JSON[50:]]))
    assert until(sandbox.placements) == {"default/p": "n1"}


@pytest.mark.parametrize(
    ("name", "framing"),
    [("cut", "Content-Length: 9999\r\n\r\n"), ("cut-chunk", "Transfer-Encoding: chunked\r\n\r\nffff\r\n")],
)
def test_an_upload_that_is_cut_short_stores_nothing(server, name, framing):
    sandbox = server.cluster(name)
    head = f"POST {sandbox.path}/objects/ HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Authorization: Bearer {server.token}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall((head + framing).encode() + YAML)
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile().readline().split()[1] == "400"
    assert sandbox.rows("nodes") == []
