"""scheduler-plugins' network-aware objects: AppGroup, and NetworkTopology with its costs."""

from typing import ClassVar

from scheduler_core.objects.meta import KubeObject, Model

APP_GROUP = "appgroup.diktyo.x-k8s.io"
APP_WORKLOAD = "appgroup.diktyo.x-k8s.io.workload"

SORTING_ALGORITHMS = (
    "KahnSort",
    "TarjanSort",
    "ReverseKahn",
    "ReverseTarjan",
    "AlternateKahn",
    "AlternateTarjan",
)


class WorkloadInfo(Model):
    """A reference to one workload of an AppGroup."""

    kind: str = ""
    name: str = ""
    selector: str = ""
    """The value of its pods' workload label."""
    api_version: str = ""
    namespace: str = ""

    @property
    def label(self) -> str:
        return self.selector or self.name


class Dependency(Model):
    """A workload that another one talks to, and what that traffic needs."""

    workload: WorkloadInfo
    min_bandwidth: str = ""
    max_network_cost: int = 0


class AppGroupWorkload(Model):
    """One workload of an AppGroup, with its dependencies."""

    workload: WorkloadInfo
    dependencies: tuple[Dependency, ...] = ()


class AppGroupSpec(Model):
    """The `spec` of an AppGroup."""

    num_members: int = 0
    topology_sorting_algorithm: str = "KahnSort"
    workloads: tuple[AppGroupWorkload, ...] = ()


class TopologyOrderEntry(Model):
    """A workload's position in the order in which its AppGroup is scheduled."""

    workload: WorkloadInfo = WorkloadInfo()
    index: int = 0


class AppGroupStatus(Model):
    """The `status` of an AppGroup."""

    topology_order: tuple[TopologyOrderEntry, ...] = ()


class AppGroup(KubeObject):
    """A set of workloads that talk to each other."""

    api_version: ClassVar[str] = "appgroup.diktyo.x-k8s.io/v1alpha1"

    spec: AppGroupSpec = AppGroupSpec()
    status: AppGroupStatus = AppGroupStatus()


# The project's example and its CRD use different names for the lists below. Both are read.


class Cost(Model):
    """The network cost from an origin to one destination."""

    destination: str
    network_cost: int = 0
    bandwidth_capacity: str = ""
    bandwidth_allocated: str = ""


class Origin(Model):
    """The costs from one zone or region."""

    origin: str
    cost_list: tuple[Cost, ...] = ()
    costs: tuple[Cost, ...] = ()


class CostsByKey(Model):
    """The costs between the values of one topology key."""

    topology_key: str
    origin_list: tuple[Origin, ...] = ()
    origin_costs: tuple[Origin, ...] = ()


class Weights(Model):
    """One named table of network costs."""

    name: str = ""
    topology_list: tuple[CostsByKey, ...] = ()
    cost_list: tuple[CostsByKey, ...] = ()

    def entries(self) -> dict[tuple[str, str, str], Cost]:
        """The costs, by topology key, origin and destination."""
        return {
            (level.topology_key, origin.origin, cost.destination): cost
            for level in self.topology_list + self.cost_list
            for origin in level.origin_list + level.origin_costs
            for cost in origin.cost_list + origin.costs
        }


class CostTopologySpec(Model):
    """The `spec` of a NetworkTopology."""

    weights: tuple[Weights, ...] = ()


class CostTopology(KubeObject):
    """A NetworkTopology object: the network costs between zones and between regions."""

    api_version: ClassVar[str] = "networktopology.diktyo.x-k8s.io/v1alpha1"
    kind: ClassVar[str] = "NetworkTopology"

    spec: CostTopologySpec = CostTopologySpec()
