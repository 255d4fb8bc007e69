"""Devices drawn: a bar for a class or a model, and a card for a node."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from scheduler_core.inspection.device_entries import DEVICE_STATES, DeviceEntry
from scheduler_core.inspection.device_totals import ClassTotals, DeviceCounts, ModelTotals
from scheduler_core.objects.grouping import grouped
from scheduler_core.planning.question import some
from web.dashboard.charts.bars import Bar, bar

T = TypeVar("T", ClassTotals, ModelTotals)

_CELLS_SHOWN = 32
_HOLDERS_SHOWN = 8
_DEVICES_NAMED = 2
_CLOSED = ("blocked", "tainted", "unavailable")


class HolderLine(NamedTuple):
    """One claim, and the devices that it has on a node."""

    devices: str
    claim: str
    pods: list[str]


class DeviceCard:
    """The chosen devices of one node. Its figures are of all the node's devices."""

    def __init__(self, node: str, chosen: Sequence[DeviceEntry], every: Sequence[DeviceEntry]) -> None:
        self.node, self.counts = node, DeviceCounts.of(every)
        self.closed = [(state, count) for state in _CLOSED if (count := getattr(self.counts, state))]
        self.models = some(list(dict.fromkeys(each.model or each.driver for each in chosen)), 2)
        self.cells = [(each, _cell(each)) for each in chosen[:_CELLS_SHOWN]]
        by_claim = grouped((holder.claim, (each.name, holder)) for each in chosen for holder in each.holders)
        self.holders = [
            HolderLine(_named([name for name, _ in held]), claim, held[0][1].pods)
            for claim, held in list(by_claim.items())[:_HOLDERS_SHOWN]
        ]
        self.is_cut = len(chosen) > _CELLS_SHOWN or len(by_claim) > _HOLDERS_SHOWN


def with_bars(rows: Iterable[T]) -> list[tuple[T, Bar]]:
    """Each bar is the whole of its row, as kinds of device differ too much in number to share a scale."""
    return [
        (each, bar(each.counts.total, [(state, getattr(each.counts, state)) for state in DEVICE_STATES]))
        for each in rows
    ]


def _named(devices: list[str]) -> str:
    return ", ".join(devices) if len(devices) <= _DEVICES_NAMED else f"{len(devices)} devices"


def _cell(device: DeviceEntry) -> Bar:
    """A shared device is filled as far as its fullest capacity."""
    users = some([name for each in device.holders for name in each.pods or [each.claim]])
    title = f"{device.name}: " + ", ".join(filter(None, (device.state, users, device.reason)))
    part = max((each.share for each in device.capacity), default=1) if device.state == "shared" else 1
    return bar(1, [(device.state, min(part, 1)), ("free", 1 - part)], titles=[title, title])
