"""The fields for a pod's or a node's size."""

import re
from functools import partial
from typing import Any

from scheduler_core.objects.gpus import GPU
from scheduler_core.objects.node import ZONE
from scheduler_core.objects.quantity import milli
from scheduler_core.planning.question import Json
from web.dashboard.forms.fields import ParsedField, TextField, WholeNumberField, filled

_MOST_GPUS = 10_000
_LEAST_MEMORY = milli("1M")
_NUMBER = r"((?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?)"
_CPU = re.compile(rf"{_NUMBER} ?(?:((?-i:m))|v?cpus?|cores?)?", re.ASCII | re.IGNORECASE)
_MEMORY = re.compile(rf"{_NUMBER} ?(?:([kmgtpe])(i?))?b?", re.ASCII | re.IGNORECASE)


def _cores(text: str) -> str:
    if not (match := _CPU.fullmatch(text)):
        raise ValueError(f"{text[:64]!r} is not a quantity of CPU. Write it like 2, 0.5 or 500m.")
    milli(quantity := match[1] + (match[2] or ""))
    return quantity


def _bytes(text: str) -> str:
    if not (match := _MEMORY.fullmatch(text)):
        raise ValueError(f"{text[:64]!r} is not a quantity of memory. Write it like 512Mi or 2Gi.")
    number, unit = match[1], (match[2] or "").upper() + (match[3] or "").lower()
    amount = milli(quantity := number + ("k" if unit == "K" else unit))
    # Kubernetes would take these as written, and a pod that asks for next to nothing fits anywhere.
    if text.endswith("m"):
        raise ValueError(f"In Kubernetes, m means thousandths of a byte. Did you mean {number}Mi?")
    if not unit and 0 < amount < _LEAST_MEMORY:
        raise ValueError(f"That is {number} bytes. Did you mean {number}Mi or {number}Gi?")
    return quantity


CpuField = partial(ParsedField, parse=_cores)
"""`2`, `500m` or `4 cores`, as a Kubernetes quantity."""
MemoryField = partial(ParsedField, parse=_bytes)
"""`2Gi`, `2 GiB` or `512MB`, as a Kubernetes quantity."""


def gpus_field(label: str = "GPUs", **options: Any) -> WholeNumberField:
    return WholeNumberField(label, min_value=0, max_value=_MOST_GPUS, **options)


def zone_field(placeholder: str) -> TextField:
    return TextField("Zone", placeholder, "zones")


def node_shape(
    cpu: str | None, memory: str | None, gpus: int | None, zone: str, reserved: Json | None = None
) -> Json:
    """A new node size, as a request has it. Raises ValueError."""
    if not (cpu and memory and milli(cpu) and milli(memory)):
        raise ValueError("A new size needs both CPU and memory.")
    for name, amount in (reserved or {}).items():
        if milli(amount) > milli({"cpu": cpu, "memory": memory}[name]):
            raise ValueError(f"More {name} is reserved than the node has.")
    template = {"capacity": filled(cpu=cpu, memory=memory, **{GPU: gpus}), "kubeReserved": reserved}
    return {"template": template, "labels": filled(**{ZONE: zone})}
