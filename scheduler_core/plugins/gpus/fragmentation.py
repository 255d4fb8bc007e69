from collections.abc import Hashable
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import SKIP, Args, Plugin, Reads, Skip
from scheduler_core.objects.gpus import MAX_DEVICES, GpuRequest
from scheduler_core.plugins.gpus.layout import DeviceLayout, layout_at, request_of
from scheduler_core.plugins.gpus.packing import RESOLUTION, normalize_with_one_winner
from scheduler_core.state.arrays import Ints
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class GPUFragmentationArgs(Args):
    """GPUFragmentation's arguments."""

    threshold: Annotated[float, Meta(ge=0, le=MAX_DEVICES)] = 0.5
    """The largest request, in GPUs, that counts as small."""


class GPUFragmentation(Plugin):
    """Sends small requests to where most GPU memory is taken, and large ones to where most is free."""

    name = "GPUFragmentation"
    args_type = GPUFragmentationArgs
    args: GPUFragmentationArgs
    reads = Reads.OWN_NODE

    def signature(self, pod: PodInfo) -> Hashable:
        return request_of(pod)

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        return None if request_of(cycle.info) else SKIP

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        request = request_of(cycle.info)
        if request is None:
            return 0
        layouts = (layout_at(nodes.state, row) for row in nodes.row_numbers.tolist())
        return np.array([self._rate(request, layout) for layout in layouts], np.int64)

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return normalize_with_one_winner(scores)

    def _rate(self, request: GpuRequest, layout: DeviceLayout) -> int:
        if not layout.free:
            return 0
        free = sum(room for room in layout.free if room > 0)
        free_share = free * RESOLUTION // (layout.capacity * len(layout.free))
        small = request.devices * layout.amount(request) / layout.capacity <= self.args.threshold
        return RESOLUTION - free_share if small else free_share
