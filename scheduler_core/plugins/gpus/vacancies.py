"""What is free on each node, as a row of numbers: cpu, memory, a device's MiB, then each device's room."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from scheduler_core.plugins.gpus.layout import Layout, device_count, layout_at
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Rows
from scheduler_core.state.nodes import NodeInfo, NodeTable

CPU, MEMORY, MEBIBYTES = range(3)
ROOMS = slice(3, None)
"""In ascending order, after zeros for the devices that the node has fewer than the largest."""


class Scale(NamedTuple):
    """The most that any node with GPUs has."""

    cpu: int
    memory: int
    devices: int


def scale_of(table: NodeTable) -> Scale:
    def measure() -> Scale:
        nodes = [info for info in table.infos if device_count(info)]
        cpu = max([1, *(each.allocatable.get("cpu", 0) for each in nodes)])
        memory = max([1, *(each.allocatable.get("memory", 0) for each in nodes)])
        return Scale(cpu, memory, max(map(device_count, nodes), default=1))

    return table.stable_memo.get("gpu scale", measure)


def vacancy(node: NodeInfo, requested: Mapping[str, int], layout: Layout, width: int) -> list[int]:
    """All zeros where no device has room, as nothing else about such a node matters."""
    rooms = sorted([room for room in layout.free if room > 0])
    cpu, memory = (
        max(node.allocatable.get(name, 0) - requested.get(name, 0), 0) for name in ("cpu", "memory")
    )
    head = [cpu, memory, layout.mebibytes] if rooms else [0, 0, 0]
    return head + [0] * (width - len(rooms)) + rooms


def vacancies(state: ClusterState) -> Ints:
    return state.columns.per_row("gpu vacancies", partial(_compute, state))


def distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The different vacancies, and which of them each node has."""
    whole_rows = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, which = np.unique(whole_rows, return_index=True, return_inverse=True)
    return rows[firsts], which


def _compute(state: ClusterState, rows: Rows) -> Ints:
    table = state.nodes
    width = scale_of(table).devices
    found = [
        vacancy(table.infos[row], state.node_pods(table.names[row]).totals, layout_at(state, row), width)
        for row in table.all_rows[rows].tolist()
    ]
    return np.array(found, np.int64).reshape(-1, ROOMS.start + width)
