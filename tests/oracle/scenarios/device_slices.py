"""The classes and slices of the device scenarios."""

from tests.oracle.scenarios.device_selectors import FPGA, GPU, NIC, ROOT, written
from tests.oracle.scenarios.draft import ZONE, requirement
from tests.support.builders import resource
from tests.support.devices import device_class, gpu_slice

MODELS = {"small": "16Gi", "medium": "40Gi", "large": "80Gi"}
EXTENDED_GPU = "example.com/gpu"
TAINTS = [
    {"key": "example.com/unhealthy", "effect": "NoSchedule"},
    {"key": "example.com/team", "value": "ml", "effect": "NoSchedule"},
    {"key": "example.com/team", "value": "shop", "effect": "NoExecute"},
]
BANDWIDTH_POLICIES = [
    None,
    {"default": "1G", "validRange": {"min": "1G"}},
    {"default": "2G", "validRange": {"min": "1G", "max": "6G", "step": "1G"}},
    {"default": "2G", "validValues": ["2G", "4G", "8G"]},
]


def in_zones(*zones):
    return {"nodeSelectorTerms": [{"matchExpressions": [requirement(ZONE, "In", *zones)]}]}


def add_classes(draft):
    extended = {"extendedResourceName": EXTENDED_GPU} if draft.has("extended") else {}
    draft.add(device_class("gpu", f"device.driver == '{GPU}'", **extended))
    draft.add(device_class("large-gpu", f"device.driver == '{GPU}'", written("@.model == 'large'")))
    draft.add(device_class("nic", f"device.driver == '{NIC}'"))
    draft.add(device_class("fpga", f"device.driver == '{FPGA}'"))


def add_fabric(draft):
    """FPGAs that several nodes can reach."""
    devices = [{"name": f"fpga-{index}"} for index in range(draft.randint(2, 5))]
    places = [{"nodeSelector": in_zones("a")}, {"nodeSelector": in_zones("a", "b")}, {"allNodes": True}]
    place = draft.choice(places)
    if draft.has("partitions") and draft.chance(0.7):
        devices = [each | draft.choice([*places, {"nodeName": draft.node_name()}]) for each in devices]
        place = {"perDeviceNodeSelection": True}
    if draft.has("binding"):
        waits = {
            "bindingConditions": ["example.com/attached"],
            "bindingFailureConditions": ["example.com/lost"],
        }
        devices = [
            each | (waits | {"bindsToNode": draft.chance(0.5)} if draft.chance(0.7) else {})
            for each in devices
        ]
    draft.add(gpu_slice(None, tainted(draft, devices), FPGA, pool="fabric", **place))


def fewest(draft):
    """kube-scheduler 1.34 crashes if a request counts more shared devices than their slice has."""
    return 2 if draft.has("capacity") else 1


def tainted(draft, devices):
    return [
        each | {"taints": draft.some(TAINTS, 1, 2)} if draft.has("taints") and draft.chance(0.3) else each
        for each in devices
    ]


def add_gpus(draft, node, flaw=None):
    """Returns the devices that a pod may already hold."""
    model, version = draft.choice(list(MODELS)), draft.choice(["535.104.5", "570.86.15"])
    gpus = []
    for index in range(1 if draft.has("cel") else max(draft.choice([1, 2, 4, 4, 6]), fewest(draft))):
        attributes = {
            "model": {"string": draft.choice(list(MODELS)) if draft.chance(0.1) else model},
            "index": {"int": draft.randint(0, 3) if draft.has("cel") else index},
            "uuid": {"string": f"GPU-{draft.getrandbits(32):08x}-{index}"},
            f"{GPU}/driverVersion": {"version": version},
            **({ROOT: {"string": f"pci{index // 2}"}} if draft.has("cel") or draft.chance(0.95) else {}),
            **draft.choice([{}, {"ecc": {"bool": True}}, {"ecc": {"bool": False}}]),
        }
        capacity = {"memory": {"value": MODELS[model]}}
        gpus.append({"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity})
    spec = {}
    if draft.has("partitions") and draft.chance(0.7):
        gpus, spec = partitioned(draft, gpus[:2])
    if draft.has("capacity"):
        gpus = [each | {"allowMultipleAllocations": draft.chance(0.5)} for each in gpus]
    gpus = tainted(draft, gpus)
    parts = [gpus]
    if flaw == "invalid":
        parts = [gpus, gpus]
    elif draft.has("pools") and len(gpus) > 1 and draft.chance(0.6):
        parts = [gpus[:1], gpus[1:]]
    for number, part in enumerate(parts):
        count = len(parts) + (flaw == "incomplete")
        draft.add(gpu_slice(node, part, GPU, f"{node}-gpus-{number}", generation=2, slices=count, **spec))
    if draft.chance(0.2):  # What an older generation of the pool offered no longer counts.
        old = [gpus[0] | {"name": f"old-{index}"} for index in range(3)]
        draft.add(gpu_slice(node, old, GPU, f"{node}-old", **spec))
    if draft.has("pools") and not flaw and draft.chance(0.3):
        draft.add(gpu_slice(node, gpus[:2], GPU, f"{node}-spare", pool=f"{node}-spare", **spec))
    return gpus


def partitioned(draft, gpus):
    """Each GPU whole, in halves and in one quarter, all drawing on its counters."""
    devices, counters = [], []
    for gpu in gpus:
        name = gpu["name"]
        counters.append({"name": name, "counters": {"memory": {"value": "40Gi"}, "cores": {"value": "4"}}})
        for suffix, share in (("", 4), ("-half-0", 2), ("-half-1", 2), ("-quarter", 1)):
            used = {"memory": {"value": f"{10 * share}Gi"}, "cores": {"value": str(draft.choice([share, 1]))}}
            own = {"name": name + suffix, "capacity": {"memory": used["memory"]}}
            devices.append(gpu | own | {"consumesCounters": [{"counterSet": name, "counters": used}]})
    return draft.sample(devices, len(devices)), {"sharedCounters": counters}


def add_nics(draft, node):
    nics = [
        {"name": f"nic-{index}", "attributes": {ROOT: {"string": f"pci{index}"}}}
        for index in draft.some(range(3), fewest(draft), 2)
    ]
    for nic in nics if draft.has("capacity") else ():
        policy = draft.choice(BANDWIDTH_POLICIES)
        nic["allowMultipleAllocations"] = is_shared = draft.chance(0.8)
        rule = {"requestPolicy": policy} if policy and is_shared else {}
        nic["capacity"] = {"bandwidth": {"value": draft.choice(["8G", "10G"]), **rule}}
    draft.add(gpu_slice(node, tainted(draft, nics), NIC))


def add_taint_rules(draft):
    choices = [
        {"driver": GPU, "pool": draft.node_name()},
        {"device": "gpu-1"},
        {"deviceClassName": "large-gpu"},
        {"driver": NIC, "device": "nic-0"},
        {"driver": GPU, "selectors": [{"cel": {"expression": written("@.index == 2")}}]},
        None,
    ]
    for index, chosen in enumerate(draft.some(choices, 1, 3)):
        spec = {"taint": draft.choice(TAINTS)} | ({"deviceSelector": chosen} if chosen else {})
        draft.add(resource("resource.k8s.io/v1alpha3", "DeviceTaintRule", f"rule-{index}", spec=spec))
