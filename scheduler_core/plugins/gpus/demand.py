"""The cluster's typical requests for GPUs."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler_core.objects.gpus import GpuRequest
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gpus.layout import request_of
from scheduler_core.state.pod_info import PodInfo

_MAX_KINDS = 256
_COUNT_BITS = 4


class Demand(NamedTuple):
    cpu: int
    memory: int
    gpu: GpuRequest | None


Mix = tuple[tuple[Demand, int], ...]
"""Requests, each with how common it is."""


def demand_of(info: PodInfo) -> Demand:
    requests = info.shape.requests
    return Demand(requests.get("cpu", 0), requests.get("memory", 0), request_of(info))


def gpu_demand(pod: Pod) -> Demand | None:
    """A pod's class for `PodCounts`: what it asks for, if it is unfinished and that includes a GPU."""
    if pod.finished:
        return None
    demand = demand_of(PodInfo(pod))
    return demand if demand.gpu else None


def typical(pod_counts: Mapping[Demand, int]) -> Mix:
    """The commonest requests. Counts are rounded, so that a few pods more or less change nothing."""
    commonest = sorted(pod_counts.items(), key=lambda each: (-each[1], each[0]))[:_MAX_KINDS]
    return tuple(sorted((demand, _rounded(count)) for demand, count in commonest))


def _rounded(count: int) -> int:
    dropped = max(count.bit_length() - _COUNT_BITS, 0)
    return count >> dropped << dropped
