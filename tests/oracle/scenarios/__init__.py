"""Random scenarios on which kube-scheduler's answer does not depend on chance.

A family is a set of features. Each topic's module adds to a draft whatever its features call for.
"""

from tests.oracle.scenarios import amounts, nodes, preemption, profiles, topology, volumes
from tests.oracle.scenarios.devices import DEVICE_FAMILIES, generate_devices
from tests.oracle.scenarios.draft import APPS, NAMESPACES, Draft
from tests.support.builders import resource

PROBES = 30
COMMON = "requests nodes ports images spread interpod volumes"
RARE = "pod-level resize odd-nodes odd-images owners odd-selectors disks attachments odd-claims"
FAMILIES = {
    "resources": "requests",
    "pod-level": "requests pod-level",
    "resize": "requests resize pod-level",
    "limit-ranges": "requests limit-ranges",
    "extremes": "requests extremes",
    "no-nodes": "no-nodes volumes",
    "nodes": "nodes ports images",
    "odd-nodes": "nodes odd-nodes requests ports",
    "images": "images odd-images requests",
    "spread": "spread nodes",
    "default-spread": "owners nodes arguments",
    "interpod": "interpod",
    "odd-selectors": "interpod spread odd-selectors",
    "volumes": "volumes",
    "odd-claims": "volumes odd-claims",
    "delayed-binding": "volumes delayed",
    "disks": "disks",
    "in-tree-volumes": "volumes disks in-tree",
    "attachments": "volumes attachments delayed disks",
    "preemption": "preemption",
    "preemption-topology": "preemption spread interpod ports",
    "preemption-resources": "preemption requests pod-level resize",
    "preemption-profiles": "preemption owners arguments",
    "preemption-volumes": "preemption volumes disks attachments",
    "preemption-budgets": "preemption odd-budgets terminating",
    "preemption-ladder": "preemption ladder",
    "terminating": "preemption terminating spread interpod odd-selectors",
    "nominated": "preemption nominated terminating",
    "nominated-topology": "preemption nominated spread interpod ports volumes",
    "nominated-nodes": "preemption nominated nodes odd-nodes extenders",
    "profiles": "arguments weights requests nodes spread interpod",
    "several-profiles": "several arguments weights requests nodes owners",
    "plugin-sets": "plugin-sets nodes ports spread interpod volumes preemption roomy",
    "missing-stages": "missing-stages nodes ports spread interpod volumes",
    "extenders": "extenders requests images spread",
    "extenders-preemption": "extenders preemption",
    "large": "large nodes spread interpod images",
    "large-preemption": "large preemption spread",
    "sampling": "large sampling sequence nodes spread",
    "first-fit": "first-fit sequence nodes spread",
    "sequence": "sequence replicas requests nodes ports",
    "sequence-topology": "sequence replicas spread interpod owners",
    "sequence-volumes": "sequence volumes delayed disks",
    "mixed": COMMON,
    "mixed-preemption": f"{COMMON} preemption",
    "everything": f"{COMMON} {RARE} delayed arguments weights",
    "everything-preemption": f"{COMMON} {RARE} preemption nominated terminating odd-budgets",
}
TOPICS = (amounts, nodes, topology, volumes, preemption, profiles)


def generate(family, seed, minor=34):
    if family in DEVICE_FAMILIES:
        return generate_devices(family, seed, minor)
    draft = Draft(f"{family}-{seed}", frozenset(FAMILIES[family].split()))
    for name in NAMESPACES[1:]:
        draft.add(resource("v1", "Namespace", name, labels={"team": name}))
    nodes.add_nodes(draft)
    for topic in TOPICS:
        topic.add_fixtures(draft)
    for node in draft.all("Node"):
        fill(draft, node)
    if draft.has("odd-selectors") or draft.has("odd-claims"):
        for index in range(3):
            draft.add(make_pod(draft, f"orphan-{index}", "deleted-node"))
    if draft.has("nominated"):
        for index in range(draft.randint(3, 7)):
            draft.add(preemption.nominated(draft, make_pod(draft, f"nominee-{index}")))
    pods = probes(draft)
    about = {"about": f"random {family} scenario"} | ({"sequence": True} if draft.has("sequence") else {})
    return about | {"config": profiles.config(draft), "cluster": draft.objects, "pods": pods}


def fill(draft, node):
    name = node["metadata"]["name"]
    for index in range(nodes.pod_count(draft, node)):
        draft.add(make_pod(draft, f"{name}-pod-{index}", name))


def probes(draft):
    if not draft.has("replicas"):
        count = 4 if draft.has("no-nodes") else PROBES // 2 if draft.has("large") else PROBES
        return [make_pod(draft, f"probe-{index}") for index in range(count)]
    # Runs of equal pods, interleaved, are what an engine that shares work between replicas can get wrong.
    templates = [make_pod(draft, "template") for _ in range(6)]
    chosen = [
        template for _ in range(PROBES // 2) for template in [draft.choice(templates)] * draft.randint(1, 5)
    ]
    return [
        pod | {"metadata": pod["metadata"] | {"name": f"probe-{index}"}} for index, pod in enumerate(chosen)
    ]


def make_pod(draft, name, node=None):
    namespace = draft.choices(NAMESPACES, [3, 2, 1])[0]
    labels = {"app": draft.choice(APPS), "revision": draft.choice("12")}
    pod = resource("v1", "Pod", name, namespace, labels, spec={})
    if node:
        phase = draft.weighted({"Running": 30, "Succeeded": 1, "Failed": 1})
        pod["spec"]["nodeName"] = node
        pod["status"] = {"phase": phase, "startTime": draft.start_time()}
        if phase == "Running" and not draft.has("preemption") and draft.chance(0.06):
            pod["metadata"]["deletionTimestamp"] = pod["status"]["startTime"]
    for topic in TOPICS:
        topic.shape_pod(draft, pod)
    return pod
