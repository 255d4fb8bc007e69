"""AppGroups compiled: who belongs, who depends on whom, and in what order their pods are placed."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scheduler_core.network.assumptions import Assumptions
from scheduler_core.network.ordering import dependency_order
from scheduler_core.objects.app_groups import APP_GROUP, APP_WORKLOAD, AppGroup, Cost, CostTopology
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.links import bits_per_second
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement, Selector
from scheduler_core.state.index_entries import NamespaceSet, PodsMatching
from scheduler_core.state.network_terms import NetworkTerm


class Role:
    """One workload of a group."""

    def __init__(self, group: AppGroup, namespaces: frozenset[str], workload: str) -> None:
        self.group = group.key
        self.workload = workload
        labels = ((APP_WORKLOAD, workload), (APP_GROUP, group.name))
        self.selector = Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels))
        self.pods = PodsMatching(((NamespaceSet(namespaces), self.selector),))
        self.turn: int | None = None
        self.dependencies: list[Dependence] = []
        self.dependants: list[Role] = []
        self.terms: tuple[NetworkTerm, ...] = ()
        """Its dependencies' minBandwidth."""
        self.terms_of_others: list[tuple[NetworkTerm, Role]] = []


class Dependence(NamedTuple):
    on: Role
    max_cost: int


class AppGroups:
    def __init__(self, groups: Iterable[AppGroup]) -> None:
        self._roles: dict[tuple[str, str | None, str | None], Role] = {}
        for group in groups:
            self._add(group)

    @staticmethod
    def of(catalog: Catalog) -> "AppGroups":
        if not catalog.count(AppGroup):
            return _NO_GROUPS
        return catalog.derived("app groups", (AppGroup,), lambda: AppGroups(catalog.all(AppGroup)))

    def __bool__(self) -> bool:
        return bool(self._roles)

    def roles(self) -> set[Role]:
        return set(self._roles.values())

    def role(self, namespace: str, labels: Mapping[str, str]) -> Role | None:
        if not self._roles:
            return None
        return self._roles.get((namespace, labels.get(APP_GROUP), labels.get(APP_WORKLOAD)))

    def rearranged(self, waiting: Iterable[tuple[Pod, int]]) -> Iterator[tuple[str, int]]:
        """A group's pods of one priority trade their places in the queue, so no other pod's place changes."""
        lines: dict[tuple[str, int], list[tuple[int, int, str]]] = {}
        for pod, position in waiting if self._roles else ():
            role = self.role(pod.metadata.namespace, pod.metadata.labels)
            if role and role.turn is not None:
                lines.setdefault((role.group, pod.priority), []).append((role.turn, position, pod.key))
        for line in lines.values():
            for (_, old, key), new in zip(sorted(line), sorted(each[1] for each in line), strict=True):
                if new != old:
                    yield key, new

    def _add(self, group: AppGroup) -> None:
        members = group.spec.workloads
        named = [member.workload for member in members]
        named += [each.workload for member in members for each in member.dependencies]
        namespaces = frozenset(each.namespace or group.namespace for each in named) | {group.namespace}
        # Groups of one name whose namespaces overlap would share pods, so the first keeps them.
        namespaces -= {
            name for name in namespaces for each in named if (name, group.name, each.label) in self._roles
        }
        roles = {each.label: Role(group, namespaces, each.label) for each in named}
        for member in members:
            role = roles[member.workload.label]
            for dependency in member.dependencies:
                other = roles[dependency.workload.label]
                role.dependencies.append(Dependence(other, dependency.max_network_cost))
                other.dependants.append(role)
                if bandwidth := bits_per_second(dependency.min_bandwidth or "0"):
                    term = NetworkTerm(other.selector, namespaces, min_bandwidth_bps=bandwidth, any_peer=True)
                    role.terms += (term,)
                    other.terms_of_others.append((term, role))
        for turn, workload in enumerate(dependency_order(group)):
            if workload in roles:
                roles[workload].turn = turn
        self._roles |= {
            (name, group.name, label): role for name in namespaces for label, role in roles.items()
        }


_NO_GROUPS = AppGroups(())


def cost_entries(catalog: Catalog, assumptions: Assumptions) -> Mapping[tuple[str, str, str], Cost]:
    """The named NetworkTopology's named weights. Where nothing has the name, the first stands in."""
    names = assumptions.network_topology_name, assumptions.weights_name

    def find() -> Mapping[tuple[str, str, str], Cost]:
        topologies = sorted(catalog.all(CostTopology), key=lambda each: each.name != names[0])
        weights = sorted(
            topologies[0].spec.weights if topologies else (), key=lambda each: each.name != names[1]
        )
        return weights[0].entries() if weights else {}

    return catalog.derived(("network costs", names), (CostTopology,), find)
