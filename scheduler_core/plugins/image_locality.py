from functools import partial

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import MAX_SCORE, Plugin, Reads
from scheduler_core.objects.grouping import grouped
from scheduler_core.state.arrays import Ints
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

_MIN_BYTES = 23 * 2**20
_MAX_BYTES_PER_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    """Prefers nodes that already have the pod's images, above all widespread ones."""

    name = "ImageLocality"
    reads = Reads.NODES

    def signature(self, pod: PodInfo) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The images of the containers, and those of the volumes."""
        spec = pod.pod.spec
        images = tuple([each.image for each in spec.init_containers + spec.containers])
        if spec.volumes and self.framework_handle.release.has("ImageLocalityCountsVolumes"):
            return images, tuple([each.image.reference for each in spec.volumes if each.image])
        return images, ()

    def is_settled(self, cycle: Cycle) -> bool:
        # Replicas may differ in their volumes.
        return not (
            cycle.pod.spec.volumes and self.framework_handle.release.has("ImageLocalityCountsVolumes")
        )

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        table, (images, mounted) = nodes.table, self.signature(cycle.info)
        if not images or cycle.bare_nodes:
            return 0
        present = sum(_credit(table, image) for image in images + mounted)
        if isinstance(present, int):  # No node has any of them.
            return 0
        most = _MAX_BYTES_PER_CONTAINER * len(images)
        return nodes.take(MAX_SCORE * (present.clip(_MIN_BYTES, most) - _MIN_BYTES) // (most - _MIN_BYTES))


def _credit(table: NodeTable, image: str) -> Ints | int:
    name = image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
    rows = table.stable_memo.get("rows by image", partial(_rows_by_image, table)).get(name)
    if not rows:
        return 0
    credit = np.zeros(table.size, np.int64)
    credit[rows] = int(table.infos[rows[0]].images[name] * (len(rows) / table.size))
    return credit


def _rows_by_image(table: NodeTable) -> dict[str, list[int]]:
    return grouped((name, row) for row, info in enumerate(table.infos) for name in info.images)
