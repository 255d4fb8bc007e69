"""Kueue's quota objects. v1beta1 and v1beta2 read into the same types."""

from typing import ClassVar, Literal

from scheduler_core.objects.meta import ClusterScopedObject, KubeObject, Labels, Model
from scheduler_core.objects.node import Taint
from scheduler_core.objects.pod import Toleration
from scheduler_core.objects.quantity import Quantity
from scheduler_core.objects.selectors import LabelSelector

_VERSION = "kueue.x-k8s.io/v1beta2"

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]


class FlavorSpec(Model):
    """The `spec` of a ResourceFlavor."""

    node_labels: Labels = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(ClusterScopedObject):
    """A class of nodes that quota is given for."""

    api_version: ClassVar[str] = _VERSION

    spec: FlavorSpec = FlavorSpec()


class FlavorResourceQuota(Model):
    """The quota for one resource in one flavor."""

    name: str
    nominal_quota: Quantity = Quantity("0")
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Model):
    """The quotas of one flavor."""

    name: str
    resources: tuple[FlavorResourceQuota, ...] = ()


class ResourceGroup(Model):
    """Resources that must come from the same flavor, and the flavors to try in order."""

    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class BorrowWithinCohort(Model):
    """Whether a job that borrows quota may also preempt."""

    policy: Literal["Never", "LowerPriority"] = "Never"
    max_priority_threshold: int | None = None


class QueuePreemption(Model):
    """Which jobs a ClusterQueue's pending jobs may preempt."""

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = "Never"
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = "Never"
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()


class FlavorFungibility(Model):
    """Whether to try the next flavor before borrowing or preempting."""

    when_can_borrow: Literal["MayStopSearch", "Borrow", "TryNextFlavor"] = "MayStopSearch"
    when_can_preempt: Literal["MayStopSearch", "Preempt", "TryNextFlavor"] = "TryNextFlavor"


class ClusterQueueSpec(Model):
    """The `spec` of a ClusterQueue."""

    resource_groups: tuple[ResourceGroup, ...] = ()
    cohort: str = ""
    cohort_name: str = ""
    namespace_selector: LabelSelector | None = None
    queueing_strategy: Literal["BestEffortFIFO", "StrictFIFO"] = "BestEffortFIFO"
    preemption: QueuePreemption = QueuePreemption()
    flavor_fungibility: FlavorFungibility = FlavorFungibility()
    stop_policy: StopPolicy = "None"


class ClusterQueue(ClusterScopedObject):
    """A pool of quota that jobs are admitted to."""

    api_version: ClassVar[str] = _VERSION

    spec: ClusterQueueSpec = ClusterQueueSpec()

    @property
    def parent(self) -> str:
        return self.spec.cohort_name or self.spec.cohort


class CohortSpec(Model):
    """The `spec` of a Cohort."""

    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()


class Cohort(ClusterScopedObject):
    """A group of ClusterQueues that can borrow each other's unused quota."""

    api_version: ClassVar[str] = _VERSION

    spec: CohortSpec = CohortSpec()

    @property
    def parent(self) -> str:
        return self.spec.parent_name


class LocalQueueSpec(Model):
    """The `spec` of a LocalQueue."""

    cluster_queue: str = ""
    stop_policy: StopPolicy = "None"


class LocalQueue(KubeObject):
    """A namespace's queue, which sends its jobs to a ClusterQueue."""

    api_version: ClassVar[str] = _VERSION

    spec: LocalQueueSpec = LocalQueueSpec()


class WorkloadPriorityClass(ClusterScopedObject):
    """A priority for queueing a job, separate from its pods' priority."""

    api_version: ClassVar[str] = _VERSION

    value: int = 0
