from scheduler_core.framework.plugin import Plugin
from scheduler_core.objects.pod import Pod


class PrioritySort(Plugin):
    """Orders the queue by priority, highest first, and then by arrival."""

    name = "PrioritySort"

    def sort_key(self, pod: Pod, position: int) -> tuple[int, int]:
        return -pod.priority, position
