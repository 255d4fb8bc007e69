"""A user's program that calls the REST routes of sandboxes and every command that prints JSON.

It notes each status, and the path and type of each field. Only add to it: releases were captured with it.
"""

import json
import re
from contextlib import chdir
from pathlib import Path

from click.testing import CliRunner

from tests.released import offered, plugin
from tests.released.manifests import (
    CARELESS,
    CLUSTER,
    DRAIN,
    FAILURE,
    NODE_TYPES,
    PACKING,
    PREEMPTOR,
    WORKLOADS,
)
from tests.support.builders import deployment, listing, node, pod, priority_class, resource
from tests.support.jobs import gang
from tests.support.networks import link
from tests.support.service import Sandbox, until

SHOP = "clusters/shop/"
PASSWORD = "stern-of-the-ship"
WEB = {"kind": "Deployment", "namespace": "default", "name": "web"}
WIDE = pod("wide", cpu="6500m")

ANALYSES = {
    "what-if": {"manifests": WORKLOADS, "fixes": True},
    "what-if of a failure": {"scenario": FAILURE},
    "what-if of a drain": {"scenario": DRAIN},
    "capacity": {"workloads": [WEB], "atLeast": 2},
    "capacity of manifests": {"manifests": [deployment("api", 1)]},
    "node-plan": {"manifests": [pod("wide", cpu="9"), pod("vast", cpu="99")], "nodeTypes": NODE_TYPES},
    "outages": {"by": "node"},
    "outages of links": {"by": "link"},
    "outages that fails": {"by": "node", "only": ["no-such-node"]},
    "rebalance": {"goal": "balance"},
    "rebalance to empty": {"goal": "empty", "nodes": ["node-a", "node-b"]},
    "rebalance to fit": {"goal": "fit", "manifests": [WIDE]},
    "compare": {"configs": [{"name": "now"}, {"name": "careless", "config": CARELESS}]},
}
"""The first word names the question."""

FILES = {
    "cluster.json": listing(*CLUSTER),
    "workloads.json": listing(*WORKLOADS),
    "small.json": pod("small"),
    "wide.json": WIDE,
    "vast.json": listing(pod("wide", cpu="9"), pod("vast", cpu="99")),
    "preemptor.json": PREEMPTOR,
    "bad.json": pod("bad", cpu="plenty"),
    "failure.json": FAILURE,
    "drain.json": DRAIN,
    "types.json": NODE_TYPES,
    "careless.json": CARELESS,
}
QUESTIONS = [
    "whatif small.json",
    "whatif workloads.json --explain --fixes",
    "whatif workloads.json --each",
    "whatif --scenario failure.json",
    "whatif --scenario drain.json",
    "whatif bad.json",
    "describe pod huge",
    "describe pod bare",
    "describe pod no-such-pod",
    "capacity small.json",
    "capacity --workload deployment/default/web --at-least 2",
    "capacity vast.json --node-types types.json",
    "capacity small.json --add-nodes",
    "outages",
    "outages --by link",
    "outages --only no-such-node",
    "rebalance",
    "rebalance --node node-a --node node-b",
    "rebalance --fit wide.json",
    "compare --with careless.json",
]
"""Each is asked of files and of the server."""

_FIELD = re.compile(r"[a-z][A-Za-z0-9_]*")
_TYPES = {
    bool: "a boolean",
    int: "a number",
    float: "a number",
    str: "text",
    list: "a list",
    dict: "an object",
}


def fields(value, path=""):
    """Keys that are data, such as the names of nodes, all become `*`."""
    yield path
    if value is not None:
        yield f"{path} is {_TYPES[type(value)]}"
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(".manifest"):
        for key, item in value.items():
            yield from fields(item, f"{path}.{key if _FIELD.fullmatch(key) else '*'}")


class Tour:
    def __init__(self, service):
        self.service = service
        self.shop = Sandbox(service.client, "shop")
        self.facts = set()
        self.token = None
        """The secret of the operator's token, once it is made."""

    def run(self):
        self.accounts()
        self.fill_the_shop()
        self.ask()
        self.commands()
        self.preempt()
        self.read_lists()
        self.edit_a_fork()
        self.hold_pods_at_permit()
        return self

    def call(self, method, route, body=None, note="", **ids):
        """`route` may have {placeholders} for numbers that differ between runs."""
        response = self.service.client.request(method, f"/api/v1/{route.format(**ids)}", json=body)
        reply = response.json() if response.content else None
        self._note(f"{method} {route} {note}".strip(), response.status_code, reply)
        return reply

    def command(self, line, *source):
        arguments = [*line.split(), *source, "-o", "json"]
        done = CliRunner().invoke(
            offered.programs()["stowage"],
            arguments,
            env={"STOWAGE_TOKEN": self.service.token},
            catch_exceptions=False,
        )
        self._note(f"stowage {line} {source[0]}", done.exit_code, json.loads(done.stdout or "null"))

    def _note(self, call, status, reply):
        self.facts |= {f"{call}: status {status}", *(f"{call}: {each}" for each in fields(reply, "$"))}

    def accounts(self):
        for name, role in {"olga": "operator", "victor": "viewer", "gone": "viewer"}.items():
            self.call("POST", "users/", {"username": name, "role": role, "password": PASSWORD})
        self.call("PUT", "users/gone/", {"username": "gone", "role": "operator"})
        self.call("PATCH", "users/victor/", {"is_active": False})
        self.call("DELETE", "users/gone/")
        self.token = self.call("POST", "tokens/", {"name": "ci", "user": "olga"})["token"]
        old = self.call("POST", "tokens/", {"name": "old", "user": "olga", "expires_at": "2999-01-01T00:00Z"})
        self.call("DELETE", "tokens/{id}/", id=old["id"])
        self.call("GET", "tokens/{id}/", id=old["id"])
        for route in ("me/", "users/", "users/olga/", "tokens/"):
            self.call("GET", route)

    def fill_the_shop(self):
        self.call("POST", "clusters/", {"name": "shop", "seed": 7})
        self.call("POST", "clusters/", {"name": "shop"}, "again")
        self.call("POST", f"{SHOP}objects/", listing(*CLUSTER, resource("v1", "ConfigMap", "skipped")))
        self.call("POST", f"{SHOP}objects/", pod("bad", cpu="plenty"), "of bad input")
        self.shop.settled()

    def ask(self):
        self.call("POST", f"{SHOP}what-if/?explain=true&fixes=true", listing(*WORKLOADS))
        self.call("POST", f"{SHOP}what-if/?each=true&revision=1", {"manifests": WORKLOADS, "config": PACKING})
        self.call("POST", f"{SHOP}what-if/", {"scenario": FAILURE}, "of a failure")
        self.call("POST", f"{SHOP}what-if/", {"scenario": DRAIN}, "of a drain")
        for title, request in ANALYSES.items():
            job = self.service.client.post(f"/api/v1/{SHOP}analyses/{title.split()[0]}/", json=request).json()
            address = f"/api/v1/{SHOP}analyses/{job['id']}/?wait=30"
            until(lambda address=address: self.service.client.get(address).json()["finished_at"], 120)
            self.call("GET", SHOP + "analyses/{id}/", note=title, id=job["id"])
            if title == "rebalance":
                self.call("POST", SHOP + "analyses/{id}/apply/", {"fork": "balanced"}, id=job["id"])
        job = self.call("POST", f"{SHOP}analyses/outages/?wait=60", {"by": "zone"})
        self.call("POST", SHOP + "analyses/{id}/cancel/", id=job["id"])
        self.call("DELETE", SHOP + "analyses/{id}/", id=job["id"])
        for name in ("web", "spare"):
            self.call(
                "PUT", SHOP + "headroom/{name}/", {"manifests": [pod("one-more")], "atLeast": 2}, name=name
            )
        self.call("DELETE", f"{SHOP}headroom/spare/")
        until(lambda: self.shop.rows("headroom")[0]["measured_at"])

    def commands(self):
        with chdir(self.service.folder):
            for name, document in FILES.items():
                Path(name).write_text(json.dumps(document))
            for line in QUESTIONS:
                self.command(line, "--cluster", "cluster.json", "--place-pending")
                self.command(line, "--server", f"{self.service.url}/shop")
            self.command("describe pod urgent", "--cluster", "cluster.json", "--cluster", "preemptor.json")
            self.command("describe pod huge --replay", "--server", f"{self.service.url}/shop")

    def preempt(self):
        self.call("POST", f"{SHOP}pods/", PREEMPTOR)
        until(lambda: "default/urgent" in self.shop.placements())
        self.call("POST", f"{SHOP}events/", {"pod": "default/huge", "reason": "Note", "message": "Größe?"})
        self.shop.settled()

    def read_lists(self):
        for route in (
            *("", "config/", "objects/", "nodes/", "nodes/node-gpu/", "pods/", "pods/?page_size=1"),
            *(
                "pods/default/huge/",
                "pods/default/huge/describe/?fixes=true",
                "pods/default/urgent/describe/",
            ),
            *(
                "priority-classes/",
                "topology-links/",
                "network/links/",
                "network/path/?source=node-a&target=node-c",
            ),
            *("gangs/", "fair-queues/", "quota-queues/", "unqueued-jobs/", "gpus/", "gpus/nodes/"),
            *(
                "queue/",
                "queue/default/huge/",
                "attempts/",
                "events/",
                "preemptions/",
                "revisions/",
                "analyses/",
            ),
            *("headroom/", "headroom/web/", "live/", "nodes/no-such-node/", "pods/?state=no-such-state"),
        ):
            self.call("GET", SHOP + route)
        self.call("GET", "clusters/")
        for outcome in ("scheduled", "preempts", "unschedulable"):
            name = "default/huge" if outcome == "unschedulable" else "default/urgent"
            attempt = self.shop.rows("attempts", outcome=outcome, pod=name)[0]
            for route in ("attempts/{id}/", "attempts/{id}/replay/"):
                self.call("GET", SHOP + route, note=outcome, id=attempt["id"])
        self.call("GET", SHOP + "preemptions/{id}/", id=self.shop.rows("preemptions")[0]["id"])

    def edit_a_fork(self):
        self.call("POST", f"{SHOP}fork/", {"name": "copy", "revision": 1})
        self.call("PUT", "clusters/copy/", {"name": "draft"})
        self.call("PATCH", "clusters/draft/", {"name": "edited"})
        edited = "clusters/edited/"
        self.call("PUT", f"{edited}config/", PACKING)
        self.call("GET", f"{edited}config/")
        self.call("DELETE", f"{edited}config/")
        for collection, name, manifest in (
            ("nodes", "node-new", node("node-new")),
            ("pods", "default/new", pod("new", nodeName="node-b")),
            ("priority-classes", "low", priority_class("low", 1)),
            ("topology-links", "new", link("node-a", "right", name="new")),
            ("objects", "Namespace/new", resource("v1", "Namespace", "new")),
            ("objects", "Deployment/default/new", deployment("new", 0)),
        ):
            self.call("POST", f"{edited}{collection}/", manifest)
            route = f"{edited}{collection}/{name}/"
            self.call("PUT", route, manifest)
            self.call("PATCH", route, {"metadata": {"labels": {"edited": "yes"}}})
            self.call("GET", route)
            self.call("DELETE", route)
        self.call("POST", f"{edited}objects/Deployment/default/web/scale/", {"replicas": 2})
        self.call("POST", f"{edited}pods/default/bare/finish/", {"succeeded": False})
        note = {"pod": "default/huge", "reason": "Note", "message": "Too big."}
        event = self.call("POST", f"{edited}events/", note)
        for method in ("PUT", "PATCH", "GET", "DELETE"):
            self.call(method, edited + "events/{id}/", note if method[0] == "P" else None, id=event["id"])
        self.call("POST", f"{edited}objects/?prune=true", listing(node("node-a"), node("node-last")))
        self.call("DELETE", edited)

    def hold_pods_at_permit(self):
        held = self.service.cluster("held", node("node-a"), node("node-spot", labels={"spot": "true"}))
        self.call("PUT", "clusters/held/config/", plugin.CONFIG)
        held.apply(pod("alone"), *gang("pair", 2), pod("draft", labels={"draft": "yes"}))
        until(lambda: held.count("waiting") == 3 and held.count("gated") == 1)
        self.call("GET", "clusters/held/pods/")
