"""AppGroups prepared for scheduling: their workloads, dependencies, and the order of placing their pods."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from scheduler_core.network.elements import NetworkAssumptions
from scheduler_core.objects.app_groups import (
    APP_GROUP,
    APP_WORKLOAD,
    SORTING_ALGORITHMS,
    AppGroup,
    Cost,
    CostTopology,
)
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.links import bits_per_second
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.selectors import Requirement, Selector
from scheduler_core.state.index_entries import NamespaceSet, NetworkTerm, PodsMatching

_Dependencies = Mapping[str, Sequence[str]]


class AppGroupRole:
    """One workload of an AppGroup, with its pods and dependencies."""

    def __init__(self, group: AppGroup, namespaces: frozenset[str], workload: str) -> None:
        self.group = group.key
        self.workload = workload
        labels = ((APP_WORKLOAD, workload), (APP_GROUP, group.name))
        self.selector = Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels))
        self.pods = PodsMatching(((NamespaceSet(namespaces), self.selector),))
        self.turn: int | None = None
        self.dependencies: list[RoleDependency] = []
        self.dependants: list[AppGroupRole] = []
        self.terms: tuple[NetworkTerm, ...] = ()
        """Its dependencies' minBandwidth."""
        self.terms_of_others: list[tuple[NetworkTerm, AppGroupRole]] = []


class RoleDependency(NamedTuple):
    """A workload that another depends on, and the highest network cost allowed to it."""

    on: AppGroupRole
    max_cost: int


class AppGroups:
    """An index of all AppGroups' workloads, by the namespace and labels of their pods."""

    def __init__(self, groups: Iterable[AppGroup]) -> None:
        self._roles: dict[tuple[str, str | None, str | None], AppGroupRole] = {}
        for group in groups:
            self._add(group)

    @staticmethod
    def of(catalog: Catalog) -> "AppGroups":
        if not catalog.count(AppGroup):
            return _NO_GROUPS
        return catalog.derived("app groups", (AppGroup,), lambda: AppGroups(catalog.all(AppGroup)))

    def __bool__(self) -> bool:
        return bool(self._roles)

    def roles(self) -> set[AppGroupRole]:
        return set(self._roles.values())

    def role(self, namespace: str, labels: Mapping[str, str]) -> AppGroupRole | None:
        if not self._roles:
            return None
        return self._roles.get((namespace, labels.get(APP_GROUP), labels.get(APP_WORKLOAD)))

    def rearranged(self, waiting: Iterable[tuple[Pod, int]]) -> Iterator[tuple[str, int]]:
        """New queue positions that put each group's pods in dependency order. Other pods keep theirs."""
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
        roles = {each.label: AppGroupRole(group, namespaces, each.label) for each in named}
        for member in members:
            role = roles[member.workload.label]
            for dependency in member.dependencies:
                other = roles[dependency.workload.label]
                role.dependencies.append(RoleDependency(other, dependency.max_network_cost))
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


def cost_entries(catalog: Catalog, assumptions: NetworkAssumptions) -> Mapping[tuple[str, str, str], Cost]:
    """The named NetworkTopology's named weights. Where nothing has the name, the first stands in."""
    names = assumptions.network_topology_name, assumptions.weights_name

    def find() -> Mapping[tuple[str, str, str], Cost]:
        topologies = sorted(catalog.all(CostTopology), key=lambda each: each.name != names[0])
        weights = sorted(
            topologies[0].spec.weights if topologies else (), key=lambda each: each.name != names[1]
        )
        return weights[0].entries() if weights else {}

    return catalog.derived(("network costs", names), (CostTopology,), find)


def dependency_order(group: AppGroup) -> list[str]:
    """Workload labels, each before those it depends on: from the status, or else by the group's algorithm."""
    if turns := group.status.topology_order:
        return list(dict.fromkeys(each.workload.label for each in sorted(turns, key=lambda each: each.index)))
    needs: dict[str, list[str]] = {member.workload.label: [] for member in group.spec.workloads}
    for member in group.spec.workloads:
        for each in member.dependencies:
            needs[member.workload.label].append(each.workload.label)
            needs.setdefault(each.workload.label, [])
    asked = group.spec.topology_sorting_algorithm
    algorithm = asked if asked in SORTING_ALGORITHMS else SORTING_ALGORITHMS[0]
    order = _kahn(needs) if "Kahn" in algorithm else _tarjan(needs)
    if algorithm.startswith("Alternate"):
        return [order[-1 - step // 2 if step % 2 else step // 2] for step in range(len(order))]
    return order[::-1] if algorithm.startswith("Reverse") else order


def _kahn(needs: _Dependencies) -> list[str]:
    """Kahn's sort. Of the ready workloads the last listed goes first; a cycle starts at the first listed."""
    dependants = Counter(each for others in needs.values() for each in others)
    ready = [each for each in needs if not dependants[each]]
    order: dict[str, None] = {}
    listed = iter(needs)
    while len(order) < len(needs):
        workload = ready.pop() if ready else next(listed)
        if workload not in order:
            order[workload] = None
            dependants.subtract(needs[workload])
            ready.extend(each for each in needs[workload] if not dependants[each])
    return list(order)


def _tarjan(needs: _Dependencies) -> list[str]:
    """Tarjan's sort: depth first from those that nothing depends on, in reverse order of finishing."""
    finished: list[str] = []
    seen = set()
    needed = {each for others in needs.values() for each in others}
    stack = [(each, False) for each in sorted(needs, key=lambda each: each not in needed)]
    while stack:
        workload, done = stack.pop()
        if done:
            finished.append(workload)
        elif workload not in seen:
            seen.add(workload)
            stack += [(workload, True), *((each, False) for each in needs[workload])]
    return finished[::-1]
