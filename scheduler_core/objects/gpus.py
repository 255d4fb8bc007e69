"""The annotations by which a pod asks for part of a GPU, and by which its devices are recorded."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from scheduler_core.objects.meta import with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec

GPU = "nvidia.com/gpu"
DEVICE_MEMORY = "nvidia.com/gpu.memory"
"""Node label: the MiB of each of its devices."""
FRACTION = "gpu-fraction"
MEMORY = "gpu-memory"
DEVICE_COUNT = "gpu-fraction-num-devices"
DEVICES = "stowage.dev/gpu-devices"
"""Annotation: `node:0,3`. It names the node so that it is ignored once the pod is on another."""

WHOLE = 1_000_000
"""One device, in the millionths that fractions are counted in."""
MAX_DEVICES = 1024

_DECIMAL = re.compile(r"([0-9]{1,20}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")
_POSITIVE = re.compile(r"0{0,9}[1-9][0-9]{0,8}")
_RECORD = re.compile(r"([^:]+):([0-9]{1,4}(?:,[0-9]{1,4})*)")


class GpuRequest(NamedTuple):
    """A request for some GPUs: whole ones, or the same fraction or amount of memory on each."""

    devices: int
    millionths: int = WHOLE
    mebibytes: int = 0

    @property
    def shared(self) -> bool:
        return self.millionths != WHOLE

    def __str__(self) -> str:
        if not self.shared:
            return f"{self.devices} whole GPU{'s' * (self.devices != 1)}"
        part = f"{self.mebibytes} MiB" if self.mebibytes else f"{self.millionths / WHOLE:g}"
        return f"{part} of {'one GPU' if self.devices == 1 else f'each of {self.devices} GPUs'}"


def share_of(annotations: Mapping[str, str]) -> GpuRequest | None:
    """The share of a GPU that a pod asks for. A malformed one gives None; `problems` reports it."""
    if FRACTION not in annotations and MEMORY not in annotations:
        return None
    return _share(annotations.get(FRACTION), annotations.get(MEMORY), annotations.get(DEVICE_COUNT, "1"))


def problems(annotations: Mapping[str, str], spec: PodSpec) -> Iterator[tuple[str, str]]:
    """Each GPU annotation of a pod or template that must be refused, and why."""
    if FRACTION in annotations and not _millionths(annotations[FRACTION]):
        yield FRACTION, f'must be a number above 0 and below 1, such as "0.5"; for whole GPUs request {GPU}'
    if MEMORY in annotations and not _positive(annotations[MEMORY]):
        yield MEMORY, 'must be a whole number of MiB above 0, without a unit, such as "4096"'
    if DEVICE_COUNT in annotations and not 0 < _positive(annotations[DEVICE_COUNT]) <= MAX_DEVICES:
        yield DEVICE_COUNT, f"must be a whole number from 1 to {MAX_DEVICES}"
    if DEVICES in annotations and not _RECORD.fullmatch(annotations[DEVICES]):
        yield DEVICES, 'must be a node and its device indexes, such as "n1:0,3"'
    asked = [key for key in (FRACTION, MEMORY) if key in annotations]
    if len(asked) > 1:
        yield MEMORY, f"cannot be combined with {FRACTION}; give one of them"
    elif asked and _asks_for_whole_devices(spec):
        yield asked[0], f"cannot be combined with a request for {GPU}; ask for a share or for whole GPUs"
    elif not asked and DEVICE_COUNT in annotations:
        yield DEVICE_COUNT, f"needs {FRACTION} or {MEMORY} beside it"


def device_memory(node: Node) -> int:
    """The MiB of each of the node's GPUs, or 0 when the node does not say."""
    return _positive(node.metadata.labels.get(DEVICE_MEMORY, ""))


def recorded_devices(pod: Pod) -> tuple[int, ...]:
    """The indexes recorded for the node that the pod is on."""
    if DEVICES not in pod.metadata.annotations:
        return ()
    node, indexes = _record(pod.metadata.annotations[DEVICES])
    return indexes if node == pod.spec.node_name else ()


def with_devices(pod: Pod, indexes: Sequence[int]) -> Pod:
    """The pod with this record for its node, or without a record when there are no indexes."""
    record = f"{pod.spec.node_name}:{','.join(map(str, indexes))}" if indexes else None
    return with_annotation(pod, DEVICES, record)


@lru_cache(maxsize=4096)
def _share(fraction: str | None, memory: str | None, count: str) -> GpuRequest | None:
    millionths = _millionths(fraction or "")
    share = GpuRequest(_positive(count), millionths, 0 if millionths else _positive(memory or ""))
    return share if share.devices and (share.millionths or share.mebibytes) else None


@lru_cache(maxsize=32768)
def _record(text: str) -> tuple[str, tuple[int, ...]]:
    match = _RECORD.fullmatch(text)
    return (match[1], tuple(sorted({int(each) for each in match[2].split(",")}))) if match else ("", ())


def _millionths(text: str) -> int:
    """Parses a fraction, or gives 0. Finer digits are dropped, so that three thirds always fit."""
    value = Decimal(text) if _DECIMAL.fullmatch(text := text.strip()) else 0
    return min(max(int(value * WHOLE), 1), WHOLE - 1) if 0 < value < 1 else 0


def _positive(text: str) -> int:
    return int(text) if _POSITIVE.fullmatch(text := text.strip()) else 0


def _asks_for_whole_devices(spec: PodSpec) -> bool:
    return any(
        amounts.get(GPU, "0") != "0"
        for container in (*spec.containers, *spec.init_containers)
        for amounts in (container.resources.requests, container.resources.limits)
    )
