"""Random scenarios of Dynamic Resource Allocation.

Upstream takes a node's pools and slices in random order. So except with the feature "pools" a node has one
slice of each driver, and the devices that a pod gets are compared too. An error on any node ends the attempt,
so a pod has at most one cause of error.
"""

from tests.oracle.scenarios import device_slices as slices
from tests.oracle.scenarios.device_selectors import EVERYDAY, FAILING, GPU, ROOT, listed, random_expression
from tests.oracle.scenarios.draft import Draft
from tests.support import devices as build
from tests.support.builders import node, pod, priority_class, resource

PROBES = 30
DEVICE_FAMILIES = {
    "devices": "shared",
    "devices-templates": "templates shared",
    "devices-preemption": "preemption shared",
    "devices-sequence": "sequence shared",
    "devices-replicas": "sequence replicas templates",
    "devices-admin": "admin sequence",
    "devices-preallocated": "preallocated shared",
    "devices-pools": "pools shared",
    "devices-pools-sequence": "pools sequence",
    "devices-incomplete": "incomplete",
    "devices-invalid": "invalid",
    "devices-network": "network sequence shared",
    "devices-errors": "errors",
    "devices-cel": "cel",
    "devices-partitions": "partitions",
    "devices-partitions-sequence": "partitions sequence network",
    "devices-capacity": "capacity",
    "devices-capacity-sequence": "capacity sequence",
    "devices-taints": "taints shared",
    "devices-extended": "extended",
    "devices-extended-sequence": "extended sequence",
    "devices-binding": "binding network sequence",
    "devices-everything": "admin partitions capacity taints network shared sequence",
}
# For each feature that needs gates: the first minor version that has them, and their names.
GATED = {
    "admin": (32, "DRAAdminAccess"),
    "partitions": (33, "DRAPartitionableDevices"),
    "taints": (33, "DRADeviceTaints"),
    "capacity": (34, "DRAConsumableCapacity"),
    "extended": (34, "DRAExtendedResource"),
    "binding": (34, "DRADeviceBindingConditions"),
}
TOLERATIONS = [
    {"operator": "Exists"},
    {"key": "example.com/unhealthy", "operator": "Exists"},
    {"key": "example.com/team", "value": "ml"},
    {"key": "example.com/team", "operator": "Exists", "effect": "NoExecute"},
]
NAMESPACE = "ml"


def exists_in(family, minor):
    return all(GATED[each][0] <= minor for each in DEVICE_FAMILIES[family].split() if each in GATED)


def generate_devices(family, seed, minor):
    features = DEVICE_FAMILIES[family].split()
    draft = DeviceDraft(f"{family}-{seed}", frozenset([*features, *(["prioritized"] if minor >= 33 else [])]))
    draft.add_cluster()
    pods = draft.probes()
    gates = [GATED[each][1] for each in features if each in GATED]
    if minor < 34:
        gates += ["DynamicResourceAllocation", *(["DRAPrioritizedList"] if minor == 33 else [])]
    version = {32: "v1beta1", 33: ("v1beta1", "v1beta2")[seed % 2]}.get(minor, "v1")
    return {
        "about": f"random {family} scenario",
        "feature_gates": dict.fromkeys(sorted(gates), True),
        "sequence": draft.has("sequence"),
        "same_devices": not draft.has("pools"),
        "config": {},
        "cluster": [in_version(obj, version) for obj in draft.objects],
        "pods": pods,
    }


def in_version(obj, version):
    """A v1 object as a beta version spells it."""
    if obj["apiVersion"] != build.V1:
        return obj
    spec = obj["spec"]
    if version == "v1beta1" and obj["kind"] == "ResourceSlice":
        bodies = [dict(device) for device in spec["devices"]]
        spec = spec | {"devices": [{"name": body.pop("name"), "basic": body} for body in bodies]}
    elif version == "v1beta1" and obj["kind"] == "ResourceClaim":
        spec = _flattened(spec)
    elif version == "v1beta1" and obj["kind"] == "ResourceClaimTemplate":
        spec = {"spec": _flattened(spec["spec"])}
    return obj | {"apiVersion": f"resource.k8s.io/{version}", "spec": spec}


def _flattened(spec):
    requests = [{"name": each["name"], **each.get("exactly", each)} for each in spec["devices"]["requests"]]
    return {"devices": spec["devices"] | {"requests": requests}}


class DeviceDraft(Draft):
    """A device scenario in the making."""

    def add_cluster(self):
        self.shared = []
        labels = {
            f"{domain}/admin-access": "true" for domain in ("resource.kubernetes.io", "resource.k8s.io")
        }
        self.add(resource("v1", "Namespace", NAMESPACE, labels=labels))
        slices.add_classes(self)
        for value in (10, 20, 30) if self.has("preemption") else ():
            self.add(priority_class(f"priority-{value}", value))
        count = (
            1 if self.has("cel") else self.randint(4, 8) if self.has("preemption") else self.randint(6, 14)
        )
        for index in range(count):
            self.add_node(f"node-{index:02}", is_first=index == 0)
        slices.add_fabric(self)
        if self.has("taints"):
            slices.add_taint_rules(self)

    def add_node(self, name, is_first):
        has_plugin = self.has("extended") and self.chance(0.25)
        extra = {slices.EXTENDED_GPU: self.choice("0124")} if has_plugin else None
        cpu = 8 if self.has("preemption") else self.choice([8, 16, 32])
        self.add(node(name, str(cpu), "128Gi", zone=self.choice("abc"), extra=extra))
        gpus = []
        if is_first or self.chance(0.85):
            flaw = next((each for each in ("incomplete", "invalid") if is_first and self.has(each)), None)
            gpus = slices.add_gpus(self, name, flaw)
        if self.chance(0.7):
            slices.add_nics(self, name)
        free = [gpu["name"] for gpu in gpus if not gpu.get("allowMultipleAllocations")]
        held = [device for device in free if not self.has("cel") and self.chance(0.2)]
        for device in held[:1] if self.has("partitions") else held:
            self.add_holder(name, device)
        for index in range(self.randint(2, 3) if self.has("preemption") else 0):
            self.add(self.running(f"{name}-filler-{index}", name, "2"))

    def running(self, name, node_name, cpu, **spec):
        if self.has("preemption"):
            spec["priorityClassName"] = self.choice(["priority-10", "priority-20"])
        status = {"phase": "Running", "startTime": self.start_time()}
        made = pod(name, NAMESPACE, status=status, cpu=cpu, nodeName=node_name, **spec)
        made["metadata"]["uid"] = name
        return made

    def add_holder(self, node_name, device):
        name = f"{node_name}-{device}"
        users = [] if self.has("preallocated") and self.chance(0.5) else [name]
        claim = build.claim(name, namespace=NAMESPACE, device_class="gpu")
        claim = self.add(build.allocated(claim, node_name, device, pods=users, driver=GPU))
        if self.has("admin") and self.chance(0.3):
            claim["spec"]["devices"]["requests"][0]["exactly"]["adminAccess"] = True
            claim["status"]["allocation"]["devices"]["results"][0]["adminAccess"] = True
        if users:
            self.add(self.running(name, node_name, "500m", **build.claims(name)))
        self.shared.append(name)

    def probes(self):
        if self.has("cel"):
            return [self.probe_of(f"probe-{index}", random_expression(self)) for index in range(2 * PROBES)]
        if not self.has("replicas"):
            return [self.probe(f"probe-{index}") for index in range(12 if self.has("binding") else PROBES)]
        models = [self.probe(f"model-{index}") for index in range(5)]
        chosen = [model for _ in range(PROBES) for model in [self.choice(models)] * self.randint(1, 5)]
        return [
            model | {"metadata": model["metadata"] | {"name": f"probe-{index}"}}
            for index, model in enumerate(chosen[:PROBES])
        ]

    def probe_of(self, name, expression):
        self.add(build.claim(name, namespace=NAMESPACE, device_class="gpu", where=expression))
        return build.claiming_pod(name, name, namespace=NAMESPACE)

    def probe(self, name):
        weights = {0: 4, 1: 3} if self.has("extended") else {0: 1, 1: 8, 2: 0 if self.has("errors") else 2}
        entries = [self.claim_entry(f"{name}-{index}") for index in range(self.weighted(weights))]
        if self.has("shared") and self.shared and self.chance(0.5 if self.has("preallocated") else 0.15):
            shared = self.choice(self.shared)
            if all(entry.get("resourceClaimName") != shared for entry in entries):
                entries.append({"name": "shared", "resourceClaimName": shared})
        spec = {"resourceClaims": entries} if entries else {}
        if self.has("preemption"):
            spec["priorityClassName"] = self.choice(["priority-20", "priority-30", "priority-30"])
        if self.has("extended") and self.chance(0.8):
            implicit = "deviceclass.resource.kubernetes.io/large-gpu"
            spec["extra"] = {self.weighted({slices.EXTENDED_GPU: 5, implicit: 1}): self.choice("11224")}
        cpu = self.choice(["2", "4", "6", "7"] if self.has("preemption") else ["500m", "1", "2", "6"])
        made = pod(name, NAMESPACE, cpu=cpu, memory="4Gi", **spec)
        containers = made["spec"]["containers"]
        if "extra" in spec and self.chance(0.3):
            made["spec"].setdefault(self.choice(["containers", "initContainers"]), []).append(
                containers[0] | {"name": "second"}
            )
        return made

    def claim_entry(self, name):
        requests, constraints = self.requests()
        if self.has("templates") and (self.has("replicas") or self.chance(0.8)):
            self.add(build.claim_template(name, *requests, namespace=NAMESPACE, constraints=constraints))
            return {"name": name, "resourceClaimTemplateName": name}
        self.add(build.claim(name, *requests, namespace=NAMESPACE, constraints=constraints))
        if self.has("sequence") and "'All'" not in str(requests):
            self.shared.append(name)
        return {"name": name, "resourceClaimName": name}

    def requests(self):
        is_constrained = self.chance(0.35)
        # A constraint that a request for all devices cannot meet is an error, which names a node at random.
        may_be_all = not is_constrained
        requests = [self.gpu_request("gpu", may_be_all)]
        if self.has("prioritized") and not self.has("errors") and self.chance(0.2):
            tries = [self.gpu_request(f"try-{i}", may_be_all, False) for i in range(self.randint(1, 3))]
            requests = [build.first_available("gpu", *tries)]
        if not self.has("errors") and self.chance(0.12):
            requests.append(self.gpu_request("second", may_be_all=False))
        if self.chance(0.7 if self.has("capacity") else 0.3):
            requests.append(build.request("nic", self.choice([1, 1, 1, 2]), (), "nic", **self.options("nic")))
        aligned = [each["name"] for each in requests]
        if self.chance(0.4 if self.has("network") else 0.1):
            requests.append(build.request("fpga", device_class="fpga", **self.options("fpga")))
        if not is_constrained:
            return requests, []
        rule = "distinctAttribute" if self.has("capacity") and self.chance(0.5) else "matchAttribute"
        attribute = self.weighted({ROOT: 6, f"{GPU}/model": 1, f"{GPU}/driverVersion": 1})
        if attribute != ROOT:
            aligned = [name for name in aligned if name != "nic"]
        if "firstAvailable" in requests[0] and self.chance(0.3):
            aligned[0] = "gpu/try-0"
        is_of_all = len(aligned) == len(requests) and self.chance(0.5)
        return requests, [{rule: attribute} | ({} if is_of_all else {"requests": aligned})]

    def gpu_request(self, name, may_be_all, may_be_admin=True):
        is_all = may_be_all and self.chance(0.4 if self.has("incomplete") else 0.12)
        count = (
            "All" if is_all else self.choice([1, 1, 2] if self.has("capacity") else [1, 1, 1, 1, 2, 2, 3, 4])
        )
        where = self.sample(listed(EVERYDAY), self.choice([0, 0, 1, 1, 1, 2]))
        if self.has("errors") and self.chance(0.7):
            where.insert(self.randint(0, len(where)), self.choice(listed(FAILING)))
        if self.has("capacity") and self.chance(0.15):
            where.append(self.choice(["", "!"]) + "device.allowMultipleAllocations")
        options = self.options("gpu")
        if may_be_admin and self.has("admin") and self.chance(0.3):
            options["adminAccess"] = True
        return build.request(
            name, count, where, self.weighted({"gpu": 50, "large-gpu": 6, "absent": 1}), **options
        )

    def options(self, kind):
        found = {}
        if self.has("taints") and self.chance(0.5):
            found["tolerations"] = self.some(TOLERATIONS, 1, 2)
        if self.has("capacity") and kind != "fpga" and self.chance(0.6):
            amounts = {"gpu": ["4Gi", "10Gi", "20Gi", "50Gi"], "nic": ["500M", "1G", "2500M", "4G", "7G"]}
            name = "memory" if kind == "gpu" else "bandwidth"
            found["capacity"] = {"requests": {name: self.choice(amounts[kind])}}
        return found
