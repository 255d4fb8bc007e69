"""Nodes, and the rules that tie a pod to them: selectors, taints, ports and images."""

from tests.oracle.scenarios.draft import (
    BATCH_CPU,
    BETA_REGION,
    BETA_ZONE,
    DONGLE,
    GPU,
    HOST,
    PREFERRED,
    RACK,
    REGION,
    REQUIRED,
    ZONE,
    ZONES,
    is_pending,
    requirement,
)
from tests.support.builders import resource

IMAGES = {"web:1": 90e6, "db:14": 420e6, "trainer:latest": 2600e6, "tools:2": 12e6}
ODD_IMAGES = {
    "docker.io/library/web:1": 700e6,
    "registry.example.com:5000/etl:latest": 800e6,
    "registry.example.com:5000/etl": 300e6,
    "db@sha256:" + "ab" * 32: 1500e6,
    "trainer": 500e6,
}
DRIVER_ZONES = [
    "topology.ebs.csi.aws.com/zone",
    "topology.gke.io/zone",
    "topology.cinder.csi.openstack.org/zone",
]
TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "spot", "operator": "Exists"},
    {"key": "dedicated", "value": "x"},
    {"key": "aging", "effect": "PreferNoSchedule"},
    {"operator": "Exists", "effect": "NoExecute"},
    {"key": "dedicated", "value": "y", "effect": "NoSchedule"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    {"key": "node.kubernetes.io/unschedulable", "value": "true"},
]


def add_nodes(draft):
    if draft.has("no-nodes"):
        return
    if draft.has("large"):
        count = draft.randint(180, 330) if draft.has("sampling") else draft.randint(101, 140)
    elif draft.has("preemption") or draft.chance(0.4):
        count = draft.randint(4, 10)
    else:
        count = draft.randint(11, 28)
    for index in range(count):
        name = f"node-{index:03}"
        size = allocatable(draft)
        status = {"capacity": size, "allocatable": size, "images": images(draft)}
        if draft.sometimes("extremes", 0.2):
            del status["allocatable"]
        draft.add(
            resource("v1", "Node", name, labels=labels(draft, name), spec=node_spec(draft), status=status)
        )


def labels(draft, name):
    zone = draft.choice(ZONES[: draft.choice([3, 3, 4])])
    found = {HOST: name, "disk": draft.choice(["ssd", "hdd"]), "generation": str(draft.randint(1, 6))}
    found |= draft.some_fields({ZONE: zone}, 0.93) | draft.some_fields({RACK: zone + draft.choice("12")}, 0.8)
    if draft.features & {"odd-claims", "in-tree", "sampling"}:
        found |= draft.some_fields(
            {BETA_ZONE: draft.choice(ZONES), BETA_REGION: "east", REGION: "west"}, 0.25
        )
    if draft.has("disks"):
        found |= draft.some_fields(dict.fromkeys(DRIVER_ZONES, zone), 0.7)
    if draft.sometimes("odd-nodes", 0.4):
        found["generation"] = draft.choice(["", "007", "3.5", "new", "1_0", "1e1", "0x4", "9" * 18, "9" * 19])
    if draft.sometimes("odd-selectors", 0.25):
        found |= draft.choice([{HOST: "twin"}, {ZONE: ""}, {RACK: ""}])
    if draft.sometimes("odd-selectors", 0.1):
        del found[HOST]
    return found


def allocatable(draft):
    if draft.has("ladder"):
        return {"cpu": "4", "memory": "64Gi", "pods": "110"}
    size = {
        "cpu": draft.choice(["3920m", "4", "7910m", "8", "16"][: 2 if draft.has("large") else 5]),
        "memory": draft.choice(["7901428Ki", "16Gi", "32e9", "64424509440"]),
        "ephemeral-storage": draft.choice(["20Gi", "95551679124"]),
        "pods": draft.choice(["6", "17", "110", "110"]),
    }
    size |= draft.some_fields(
        {GPU: draft.choice("248"), DONGLE: "2", BATCH_CPU: "3", "hugepages-2Mi": "512Mi"}, 0.35
    )
    if draft.has("extremes"):
        odd = {
            "cpu": draft.choice(["0", "1m", "100k"]),
            "memory": draft.choice(["0", "5Ti", "80Pi"]),
            GPU: "0",
        }
        size = draft.some_fields(size | draft.some_fields(odd, 0.3), 0.93)
    return size


def node_spec(draft):
    spec = {}
    if draft.sometimes("nodes", 0.4):
        effects = ["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"]
        keys = draft.some(["dedicated", "spot", "aging", "node.kubernetes.io/not-ready"], 1, 2)
        spec["taints"] = [
            {"key": key, "value": draft.choice(["", "x", "y"]), "effect": draft.choice(effects)}
            for key in keys
        ]
    if draft.sometimes("nodes", 0.1):
        spec["unschedulable"] = True
    return spec


def images(draft):
    found = [
        {"names": [name], "sizeBytes": int(size)}
        for name, size in IMAGES.items()
        if draft.sometimes("images", 0.4)
    ]
    if draft.has("odd-images"):
        # Nodes disagree on sizes here, and one entry may go by several names.
        for name, size in draft.some_fields(ODD_IMAGES, 0.4).items():
            names = [name, *draft.some(["alias:1", "web:1"], 0, 1)]
            found.append({"names": names, "sizeBytes": int(size * draft.choice([1, 1, 0.5]))})
    return found


def pod_count(draft, node):
    """How many pods run on the node. Their requests may well overcommit it."""
    size = node["status"]["capacity"]
    if draft.has("extremes"):
        return draft.randint(0, 3)
    if draft.has("sampling"):
        return int(draft.chance(0.3))
    if draft.has("ladder"):
        return draft.randint(2, 4)
    cores = float(size["cpu"].replace("m", "e-3"))
    if draft.has("preemption"):
        return min(
            round(cores * draft.uniform(0.6 if draft.has("nominated") else 0.8, 1.25)), int(size["pods"])
        )
    return min(draft.randint(0, int(cores * 0.7)), int(size["pods"]))


def add_fixtures(draft):
    if draft.has("odd-nodes"):
        scheduling = {"nodeSelector": {"disk": "ssd"}, "tolerations": [TOLERATIONS[1]]}
        draft.add(resource("node.k8s.io/v1", "RuntimeClass", "picky", handler="picky", scheduling=scheduling))


def shape_pod(draft, pod):
    spec = pod["spec"]
    containers = spec["containers"] + spec.get("initContainers", [])
    if draft.has("images"):
        names = [*IMAGES, "trainer", *([*ODD_IMAGES, "alias:1"] if draft.has("odd-images") else [])]
        for container in containers:
            container["image"] = draft.choice(names)
    if draft.sometimes("ports", 0.35):
        add_port(draft, spec, draft.choice(containers))
    if is_pending(pod):
        add_node_rules(draft, spec)


def add_port(draft, spec, container):
    number = draft.choice([80, 443])
    port = {"containerPort": number} | draft.choice([{}, {"protocol": "TCP"}, {"protocol": "UDP"}])
    if draft.chance(0.3):
        spec["hostNetwork"] = True
    else:
        address = draft.choice(["127.0.0.1", "127.0.0.2", "0.0.0.0", "::"])
        port |= {"hostPort": number} | draft.some_fields({"hostIP": address}, 0.6)
    container["ports"] = [port]


def add_node_rules(draft, spec):
    if draft.sometimes("nodes", 0.2):
        spec["nodeSelector"] = draft.choice([{"disk": "ssd"}, {ZONE: draft.choice(ZONES)}])
    if draft.sometimes("nodes", 0.5):
        spec["tolerations"] = draft.sample(TOLERATIONS, 2)
    if draft.sometimes("odd-nodes", 0.1):
        spec["runtimeClassName"] = "picky"
    affinity = {}
    if draft.sometimes("nodes", 0.7 if draft.has("odd-nodes") else 0.35):
        term = name_term if draft.sometimes("odd-nodes", 0.45) else node_term
        affinity[REQUIRED] = {"nodeSelectorTerms": [term(draft) for _ in range(draft.randint(1, 3))]}
    if draft.sometimes("nodes", 0.4):
        affinity[PREFERRED] = [
            {"weight": draft.randint(1, 100), "preference": node_term(draft)}
            for _ in range(draft.randint(1, 3))
        ]
    if affinity:
        spec["affinity"] = {"nodeAffinity": affinity}


def node_term(draft):
    # Nodes narrowed by name are scanned in no fixed order, which would move a sampling cursor at random.
    if not draft.has("sampling") and not draft.has("first-fit") and draft.chance(0.15):
        return {
            "matchFields": [requirement("metadata.name", draft.choice(["In", "NotIn"]), draft.node_name())]
        }
    bound = (
        draft.choice(["0", "03", "-1", "many", "9" * 19])
        if draft.sometimes("odd-nodes", 0.3)
        else draft.choice("2345")
    )
    choices = [
        requirement(ZONE, draft.choice(["In", "NotIn"]), *draft.sample(ZONES, 2)),
        requirement(RACK, draft.choice(["Exists", "DoesNotExist"])),
        requirement("generation", draft.choice(["Gt", "Lt"]), bound),
        requirement("disk", "In", "ssd"),
    ]
    return {"matchExpressions": draft.sample(choices, draft.weighted({0: 1, 1: 10, 2: 6}))}


def name_term(draft):
    """A term that narrows by name: to one node, to a node that is not there, or to none at all."""
    names = [
        "no-such-node" if draft.chance(0.2) else draft.node_name() for _ in range(draft.choice([1, 1, 2]))
    ]
    fields = [requirement("metadata.name", draft.weighted({"In": 8, "NotIn": 1}), name) for name in names]
    return {"matchFields": fields} | draft.some_fields(
        {"matchExpressions": [requirement("disk", "In", "ssd")]}, 0.3
    )
