"""Small inputs that ask for very much, each with the words that must refuse it.

As a program it tries them all under a cap on memory, and prints what became of each.
"""

import gzip
import json
import resource as limits
import sys
import tempfile
from functools import partial
from pathlib import Path

from scheduler_core.manifests import read_bytes, read_document, read_paths
from scheduler_core.objects.errors import InputError
from scheduler_core.planning.capacity.question import CapacityRequest
from scheduler_core.planning.compare.question import CompareRequest
from scheduler_core.planning.node_plan.question import NodePlanRequest
from scheduler_core.planning.question import read_request
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.controllers.sandbox import workload
from tests.support.asking import answer, profile
from tests.support.builders import deployment, node, pod, pod_spec, resource, spread
from tests.support.jobs import KUEUE, volcano_job, volcano_queue
from tests.support.networks import app, term

HEADROOM_BYTES = 400 * 2**20
MANY = range(1001)
LABELS = {f"key-{each}": "a" for each in MANY}
CLAIM = {"spec": {"resources": {"requests": {"storage": "1Gi"}}}}
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40))


def asking(*manifests, **options):
    return partial(answer, [node("n1")], manifests, **options)


def reading(data):
    return partial(read_bytes, data, "in")


def huge_file():
    with tempfile.NamedTemporaryFile() as sparse:
        sparse.truncate(5 * 2**30)
        read_paths([sparse.name])


def bombs():
    claims = [{"metadata": {"name": f"c{each}"}, **CLAIM} for each in range(9)]
    scratch = [{"name": f"v{each}", "ephemeral": {"volumeClaimTemplate": CLAIM}} for each in range(9)]
    fat = [{"name": f"c{each}", "image": "a" * 4000} for each in range(9)]
    exists = [{"key": key, "operator": "Exists"} for key in LABELS]
    preferred = {
        "preferredDuringSchedulingIgnoredDuringExecution": [
            {"weight": 1, "preference": {"matchExpressions": exists}}
        ]
    }
    tasks = [{"replicas": 200_000, "template": {"spec": pod_spec()}}] * 3
    return {
        "a file": ("limit of 4 GiB", huge_file),
        "an object": ("limit of 8 MiB", asking(pod("p", schedulerName="a" * 2**23))),
        "gzip": ("400 times its size", reading(gzip.compress(bytes(2**22)) * 2000)),
        "a document": ("2,000,000 objects", partial(read_document, b"[" + b"{}," * 10**6 * 3 + b"{}]", "in")),
        "aliases": ("aliases expand", reading(ALIASES.encode())),
        "JSON nesting": ("100 levels", reading(b'{"a":' * 10**5)),
        "YAML nesting": ("100 levels", reading(b"- " * 10**5)),
        "nested lists": ("limit of 10", reading(b'{"items":[' * 20 + b"]}" * 20)),
        "replicas": ("limit of 200,000", asking(deployment("web", 2**31 - 1))),
        "workloads": ("limit of 500,000", asking(*(deployment(f"d{each}", 200_000) for each in range(99)))),
        "tasks": ("limit of 500,000", asking(volcano_job("j", 1, tasks=tasks))),
        "claims": (
            "limit of 500,000",
            asking(workload("StatefulSet", "s", 10**5, volumeClaimTemplates=claims)),
        ),
        "ephemeral claims": ("limit of 500,000", asking(deployment("web", 10**5, volumes=scratch))),
        "a large template": ("limit of 2 GiB", asking(deployment("web", 10**5, containers=fat))),
        "containers": ("limit of 1,000", asking(pod("p", containers=[{"name": key} for key in LABELS]))),
        "resources": ("limit of 1,000", asking(pod("p", extra={f"a.b/{key}": "1" for key in LABELS}))),
        "nodeSelector": ("limit of 1,000", asking(pod("p", nodeSelector=LABELS))),
        "node affinity": ("limit of 1,000", asking(pod("p", affinity={"nodeAffinity": preferred}))),
        "a selector": ("limit of 1,000", asking(pod("p", topologySpreadConstraints=[spread("a", LABELS)]))),
        "spread": (
            "limit of 1,000",
            asking(pod("p", topologySpreadConstraints=[spread(key, {}) for key in LABELS])),
        ),
        "taints": (
            "limit of 1,000",
            asking(node("n2", taints=[{"key": key, "effect": "NoSchedule"} for key in LABELS])),
        ),
        "network terms": ("limit of 64", asking(app("a", *[term("b", weight=1)] * 65))),
        "cohorts": (
            "32 ancestors",
            asking(
                *(resource(KUEUE, "Cohort", f"c{i}", spec={"parentName": f"c{i + 1}"}) for i in range(33))
            ),
        ),
        "queues": ("32 ancestors", asking(*(volcano_queue(f"q{i}", parent=f"q{i + 1}") for i in range(33)))),
        "profiles": (
            "at most 100 entries",
            asking(config={"profiles": [{"schedulerName": key} for key in LABELS]}),
        ),
        "levels": (
            "at most 16 entries",
            asking(config=profile({"NetworkTopology": {"levels": list(LABELS)}})),
        ),
        "a duration": ("not a duration", asking(config={"leaderElection": {"leaseDuration": "9" * 10**6}})),
        "new nodes": (
            "10,000 nodes",
            partial(parse_scenario, [{"addNodes": {"like": "n1", "count": 9000}}] * 2),
        ),
        "changes": ("at most 10,000 entries", partial(parse_scenario, [{"fail": {"node": "n1"}}] * 10_001)),
        "headroom": ("at most 200,000", partial(read_request, CapacityRequest, {"limit": 10**9})),
        "node types": (
            "at most 48 entries",
            partial(read_request, NodePlanRequest, {"nodeTypes": [{"like": "n1"}] * 49}),
        ),
        "configs": (
            "at most 8 entries",
            partial(read_request, CompareRequest, {"configs": [{"name": "a"}] * 9}),
        ),
    }


def outcome(attempt):
    try:
        attempt()
    except (InputError, MemoryError) as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


if __name__ == "__main__":
    asking(pod("p"))()
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    cap = pages * limits.getpagesize() + HEADROOM_BYTES
    limits.setrlimit(limits.RLIMIT_AS, (cap, cap))
    json.dump({name: [words, outcome(attempt)] for name, (words, attempt) in bombs().items()}, sys.stdout)
