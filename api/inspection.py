"""One cluster at one revision, with the views of it that the front doors show."""

from functools import cached_property

from msgspec import structs

from scheduler_core.inspection.batch import Gang, Overview, overview
from scheduler_core.inspection.gpus import GpuUsage, gpu_usage
from scheduler_core.network import Network
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.store.models import Cluster
from scheduler_core.store.past import snapshot_at
from tasks import schedulers


class ExplainedGang(Gang):
    message: str
    """Why it waits: its obstacle, or else what the scheduler last said of its first pending pod."""


class Inspection:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.snapshot = snapshot_at(cluster)
        self.state, self.revision = self.snapshot.state, self.snapshot.revision

    @cached_property
    def network(self) -> Network:
        with schedulers.build(self.snapshot.config, self.cluster.seed) as scheduler:
            return network_of(self.state, scheduler)

    @cached_property
    def batch(self) -> Overview:
        with schedulers.build(self.snapshot.config, self.cluster.seed) as scheduler:
            return overview(self.state.fork(), scheduler, self.snapshot.now)

    @cached_property
    def gangs(self) -> list[ExplainedGang]:
        """In order of name and dialect."""
        gangs = sorted(self.batch.gangs, key=lambda gang: (gang.name, gang.dialect))
        heads = [self._first_pending(gang) if gang.state == "waiting" else "" for gang in gangs]
        entries = self.cluster.queue_entries.exclude(message="").values_list("pod", "message")
        messages = dict(entries) if any(heads) else {}
        return [
            ExplainedGang(**structs.asdict(gang), message=gang.obstacle or messages.get(head, ""))
            for gang, head in zip(gangs, heads, strict=True)
        ]

    def _first_pending(self, gang: Gang) -> str:
        return next((key for key in gang.pods if (pod := self.state.get(Pod, key)) and pod.pending), "")

    @cached_property
    def gpus(self) -> GpuUsage:
        return gpu_usage(self.state)
