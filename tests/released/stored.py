"""What a service shows of its stored data. A release and the working tree are both read with this."""

import html
import json
import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.service import Sandbox

_LISTS = (
    *("nodes", "pods", "priority-classes", "topology-links", "objects", "queue", "attempts", "events"),
    *("preemptions", "revisions", "analyses", "headroom", "checks", "writes"),
)
_OBJECT_TABLES = {
    **{f"store_{kind.lower()}": f"'{kind}'" for kind in ("Node", "Pod", "PriorityClass", "TopologyLink")},
    "store_otherobject": "kind",
}
_NAMES = re.compile(r"\b(?:node-[a-z]+|default/[\w-]+|olga|\d+/\d+ nodes are available)\b")


def routes(service):
    """The REST routes that show stored rows."""
    yield from ("/api/v1/clusters/", "/api/v1/users/", "/api/v1/tokens/")
    for cluster in service.client.get("/api/v1/clusters/").json()["results"]:
        sandbox = Sandbox(service.client, cluster["name"])
        yield from (f"{sandbox.path}/", f"{sandbox.path}/config/")
        yield from (f"{sandbox.path}/{name}/?page_size=1000" for name in _LISTS)
        yield from (f"{sandbox.path}/analyses/{row['id']}/" for row in sandbox.rows("analyses"))
        if cluster["kind"] != "sandbox":
            yield f"{sandbox.path}/live/"


def objects_at(service, cluster, revision):
    """The config and every object, from a fork of the revision. The fork is deleted afterwards."""
    fork = {"name": "rebuilt", "revision": revision}
    service.client.post(f"/api/v1/clusters/{cluster}/fork/", json=fork).raise_for_status()
    objects = {
        f"{kind}/{key}": json.loads(document)
        for table, kind_column in _OBJECT_TABLES.items()
        for kind, key, document in service.rows("rebuilt", f"{kind_column}, key, document", table)
    }
    config = service.client.get("/api/v1/clusters/rebuilt/config/").json()
    service.client.delete("/api/v1/clusters/rebuilt/").raise_for_status()
    return {"config": config, "objects": objects}


def metrics(service):
    """Each family's type, and each sample's name with its label names and the values that are not data."""
    facts = set()
    for family in text_string_to_metric_families(service.client.get("/metrics").raise_for_status().text):
        facts.add(f"{family.name} is a {family.type}")
        for sample in family.samples:
            facts.add(f"{sample.name} has the labels {', '.join(sorted(sample.labels))}")
            fixed = sample.labels.keys() & {"le", "queue", "result", "role", "state", "verdict"}
            facts |= {f"{sample.name} has {label}={sample.labels[label]}" for label in fixed}
    return facts


def browser(service, **cookies):
    headers = {"Accept": "text/html"}
    return httpx.Client(
        base_url=service.url,
        headers=headers,
        cookies=cookies,
        follow_redirects=True,
        timeout=120,
        trust_env=False,
    )


def submit(client, address, **form):
    client.get(address)
    return client.post(address, data=form | {"csrfmiddlewaretoken": client.cookies["stowage_csrf"]})


def names_on(page):
    """The pods, nodes, users and scheduler's messages in a page's text, whatever its layout."""
    text = re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", page.text)
    return set(_NAMES.findall(html.unescape(text)))
