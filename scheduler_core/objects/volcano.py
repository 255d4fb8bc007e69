"""Volcano's PodGroup, Queue and Job."""

from typing import ClassVar, Literal

from scheduler_core.objects.meta import ClusterScopedObject, KubeObject, Model
from scheduler_core.objects.pod import PodTemplate
from scheduler_core.objects.quantity import ResourceList
from scheduler_core.objects.storage import PhaseStatus

DEFAULT_QUEUE = "default"


class VolcanoNetworkTopology(Model):
    """The `networkTopology` of a job or group: the highest HyperNode tier that its pods may span."""

    mode: Literal["hard", "soft"] = "hard"
    highest_tier_allowed: int | None = None
    highest_tier_name: str = ""


class VolcanoGroupSpec(Model):
    """The `spec` of a Volcano PodGroup."""

    min_member: int = 0
    min_task_member: dict[str, int] = {}
    min_resources: ResourceList = {}
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    network_topology: VolcanoNetworkTopology | None = None


class VolcanoGroup(KubeObject):
    """Volcano's PodGroup: pods that start together or not at all."""

    api_version: ClassVar[str] = "scheduling.volcano.sh/v1beta1"
    kind: ClassVar[str] = "PodGroup"

    spec: VolcanoGroupSpec = VolcanoGroupSpec()


class Guarantee(Model):
    """The resources that a Queue keeps even when it does not use them."""

    resource: ResourceList = {}


class VolcanoQueueSpec(Model):
    """The `spec` of a Volcano Queue."""

    weight: int = 1
    capability: ResourceList = {}
    guarantee: Guarantee = Guarantee()
    deserved: ResourceList = {}
    reclaimable: bool = True
    parent: str = ""
    priority: int = 0
    dequeue_strategy: Literal["traverse", "fifo"] = "traverse"


class VolcanoQueueStatus(Model):
    """The `status` of a Volcano Queue."""

    state: str = "Open"


class VolcanoQueue(ClusterScopedObject):
    """Volcano's Queue: a share of the cluster that jobs are submitted to."""

    api_version: ClassVar[str] = "scheduling.volcano.sh/v1beta1"
    kind: ClassVar[str] = "Queue"

    spec: VolcanoQueueSpec = VolcanoQueueSpec()
    status: VolcanoQueueStatus = VolcanoQueueStatus()


class VolcanoTask(Model):
    """One set of identical pods in a Volcano Job."""

    name: str = ""
    replicas: int = 0
    min_available: int | None = None
    template: PodTemplate = PodTemplate()


class VolcanoJobSpec(Model):
    """The `spec` of a Volcano Job."""

    tasks: tuple[VolcanoTask, ...] = ()
    min_available: int | None = None
    queue: str = DEFAULT_QUEUE
    scheduler_name: str = "volcano"
    priority_class_name: str = ""
    network_topology: VolcanoNetworkTopology | None = None


class VolcanoJobStatus(Model):
    """The `status` of a Volcano Job."""

    state: PhaseStatus = PhaseStatus()


class VolcanoJob(KubeObject):
    """Volcano's Job: several tasks that are scheduled as one gang."""

    api_version: ClassVar[str] = "batch.volcano.sh/v1alpha1"
    kind: ClassVar[str] = "Job"

    spec: VolcanoJobSpec = VolcanoJobSpec()
    status: VolcanoJobStatus = VolcanoJobStatus()
