"""Links and pods with network rules, and a cluster on which they are placed one by one."""

import json

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.manifests import read_manifests
from scheduler_core.network import Network
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.network_annotations import NETWORK_AFFINITY
from tests.support.asking import NOW, admitted, state_of
from tests.support.builders import node, pod, resource

G = 10**9


def end(name):
    """n... is a node, key=value a domain, and anything else a switch."""
    label, _, value = name.partition("=")
    return {"label": label, "value": value} if value else {"node" if name[0] == "n" else "switch": name}


def link(one, other, latency="10us", bandwidth="10G", name=None):
    spec = {"ends": [end(one), end(other)], "latency": latency, "bandwidth": bandwidth}
    name = name or "-".join(each.rpartition("=")[2] for each in (one, other))
    return resource("stowage.dev/v1alpha1", "TopologyLink", name, spec=spec)


def term(app, **fields):
    return {"labelSelector": {"matchLabels": {"app": app}}, **fields}


def app(name, *terms, on=None, **spec):
    """A pod whose app label is its name up to the first dash."""
    annotations = {NETWORK_AFFINITY: json.dumps(terms)} if terms else None
    spec |= {"nodeName": on} if on else {}
    return pod(name, labels={"app": name.partition("-")[0]}, annotations=annotations, **spec)


def pinned(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


def two_racks(trunk="10G"):
    """n1 and n2 under switch a, n3 and n4 under switch b: 20us within a rack and 120us across."""
    links = [link(f"n{number}", "ab"[number > 2], bandwidth="25G") for number in range(1, 5)]
    return [*(node(f"n{number}") for number in range(1, 5)), *links, link("a", "b", "100us", trunk)]


class Site:
    def __init__(self, *objects, config=None):
        self.state = state_of(objects)
        self.scheduler = make_scheduler(config)

    @property
    def network(self):
        return Network(self.state)

    def decide(self, manifest):
        return self.scheduler.decide(self.state, admitted(self.state, manifest))

    def place(self, manifest):
        decision = self.decide(manifest)
        assert decision.outcome == "scheduled", decision.message
        return self.scheduler.reserve(RecordingCluster(self.state), decision)

    def apply(self, *manifests):
        plan = controllers.plan_apply(self.state.catalog, read_manifests(list(manifests), "test"), now=NOW)
        self.state.apply(plan.changes)
        return plan

    def delete(self, kind, key):
        plan = controllers.plan_delete(self.state.catalog, [Ref(kind, key)], now=NOW)
        self.state.apply(plan.changes)
        return plan

    def held(self):
        """Gigabits, by link."""
        usages = [self.network.usage(each.name) for each in self.network.links]
        return {each.link.name: each.held_bps / G for each in usages if each.held_bps}
