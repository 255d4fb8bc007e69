"""A small cluster that has a device in every state, and a claim in every state."""

from tests.support.builders import ZONE, node, resource
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claiming_pod,
    device_class,
    gpu,
    gpu_slice,
    holder,
)

NIC = "nic.example.com"
H100 = "NVIDIA H100 80GB HBM3"
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"
MIG = "mig.nvidia.com"


def kubernetes(version):
    return resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec={"version": version})


def partitioned(name):
    """One A100, offered whole or as two halves."""

    def part(device, memory, **attributes):
        draw = {"counterSet": "gpu-0", "counters": {"memory": {"value": memory}}}
        texts = {key: {"string": value} for key, value in attributes.items()}
        return gpu(0, memory=memory, attributes=texts, consumesCounters=[draw]) | {"name": device}

    halves = [part(f"gpu-0-mig-{index}", "20Gi", type="mig", profile="3g.20gb") for index in range(2)]
    counters = [{"name": "gpu-0", "counters": {"memory": {"value": "40Gi"}}}]
    return [
        gpu_slice(name, [], name=f"{name}-counters", slices=2, sharedCounters=counters),
        gpu_slice(name, [part("gpu-0", "40Gi"), *halves], slices=2),
    ]


def _share(name, amount, number):
    """A running pod with part of the network's link."""
    asked = claim(name, namespace="shop", device_class=NIC, capacity={"requests": {"bandwidth": amount}})
    held = allocated(asked, "fabric", "link-0", pods=[name], driver=NIC)
    allocation = held["status"]["allocation"]
    del allocation["nodeSelector"]
    share = f"00000000-0000-4000-8000-{number:012}"
    allocation["devices"]["results"][0] |= {"shareID": share, "consumedCapacity": {"bandwidth": amount}}
    return [held, claiming_pod(name, name, namespace="shop", nodeName="big")]


def device_lab():
    of_type = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == "
    broken = {"taints": [{"key": "xid", "value": "79", "effect": "NoSchedule"}]}
    link = {"name": "link-0", "allowMultipleAllocations": True, "capacity": {"bandwidth": {"value": "100G"}}}
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    return [
        kubernetes("1.36"),
        *(node(name, "16", "64Gi", zone=zone) for name, zone in (("big", "a"), ("mig", "b"), ("new", "b"))),
        device_class(DRIVER, of_type + "'gpu'"),
        device_class(MIG, of_type + "'mig'"),
        device_class(NIC),
        gpu_slice("big", [*(gpu(index, H100, "80Gi") for index in range(3)), gpu(3, H100, "80Gi", **broken)]),
        *partitioned("mig"),
        gpu_slice("new", 1, slices=2),
        gpu_slice(None, [link], NIC, pool="fabric", nodeSelector={"nodeSelectorTerms": [in_zone]}),
        *holder("train", "big", "gpu-0", "gpu-1", namespace="ml"),
        allocated(claim("half", namespace="ml", device_class=MIG), "mig", "gpu-0-mig-0", pods=["notebook"]),
        claiming_pod("notebook", "half", namespace="ml", nodeName="mig"),
        *_share("stream", "10G", 1),
        *_share("backup", "15G", 2),
        claim("pair", namespace="ml", count=2, where=LARGE),
        claiming_pod("pretrain", "pair", namespace="ml"),
        claim("spare", namespace="shop"),
    ]
