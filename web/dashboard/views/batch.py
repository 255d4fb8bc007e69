"""Gangs, queues and GPUs, each drawn to scale."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from api.filters import GpuNodeFilterSet
from api.inspection import StoredCluster
from scheduler_core.inspection.batch import (
    GANG_STATES,
    FairQueue,
    GangStatus,
    QuotaLine,
    QuotaQueue,
    ResourceShare,
)
from scheduler_core.inspection.gpus import GpuDevice, NodeGpus
from web.dashboard.views.base import ClusterPage, Context

_GANGS_SHOWN = 20
_QUEUES_SHOWN = 10
_GPU_NODES_SHOWN = 48


class BarSlice(NamedTuple):
    """Positions are percentages of the bar's width."""

    kind: str
    x: float
    width: float
    title: str = ""


class Bar(NamedTuple):
    slices: list[BarSlice]
    mark: float | None = None


class GpuModelRow(NamedTuple):
    name: str
    nodes: int
    devices: int
    idle: int
    allocated: float
    unusable: float
    bar: Bar


def bar(
    scale: float, parts: Iterable[tuple[str, float]], mark: float | None = None, titles: Sequence[str] = ()
) -> Bar:
    unit, x, slices = 100 / (scale or 1), 0.0, []
    for index, (kind, amount) in enumerate(parts):
        if amount > 0:
            slices.append(
                BarSlice(kind, round(x, 2), round(amount * unit, 2), titles[index] if titles else "")
            )
            x += amount * unit
    return Bar(slices, None if mark is None else round(mark * unit, 2))


class BatchPage(ClusterPage):
    template = "web/pages/batch.html"
    title = "Gangs, queues and GPUs"
    refresh_seconds = 5

    def context(self) -> Context:
        found = StoredCluster(self.cluster)
        batch, gpus = found.batch, found.gpus
        gangs = sorted(found.gangs, key=lambda gang: (GANG_STATES.index(gang.state), -gang.priority))
        gang_page = self.paged(gangs, "gangs", _GANGS_SHOWN)
        fair_page = self.paged(batch.fair_queues, "queues", _QUEUES_SHOWN)
        quota_page = self.paged(batch.quota_queues, "quotas", _QUEUES_SHOWN)
        chosen = filter(GpuNodeFilterSet.test(found, model=self.asked("model") or None), gpus.nodes)
        node_page = self.paged(sorted(chosen, key=lambda node: -node.unusable), "nodes", _GPU_NODES_SHOWN)
        return {
            "gang_counts": Counter(gang.state for gang in gangs),
            "gang_page": gang_page,
            "gangs": [(gang, _progress(gang)) for gang in gang_page],
            "fair_page": fair_page,
            "fair_queues": _fair_rows(fair_page, batch.fair_queues),
            "quota_page": quota_page,
            "quota_queues": _quota_rows(quota_page, batch.quota_queues),
            "unqueued": batch.unqueued,
            "jobs_in_line": sum(len(queue.waiting) for queue in batch.quota_queues) + len(batch.unqueued),
            "gpus": gpus,
            "models": _models(gpus.nodes),
            "node_page": node_page,
            "gpu_nodes": [(node, [(each, _shares(each)) for each in node.devices]) for node in node_page],
        }


def _progress(gang: GangStatus) -> Bar:
    scale = max(gang.minimum, gang.started + gang.pending)
    return bar(scale, [("used", gang.started), ("wanted", gang.pending)], gang.minimum)


def _largest(sizes: Iterable[tuple[Hashable, int]]) -> dict[Hashable, int]:
    """Bars of one resource share a scale, so that queues can be compared."""
    scales: dict[Hashable, int] = {}
    for key, size in sizes:
        scales[key] = max(scales.get(key, 0), size)
    return scales


def _use(used: int, own: int) -> list[tuple[str, float]]:
    return [("used", min(used, own)), ("borrowed", used - own)]


def _fair_rows(
    shown: Iterable[FairQueue], queues: list[FairQueue]
) -> list[tuple[FairQueue, list[tuple[ResourceShare, Bar]]]]:
    shares = (each for queue in queues for each in queue.resources)
    scales = _largest((each.resource, max(each.allocated, each.demand, each.deserved)) for each in shares)

    def drawn(share: ResourceShare) -> Bar:
        parts = [*_use(share.allocated, share.deserved), ("wanted", share.demand - share.allocated)]
        return bar(scales[share.resource], parts, share.deserved)

    return [(queue, [(each, drawn(each)) for each in queue.resources]) for queue in shown]


def _quota_rows(
    shown: Iterable[QuotaQueue], queues: list[QuotaQueue]
) -> list[tuple[QuotaQueue, list[tuple[QuotaLine, Bar]]]]:
    lines = (each for queue in queues for each in queue.lines)
    scales = _largest(
        ((each.flavor, each.resource), max(each.nominal, each.used + each.available)) for each in lines
    )

    def drawn(line: QuotaLine) -> Bar:
        parts = [*_use(line.used, line.nominal), ("open", line.available)]
        return bar(scales[line.flavor, line.resource], parts, line.nominal)

    return [(queue, [(each, drawn(each)) for each in queue.lines]) for queue in shown]


def _models(nodes: list[NodeGpus]) -> list[GpuModelRow]:
    by_model = defaultdict(list)
    for node in nodes:
        by_model[node.model].append(node)
    sizes = {name: sum(len(node.devices) for node in group) for name, group in by_model.items()}
    models = []
    for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
        group = by_model[name]
        allocated, unusable = sum(node.allocated for node in group), sum(node.unusable for node in group)
        idle = sum(not device.holders for node in group for device in node.devices)
        parts = [("used", allocated), ("unusable", unusable), ("open", sizes[name] - allocated - unusable)]
        models.append(
            GpuModelRow(
                name, len(group), sizes[name], idle, allocated, unusable, bar(max(sizes.values()), parts)
            )
        )
    return models


def _shares(device: GpuDevice) -> Bar:
    kind = "over" if device.allocated > 1 else "used"
    titles = [
        f"{each.pod}: {each.share:.0%}{'' if each.recorded else ', device guessed'}"
        for each in device.holders
    ]
    return bar(max(device.allocated, 1), [(kind, each.share) for each in device.holders], titles=titles)
