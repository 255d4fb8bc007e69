"""A cluster, and waves of pods that ask for more than its contested nodes, links, GPUs and quota have."""

from collections import Counter
from collections.abc import Iterator
from random import Random
from typing import Any

from tests.support.builders import deployment, node, pod, priority_class
from tests.support.jobs import RACK, cluster_queue, flavor, gang, kueue_job, volcano_job
from tests.support.networks import app, link, term

Json = dict[str, Any]

WAVES = 20
GPU = "nvidia.com/gpu"
NODE_GIGABITS, RACK_GIGABITS, CLIENT_GIGABITS = 10, 40, 2
QUEUES = ("red", "green", "blue")
GROUP = "scheduling.x-k8s.io/pod-group"

_RACK_SIZE = 20
_PRIORITIES = ("low", "middle", "high", "top")


class Workload:
    """A pod's name begins with its family's: a gang, a controller, a database with its clients, or itself."""

    def __init__(self, seed: int, pods: int) -> None:
        self._dice = Random(seed)
        self._scale = pods / 20_000
        self.nominal_cores, self.borrowed_cores = self._scaled(100), self._scaled(50)
        self.minimums: dict[str, int] = {}
        """By gang."""
        self.replicas: Counter[str] = Counter()
        """By controller."""
        self.nodes = {each["metadata"]["name"]: each for each in self._nodes()}
        self.waves = [self._wave(number, pods // WAVES) for number in range(WAVES)]
        self.bare = {each["metadata"]["name"]: each for wave in self.waves for each in _pods(wave)}

    def rack_of(self, name: str) -> str:
        return str(self.nodes[name]["metadata"]["labels"][RACK])

    def cluster(self) -> Iterator[Json]:
        yield from (priority_class(name, 10 * rank) for rank, name in enumerate(_PRIORITIES))
        yield from self.nodes.values()
        yield from (link(name, self.rack_of(name), bandwidth=f"{NODE_GIGABITS}G") for name in self.nodes)
        racks = sorted({self.rack_of(name) for name in self.nodes})
        yield from (link(rack, "spine", bandwidth=f"{RACK_GIGABITS}G") for rack in racks)
        yield flavor("plain")
        quota = {"nominalQuota": self.nominal_cores, "borrowingLimit": self.borrowed_cores}
        preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
        for name in QUEUES:
            yield from cluster_queue(name, quota, cohortName="all", preemption=preemption)

    def _scaled(self, count: int) -> int:
        return max(round(count * self._scale), 1)

    def _nodes(self) -> Iterator[Json]:
        pools: tuple[tuple[str, int, str, Json], ...] = (
            ("open", 400, "32", {}),
            ("contested", 30, "8", {}),
            ("gpu", 40, "32", {GPU: "8"}),
            ("storage", 40, "32", {}),
        )
        for pool, count, cores, extra in pools:
            for index in range(self._scaled(count)):
                labels = {"pool": pool, RACK: f"rack-{pool}{index // _RACK_SIZE}"}
                yield node(f"n-{pool}{index}", cpu=cores, memory="131072Mi", labels=labels, extra=extra)

    def _wave(self, number: int, size: int) -> list[Json]:
        families = (
            (self._gang, 8),
            (self._gang_in_a_rack, 2),
            (self._volcano_job, 2),
            (self._contested_gang, 2),
            (self._contested_pod, 12),
            (self._gpu_pod, 30),
            (self._database, 3),
            (self._queued_job, 6),
            (self._deployment, 5),
        )
        before = self.replicas.total()
        groups = [
            make(f"{make.__name__.replace('_', '')}{number}x{index}")
            for make, count in families
            for index in range(self._scaled(count))
        ]
        so_far = self.replicas.total() - before + sum(len(_pods(group)) for group in groups)
        groups += [[pod(f"plain{number}x{index}", **self._spec())] for index in range(size - so_far)]
        self._dice.shuffle(groups)
        return [manifest for group in groups for manifest in group]

    def _spec(self, pool: str = "open", priority: str = "low", millicores: int = 0) -> Json:
        return {
            "cpu": f"{millicores or self._dice.choice((100, 250, 500, 1000))}m",
            "memory": "512Mi",
            "nodeSelector": {"pool": pool},
            "priorityClassName": priority,
        }

    def _gang(self, name: str, **options: Any) -> list[Json]:
        size = self._dice.randint(4, 8)
        self.minimums[name] = minimum = size - self._dice.choice((0, 0, 2))
        return list(gang(name, size, minimum, **self._spec(priority="top"), **options))

    def _gang_in_a_rack(self, name: str) -> list[Json]:
        return self._gang(name, annotations={"stowage.dev/required-topology": RACK})

    def _volcano_job(self, name: str) -> list[Json]:
        self.minimums[name] = self.replicas[name] = 6
        manifest = volcano_job(name, 6, cpu="500m", memory="512Mi")
        manifest["spec"]["tasks"][0]["template"]["spec"]["nodeSelector"] = {"pool": "open"}
        return [manifest]

    def _contested_gang(self, name: str) -> list[Json]:
        self.replicas[name], self.minimums[name] = 4, self._dice.choice((3, 4))
        manifest = deployment(name, 4, **self._spec("contested", self._dice.choice(_PRIORITIES), 2000))
        manifest["spec"]["template"]["metadata"]["labels"] = {"app": name, GROUP: name}
        return [gang(name, 0, self.minimums[name])[0], manifest]

    def _contested_pod(self, name: str) -> list[Json]:
        return [pod(name, **self._spec("contested", self._dice.choice(_PRIORITIES), 2000))]

    def _gpu_pod(self, name: str) -> list[Json]:
        spec = self._spec("gpu", self._dice.choice(_PRIORITIES[:2]))
        if share := self._dice.choice(("0.25", "0.4", "0.5", "0.7", "")):
            return [pod(name, annotations={"gpu-fraction": share}, **spec)]
        return [pod(name, extra={GPU: "1"}, **spec)]

    def _database(self, name: str) -> list[Json]:
        """Its clients are in another pool, so each needs a path through the spine."""
        wish = term(name, minBandwidth=f"{CLIENT_GIGABITS}G")
        count = self._dice.randint(1, 6)
        clients = [app(f"client{name}-{index}", wish, **self._spec()) for index in range(count)]
        return [app(name, **self._spec("storage")), *clients]

    def _queued_job(self, name: str) -> list[Json]:
        self.replicas[name] = size = self._dice.randint(2, 5)
        annotations = {"stowage.dev/run-for": "1s"} if self._dice.random() < 0.2 else {}
        if self._dice.random() < 0.5:
            self.minimums[name] = size
            annotations["stowage.dev/preferred-topology"] = RACK
        spec = self._spec(priority=self._dice.choice(_PRIORITIES[:2]), millicores=1000)
        queue = self._dice.choices(QUEUES, weights=(3, 2, 1))[0]
        job = kueue_job(name, queue, size, annotations=annotations, **spec)
        # A pod that goes with its node counts as a failure, and by default the seventh ends the Job.
        job["spec"]["backoffLimit"] = 1000
        return [job]

    def _deployment(self, name: str) -> list[Json]:
        self.replicas[name] = 20
        return [deployment(name, 20, **self._spec())]


def _pods(manifests: list[Json]) -> list[Json]:
    return [each for each in manifests if each["kind"] == "Pod"]
