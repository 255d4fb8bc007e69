"""Gangs, queues and GPUs, each drawn to scale."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from api import freshness
from api.filters import GpuNodeFilterSet
from api.inspection import StoredCluster
from scheduler_core.inspection.batch import (
    GANG_STATES,
    FairQueue,
    GangStatus,
    QuotaLine,
    QuotaQueue,
    ResourceShare,
    WaitingJob,
)
from scheduler_core.inspection.gpus import GpuDevice, NodeGpus
from scheduler_core.objects.grouping import grouped
from web.dashboard.charts.bars import Bar, bar
from web.dashboard.views.base import ClusterPage, Context
from web.dashboard.views.devices import device_sections

_GANGS_SHOWN = 20
_QUEUES_SHOWN = 10
_GPU_NODES_SHOWN = 48
_JOBS_SHOWN = 5
_NO_QUEUE = "-"
"""In the address. No ClusterQueue can have this name."""


class JobLine(NamedTuple):
    """The jobs that wait in one ClusterQueue, as far as they are shown."""

    queue: str
    jobs: Sequence[WaitingJob]
    more: int
    is_paged: bool


class GpuModelRow:
    """The sums over the nodes with one model of GPU."""

    def __init__(self, name: str, nodes: list[NodeGpus], scale: int) -> None:
        self.name, self.nodes = name, len(nodes)
        self.devices = sum(len(node.devices) for node in nodes)
        self.idle = sum(not device.holders for node in nodes for device in node.devices)
        self.allocated = sum(node.allocated for node in nodes)
        self.unusable = sum(node.unusable for node in nodes)
        usable = self.devices - self.allocated - self.unusable
        self.bar = bar(scale, [("used", self.allocated), ("unusable", self.unusable), ("open", usable)])


class BatchPage(ClusterPage):
    template = "web/pages/batch.html"
    title = "Gangs, queues and GPUs"
    refresh_seconds = 5
    by_namespace = True

    def context(self) -> Context:
        found = StoredCluster(self.cluster)
        batch, gpus = found.batch, found.gpus
        gangs = [each for each in found.gangs if self.namespace in ("", each.namespace)]
        gangs.sort(key=lambda gang: (GANG_STATES.index(gang.state), -gang.priority))
        gang_page = self.paged(gangs, "gangs", _GANGS_SHOWN)
        fair_page = self.paged(batch.fair_queues, "queues", _QUEUES_SHOWN)
        quota_page = self.paged(batch.quota_queues, "quotas", _QUEUES_SHOWN)
        lines = {each.name: self._of_namespace(each.waiting) for each in batch.quota_queues}
        lines[_NO_QUEUE] = self._of_namespace(batch.unqueued)
        chosen = filter(GpuNodeFilterSet.test(found, model=self.asked("model") or None), gpus.nodes)
        node_page = self.paged(sorted(chosen, key=lambda node: -node.unusable), "nodes", _GPU_NODES_SHOWN)
        return {
            "gang_counts": Counter(gang.state for gang in gangs),
            "gang_page": gang_page,
            "gangs": [(gang, _progress(gang)) for gang in gang_page],
            "fair_page": fair_page,
            "fair_queues": [
                (queue, [(each, _share_bar(each, batch.fair_queues)) for each in queue.resources])
                for queue in fair_page
            ],
            "quota_page": quota_page,
            "quota_queues": [
                (
                    queue,
                    [(each, _quota_bar(each, batch.quota_queues)) for each in queue.lines],
                    self._line(queue.name, lines),
                )
                for queue in quota_page
            ],
            "unqueued": self._line(_NO_QUEUE, lines),
            "jobs_in_line": sum(map(len, lines.values())),
            "is_stale": freshness.is_stale(self.cluster),
            "gpus": gpus,
            "models": _models(gpus.nodes),
            "node_page": node_page,
            "gpu_nodes": [(node, [(each, _shares(each)) for each in node.devices]) for node in node_page],
            "has_jobs": bool(found.gangs or batch.fair_queues or batch.quota_queues or batch.unqueued),
            **device_sections(self, found),
        }

    def _of_namespace(self, jobs: list[WaitingJob]) -> list[WaitingJob]:
        return [each for each in jobs if self.namespace in ("", each.first_pod.partition("/")[0])]

    def _line(self, queue: str, lines: dict[str, list[WaitingJob]]) -> JobLine:
        """The one that the address names is listed whole, page by page."""
        jobs = lines[queue]
        if self.asked("line") == queue:
            return JobLine(queue, self.paged(jobs, "jobs"), 0, True)
        return JobLine(queue, jobs[:_JOBS_SHOWN], max(len(jobs) - _JOBS_SHOWN, 0), False)


def _progress(gang: GangStatus) -> Bar:
    scale = max(gang.minimum, gang.started + gang.pending)
    return bar(scale, [("used", gang.started), ("wanted", gang.pending)], gang.minimum)


def _use(used: int, own: int) -> list[tuple[str, float]]:
    return [("used", min(used, own)), ("borrowed", used - own)]


def _share_bar(share: ResourceShare, queues: list[FairQueue]) -> Bar:
    """Bars of one resource share a scale, so that queues can be compared."""
    alike = (each for queue in queues for each in queue.resources if each.resource == share.resource)
    scale = max(max(each.allocated, each.demand, each.deserved) for each in alike)
    parts = [*_use(share.allocated, share.deserved), ("wanted", share.demand - share.allocated)]
    return bar(scale, parts, share.deserved)


def _quota_bar(line: QuotaLine, queues: list[QuotaQueue]) -> Bar:
    lines = (each for queue in queues for each in queue.lines)
    alike = (each for each in lines if (each.flavor, each.resource) == (line.flavor, line.resource))
    scale = max(max(each.nominal, each.used + each.available) for each in alike)
    return bar(scale, [*_use(line.used, line.nominal), ("open", line.available)], line.nominal)


def _models(nodes: list[NodeGpus]) -> list[GpuModelRow]:
    by_model = grouped((node.model, node) for node in nodes)
    scale = max((sum(len(node.devices) for node in group) for group in by_model.values()), default=0)
    rows = (GpuModelRow(name, group, scale) for name, group in by_model.items())
    return sorted(rows, key=lambda row: (-row.devices, row.name))


def _shares(device: GpuDevice) -> Bar:
    kind = "over" if device.allocated > 1 else "used"
    titles = [
        f"{each.pod}: {each.share:.0%}{'' if each.recorded else ', device guessed'}"
        for each in device.holders
    ]
    return bar(max(device.allocated, 1), [(kind, each.share) for each in device.holders], titles=titles)
