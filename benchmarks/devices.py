"""Workloads that claim devices: nodes of eight GPUs as NVIDIA's driver publishes them, some in use."""

import random
from typing import Any

from tests.support import devices
from tests.support.builders import node

Json = dict[str, Any]

_PRODUCTS = {devices.A100: "40Gi", "NVIDIA H100 80GB HBM3": "80Gi", "NVIDIA L4": "24Gi"}
_ATTRIBUTES, _CAPACITY = (f"device.{each}['{devices.DRIVER}']" for each in ("attributes", "capacity"))
_SAME_ROOT = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
_LARGE = f"{_CAPACITY}.memory.compareTo(quantity('80Gi')) >= 0"


def cluster(node_count: int, dice: random.Random) -> list[Json]:
    objects = [devices.device_class()]
    for index in range(node_count):
        name, (product, memory) = f"node-{index:05}", dice.choice(list(_PRODUCTS.items()))
        gpus = [
            devices.gpu(slot, product, memory, attributes={"uuid": {"string": f"GPU-{index:08x}-{slot}"}})
            for slot in range(8)
        ]
        objects += [node(name, "96", "768Gi", zone=f"zone-{index % 5}"), devices.gpu_slice(name, gpus)]
        if held := dice.sample([each["name"] for each in gpus], dice.choice([0, 1, 2, 4])):
            objects += devices.holder(f"running-{index}", name, *held)
    return objects


def from_templates(pod_count: int, dice: random.Random) -> tuple[list[Json], list[Json]]:
    """Four templates, and their replicas in random order."""
    templates = [
        devices.claim_template("any"),
        devices.claim_template("large", where=_LARGE),
        devices.claim_template("pair", count=2, constraints=_SAME_ROOT),
        devices.claim_template("l4", where=f"{_ATTRIBUTES}.productName.contains('L4')"),
    ]
    names = [dice.choice(templates)["metadata"]["name"] for _ in range(pod_count)]
    pods = [devices.claiming_pod(f"new-{index}", template=name) for index, name in enumerate(names)]
    return templates, pods


def with_own_claims(pod_count: int, dice: random.Random) -> tuple[list[Json], list[Json]]:
    """Pods that all differ in size, each with a claim of its own. The claims have some 150 forms."""
    selectors = [
        (),
        _LARGE,
        *(f"{_ATTRIBUTES}.productName == '{product}'" for product in _PRODUCTS),
        *(f"{_CAPACITY}.memory.isGreaterThan(quantity('{size}Gi'))" for size in range(4, 80, 4)),
        *(
            f"{_ATTRIBUTES}.driverVersion.isGreaterThan(semver('{major}.0.0'))"
            for major in range(510, 570, 10)
        ),
    ]
    claims, pods = [], []
    for index in range(pod_count):
        name, count = f"new-{index}", dice.choice([1, 1, 1, 2, 2, 4])
        rules = _SAME_ROOT if count <= 2 and dice.random() < 0.3 else []
        claims.append(devices.claim(name, count=count, where=dice.choice(selectors), constraints=rules))
        size = {"cpu": f"{dice.randint(500, 8000)}m", "memory": f"{dice.randint(1024, 65536)}Mi"}
        pods.append(devices.claiming_pod(name, name, **size))
    return claims, pods
