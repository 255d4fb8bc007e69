"""Manifests for gangs, queues and quota."""

from collections import Counter

from scheduler_core.controllers import plan_finish
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.admitting import admit
from tests.support.asking import NOW, state_of
from tests.support.builders import deployment, pod, pod_spec, resource

KUEUE = "kueue.x-k8s.io/v1beta2"
RACK, BLOCK = "example.com/rack", "example.com/block"


def gang(name, size, minimum=None, **spec):
    """In scheduler-plugins' dialect."""
    group = resource(
        "scheduling.x-k8s.io/v1alpha1", "PodGroup", name, "default", spec={"minMember": minimum or size}
    )
    labels = {"scheduling.x-k8s.io/pod-group": name}
    return [group, *(pod(f"{name}-{index}", labels=labels, **spec) for index in range(size))]


def volcano_queue(name, **spec):
    return resource("scheduling.volcano.sh/v1beta1", "Queue", name, spec=spec)


def volcano_job(name, replicas, cpu="1", memory="1Gi", **spec):
    task = {
        "name": "w",
        "replicas": replicas,
        "template": {"spec": pod_spec(cpu, memory, restartPolicy="Never")},
    }
    return resource("batch.volcano.sh/v1alpha1", "Job", name, "default", spec={"tasks": [task], **spec})


def volcano_deployment(name, replicas, queue, **spec):
    manifest = deployment(name, replicas, schedulerName="volcano", **spec)
    manifest["spec"]["template"]["metadata"]["annotations"] = {"scheduling.volcano.sh/queue-name": queue}
    return manifest


def flavor(name, **spec):
    return resource(KUEUE, "ResourceFlavor", name, spec=spec)


def quota_groups(cpu):
    """`cpu` is a nominal quota, a whole allotment, or either by flavor."""
    by_flavor = cpu if isinstance(cpu, dict) and "nominalQuota" not in cpu else {"plain": cpu}
    flavors = [
        {
            "name": name,
            "resources": [
                {"name": "cpu", **(each if isinstance(each, dict) else {"nominalQuota": each})},
                {"name": "memory", "nominalQuota": "1Ti"},
            ],
        }
        for name, each in by_flavor.items()
    ]
    return [{"coveredResources": ["cpu", "memory"], "flavors": flavors}]


def cluster_queue(name, cpu, version=KUEUE, **spec):
    """With a LocalQueue of the same name."""
    spec = {"namespaceSelector": {}, "resourceGroups": quota_groups(cpu), **spec}
    return [
        resource(version, "ClusterQueue", name, spec=spec),
        resource(version, "LocalQueue", name, "default", spec={"clusterQueue": name}),
    ]


def kueue_job(name, queue, pods=1, cpu="1", annotations=None, labels=None, **spec):
    template = {
        "metadata": {"annotations": annotations or {}},
        "spec": pod_spec(cpu, restartPolicy="Never", **spec),
    }
    spec = {"suspend": True, "parallelism": pods, "completions": pods, "template": template}
    return resource(
        "batch/v1", "Job", name, "default", {"kueue.x-k8s.io/queue-name": queue, **(labels or {})}, spec=spec
    )


class Story:
    """A cluster to which manifests are applied in turn. After each, pending pods are tried until rest."""

    def __init__(self, *objects, config=None):
        self.state = state_of(objects)
        self.scheduler = make_scheduler(config, release=release_of(self.state.catalog))
        self.messages = {}
        self.evicted = []
        self._arrivals = {each.key: index for index, each in enumerate(self.pods())}

    def submit(self, *manifests):
        pods = admit(self.state, read_manifests(list(manifests), "story"), NOW).pods
        for each in pods:
            self.state.put(each)
            self._arrivals.setdefault(each.key, len(self._arrivals))
        return self.settle()

    def finish(self, *pods):
        for each in pods:
            self.state.apply(plan_finish(self.state.catalog, each.key, now=NOW).changes)
        return self.settle()

    def settle(self):
        for _ in range(20):
            pending = [each for each in self.state.catalog.all(Pod) if each.pending]
            pending.sort(key=lambda each: self._arrivals.setdefault(each.key, len(self._arrivals)))
            placements = Simulation(QuestionContext(self.state, self.scheduler, NOW)).place_all(pending)
            assert sorted(each.pod for each in placements) == sorted(each.key for each in pending)
            self.messages = {each.pod: each.message for each in placements}
            self.evicted += [victim for each in placements for victim in each.victims]
            if all(each.outcome in ("unschedulable", "gated") for each in placements):
                return self
        raise AssertionError("It never comes to rest.")

    def pods(self, job=""):
        return [each for each in self.state.catalog.all(Pod) if each.name.startswith(job)]

    def running(self):
        """By job name, how many of its pods run."""
        return Counter(
            each.name.partition("-")[0] for each in self.pods() if each.spec.node_name and not each.finished
        )

    def nodes(self, job):
        return sorted(each.spec.node_name for each in self.pods(f"{job}-") if each.spec.node_name)

    def message(self, job):
        return next(message for key, message in self.messages.items() if key.startswith(f"default/{job}-"))
