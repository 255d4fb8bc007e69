from scheduler_core.inspection.gpus import gpu_usage
from scheduler_core.objects.gpus import DEVICE_MEMORY, DEVICES, GPU
from tests.support.asking import disabled, enabled, profile
from tests.support.builders import node, pod


def gpu_node(name, gpus=2, mib=None, cpu="64", memory="256Gi"):
    labels = {DEVICE_MEMORY: str(mib)} if mib else None
    return node(name, cpu=cpu, memory=memory, labels=labels, extra={GPU: str(gpus)})


def gpu_pod(name, size, on=None, at=None, count=None, **spec):
    """A size is a fraction (0.5), MiB ("4096"), or whole GPUs (2). `at` records its devices."""
    key = {float: "gpu-fraction", str: "gpu-memory"}.get(type(size))
    annotations = {key: str(size)} if key else {}
    annotations |= {"gpu-fraction-num-devices": str(count)} if count else {}
    annotations |= {DEVICES: f"{on}:{at}"} if at is not None else {}
    spec |= {"nodeName": on} if on else {}
    return pod(name, annotations=annotations, extra={GPU: str(size)} if size and not key else None, **spec)


def only(plugin, **args):
    return profile({plugin: args}, score=enabled(plugin) | disabled("*"))


def places(result):
    return [(each["node"], each.get("devices")) for each in result["placements"]]


def holders(state, name="n"):
    [found] = [each for each in gpu_usage(state).nodes if each.node == name]
    return [[holder.pod.partition("/")[2] for holder in device.holders] for device in found.devices]
