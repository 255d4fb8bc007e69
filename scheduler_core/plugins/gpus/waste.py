"""How much of a node's free GPU capacity the cluster's typical requests would leave unused.

Imagine filling the node with requests drawn at random from the typical ones. Capacity is lost in three
ways, each tabulated on its own: slivers of devices that no share fits, stray whole devices that are too few
for a request of several, and devices stranded on a node without cpu or memory. Results are in GPUs.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler_core.objects.gpus import WHOLE, GpuRequest
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gpus.layout import (
    DeviceLayout,
    amount_of,
    capacity_of,
    device_count,
    layout_at,
    request_of,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Mask, Rows
from scheduler_core.state.nodes import NodeInfo, NodeTable
from scheduler_core.state.pod_info import PodInfo

_MAX_KINDS = 256
_COUNT_BITS = 4
CPU, MEMORY, MEBIBYTES = range(3)
ROOMS = slice(3, None)
"""In ascending order, after zeros for the devices that the node has fewer than the largest."""

# Filling does not go on for ever, so a gap that only rare requests fit may well stay open. A draw that
# does not fit ends the filling with this weight, against 1 for a draw that does.
_GIVING_UP = 0.05
# Among near equals, prefer the node with least free, which keeps others empty.
_CONSOLIDATION = 0.003
_DEVICE_STEPS = 1000
_RESOURCE_STEPS = 128
_GPU_STEPS = 32


class TypicalRequest(NamedTuple):
    """What a pod asks for: cpu, memory and GPUs."""

    cpu: int
    memory: int
    gpu: GpuRequest | None


Mix = tuple[tuple[TypicalRequest, int], ...]
"""Requests, each with how common it is."""


def demand_of(info: PodInfo) -> TypicalRequest:
    requests = info.shape.requests
    return TypicalRequest(requests.get("cpu", 0), requests.get("memory", 0), request_of(info))


def gpu_demand(pod: Pod) -> TypicalRequest | None:
    """A pod's class for `pod_counts`: what it asks for, if it is unfinished and that includes a GPU."""
    if pod.finished:
        return None
    demand = demand_of(PodInfo(pod))
    return demand if demand.gpu else None


def typical(pod_counts: Mapping[TypicalRequest, int]) -> Mix:
    """The commonest requests. Counts are rounded, so that a few pods more or less change nothing."""
    commonest = sorted(pod_counts.items(), key=lambda each: (-each[1], each[0]))[:_MAX_KINDS]
    return tuple(sorted((demand, _rounded(count)) for demand, count in commonest))


def _rounded(count: int) -> int:
    dropped = max(count.bit_length() - _COUNT_BITS, 0)
    return count >> dropped << dropped


class LargestNode(NamedTuple):
    """The most cpu, memory and devices that any node with GPUs has."""

    cpu: int
    memory: int
    devices: int


def scale_of(table: NodeTable) -> LargestNode:
    def measure() -> LargestNode:
        nodes = [info for info in table.infos if device_count(info)]
        cpu = max([1, *(each.allocatable.get("cpu", 0) for each in nodes)])
        memory = max([1, *(each.allocatable.get("memory", 0) for each in nodes)])
        return LargestNode(cpu, memory, max(map(device_count, nodes), default=1))

    return table.stable_memo.get("gpu scale", measure)


def vacancy(node: NodeInfo, requested: Mapping[str, int], layout: DeviceLayout, width: int) -> list[int]:
    """One node's row of `vacancies`. It is all zeros if no device has room."""
    rooms = sorted([room for room in layout.free if room > 0])
    cpu, memory = (
        max(node.allocatable.get(name, 0) - requested.get(name, 0), 0) for name in ("cpu", "memory")
    )
    head = [cpu, memory, layout.mebibytes] if rooms else [0, 0, 0]
    return head + [0] * (width - len(rooms)) + rooms


def vacancies(state: ClusterState) -> Ints:
    """What is free on each node, as a row: cpu, memory, a device's MiB, then each device's room."""

    def compute(rows: Rows) -> Ints:
        table = state.nodes
        width = scale_of(table).devices
        found = [
            vacancy(table.infos[row], state.node_pods(table.names[row]).totals, layout_at(state, row), width)
            for row in table.all_rows[rows].tolist()
        ]
        return np.array(found, np.int64).reshape(-1, ROOMS.start + width)

    return state.columns.per_row("gpu vacancies", compute)


def distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The different vacancies, and which of them each node has."""
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, which = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[firsts], which


class WasteModel:
    """Estimates the wasted GPUs for one mix of requests, from rows of `vacancies`. Threads may share it."""

    def __init__(self, mix: Mix, scale: LargestNode) -> None:
        self._mix, self._scale = mix, scale
        self._by_mebibytes = any(demand.gpu and demand.gpu.mebibytes for demand, _ in mix)
        self._tables: dict[int, _WasteTables] = {}

    def of(self, vacancies: Ints) -> Floats:
        waste = np.zeros(len(vacancies))
        for rows, tables in self._groups(vacancies):
            waste[rows] = tables.outcomes(vacancies[rows], TypicalRequest(0, 0, None))[0][:, 0]
        return waste

    def rises(self, vacancies: Ints, demand: TypicalRequest) -> Floats:
        """Per node and way to place the pod there, what it adds. Infinite for a device without room.

        A share of one device has a way for each device. Any other request has one: the fullest that fit.
        """
        rises = np.zeros((len(vacancies), self._scale.devices if _has_choice(demand) else 1))
        for rows, tables in self._groups(vacancies):
            waste, free = tables.outcomes(vacancies[rows], demand)
            cost = waste + _CONSOLIDATION * np.sqrt(free)
            rises[rows] = cost[:, 1:] - cost[:, :1]
        return rises

    def _groups(self, vacancies: Ints) -> Iterator[tuple[Rows | Mask, "_WasteTables"]]:
        sizes = vacancies[:, MEBIBYTES]
        for size in set(sizes.tolist()) if self._by_mebibytes else (0,):
            if size not in self._tables:
                self._tables[size] = _WasteTables(self._mix, self._scale, size)
            yield (sizes == size if self._by_mebibytes else slice(None)), self._tables[size]


def waste_in(state: ClusterState) -> WasteModel:
    """The model for a state, built from every unfinished pod that asks for a GPU, placed or not."""
    pod_counts, table = state.pod_counts(gpu_demand), state.nodes
    last: list[tuple[object, WasteModel]] = table.stable_memo.get("gpu waste", list)
    for known, waste in last[:]:
        if known is pod_counts:
            return waste
    waste = _waste(typical(pod_counts), scale_of(table))
    last[:] = [(pod_counts, waste)]
    return waste


_waste = lru_cache(maxsize=8)(WasteModel)


def _has_choice(demand: TypicalRequest) -> bool:
    return demand.gpu is not None and demand.gpu.shared and demand.gpu.devices == 1


class _WasteTables:
    """The look-up tables for devices of one memory size, on which a request in MiB is a known fraction."""

    def __init__(self, mix: Mix, scale: LargestNode, mebibytes: int) -> None:
        capacity = capacity_of(mebibytes)
        rows = [
            (demand.cpu, demand.memory, gpu.devices, amount_of(gpu, mebibytes) / capacity, count)
            for demand, count in mix
            if (gpu := demand.gpu)
        ]
        # With no request to learn from, any that comes is taken to be for one GPU and little else.
        cpu, memory, devices, part, weights = np.array(rows or [(0, 0, 1, 1, 1)], np.float64).T
        gpus = devices * np.minimum(part, 1)
        self._scale = scale
        sizes = np.where(part > 1, _DEVICE_STEPS + 1, np.maximum(np.floor(part * _DEVICE_STEPS + 1e-9), 1))
        self._slivers = _left_over(sizes, weights, _DEVICE_STEPS) / _DEVICE_STEPS
        self._strays = _left_over(devices, weights * gpus, scale.devices)
        self._without_cpu = _stranded(cpu / scale.cpu, gpus / scale.devices, weights)
        self._without_memory = _stranded(memory / scale.memory, gpus / scale.devices, weights)

    def outcomes(self, vacancies: Ints, demand: TypicalRequest) -> tuple[Floats, Floats]:
        """The waste and the free GPUs of each node: first as it is, then after each way to place the pod."""
        scale = self._scale
        slivers, idle, free = self._devices(vacancies, demand)
        placed = np.arange(free.shape[1]) > 0
        cpu = vacancies[:, CPU, None] / scale.cpu - placed * (demand.cpu / scale.cpu)
        memory = vacancies[:, MEMORY, None] / scale.memory - placed * (demand.memory / scale.memory)
        usable = np.maximum(free - slivers, 0) / scale.devices
        stranded = np.maximum(
            _between(self._without_cpu, cpu, usable), _between(self._without_memory, memory, usable)
        )
        return slivers + self._strays[idle] + stranded * scale.devices, free

    def _devices(self, vacancies: Ints, demand: TypicalRequest) -> tuple[Floats, Ints, Floats]:
        """The slivers, the number of idle devices and the free GPUs, in the columns of `outcomes`."""
        rooms, mebibytes, gpu = vacancies[:, ROOMS], vacancies[:, MEBIBYTES, None], demand.gpu
        capacity = np.maximum(mebibytes, 1) * WHOLE
        amount = 0 if gpu is None else gpu.mebibytes * WHOLE or gpu.millionths * np.maximum(mebibytes, 1)
        fits, rest = rooms >= amount, np.maximum(rooms - amount, 0)
        before = self._slivers[rooms * _DEVICE_STEPS // capacity], rooms == capacity, rooms / capacity
        after = self._slivers[rest * _DEVICE_STEPS // capacity], rest == capacity, rest / capacity
        now = np.array(before, np.float64)
        changes = np.array(after, np.float64) - now
        if _has_choice(demand):
            changes[0][~fits] = np.inf
        else:
            taken = fits & (fits.cumsum(axis=1) <= (gpu.devices if gpu else 0))
            changes = (changes * taken).sum(axis=2, keepdims=True)
        totals = now.sum(axis=2, keepdims=True)
        slivers, idle, free = np.concatenate([totals, totals + changes], axis=2)
        return slivers, idle.astype(np.int64), np.maximum(free, 0)


def _left_over(sizes: Floats, weights: Floats, most: int) -> Floats:
    """For each amount of room up to `most`, what is expected to remain after filling it with these sizes."""
    chance = np.bincount(np.minimum(sizes, most + 1).astype(np.int64), weights / weights.sum(), most + 2)
    fitting = chance.cumsum()
    left = np.zeros(most + 1)
    for room in range(1, most + 1):
        giving_up = _GIVING_UP * (1 - fitting[room])
        left[room] = (giving_up * room + chance[room:0:-1] @ left[:room]) / (giving_up + fitting[room])
    return left


def _stranded(amounts: Floats, gpus: Floats, weights: Floats) -> Floats:
    """A table of the GPUs expected to be left when a resource runs out, by what is free of each.

    Every amount is a fraction of what the largest node has.
    """
    sizes, chance = _steps(amounts, _RESOURCE_STEPS), weights / weights.sum()
    free = np.arange(_GPU_STEPS + 1)
    afterwards = np.maximum(free - _steps(gpus, _GPU_STEPS)[:, None], 0)
    table = np.zeros((_RESOURCE_STEPS + 1, _GPU_STEPS + 1))
    for room in range(_RESOURCE_STEPS + 1):
        fits = sizes <= room
        giving_up = _GIVING_UP * chance[~fits].sum()
        going_on = chance[fits] @ table[room - sizes[fits, None], afterwards[fits]]
        table[room] = (giving_up * free / _GPU_STEPS + going_on) / (giving_up + chance[fits].sum())
    return table


def _steps(parts: Floats, steps: int) -> Ints:
    """Converts fractions to steps of a table, at least 1. Anything beyond the table is one step beyond."""
    return np.clip(np.rint(parts * steps), 1, steps + 1).astype(np.int64)


def _between(table: Floats, down: Floats, across: Floats) -> Floats:
    """Interpolates in a table. Each coordinate is a fraction from 0 to 1."""
    down, across = np.maximum(down, 0) * _RESOURCE_STEPS, across * _GPU_STEPS
    row = np.minimum(down.astype(np.int64), _RESOURCE_STEPS - 1)
    column = np.minimum(across.astype(np.int64), _GPU_STEPS - 1)
    width = table.shape[1]
    corners = table.take(np.add.outer((0, 1, width, width + 1), row * width + column))
    upper, lower = corners[::2] + (corners[1::2] - corners[::2]) * (across - column)
    values: Floats = upper + (lower - upper) * (down - row)
    return values
