"""Which pods an eviction would take past their disruption budgets."""

from collections.abc import Iterable, Iterator

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.policy import BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.selectors import EVERYTHING, Selector
from scheduler_core.state.index_entries import PodIdentity
from scheduler_core.state.pod_info import PodInfo

_UNSEEN = BudgetStatus()


def allowance(budget: PodDisruptionBudget) -> int:
    return (budget.status or _UNSEEN).disruptions_allowed


class BudgetLookup:
    """Finds the disruption budgets that cover a pod, by preemption's rules."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self._by_namespace: dict[str, list[tuple[Selector, PodDisruptionBudget]]] = {}
        self._covering: dict[PodIdentity, list[PodDisruptionBudget]] = {}
        for budget in budgets:
            # Preemption takes an empty selector to match nothing, though eviction takes it to match all.
            if (selector := Selector.of(budget.spec.selector)) != EVERYTHING:
                self._by_namespace.setdefault(budget.namespace, []).append((selector, budget))

    @staticmethod
    def of(catalog: Catalog) -> "BudgetLookup":
        return catalog.derived(
            "budgets", (PodDisruptionBudget,), lambda: BudgetLookup(catalog.all(PodDisruptionBudget))
        )

    def __bool__(self) -> bool:
        return bool(self._by_namespace)

    def covering(self, info: PodInfo) -> Iterator[PodDisruptionBudget]:
        identity = info.identity
        budgets = self._covering.get(identity)
        if budgets is None:
            nearby = self._by_namespace.get(identity.namespace, ()) if identity.labels else ()
            budgets = self._covering[identity] = [
                each for selector, each in nearby if selector.matches(identity.labels)
            ]
        return (each for each in budgets if info.pod.name not in (each.status or _UNSEEN).disrupted_pods)

    def violating(self, pods: Iterable[PodInfo]) -> list[bool]:
        """For each pod in turn, whether a budget has run out by the time that it is evicted."""
        left: dict[str, int] = {}
        result = []
        for info in pods:
            violates = False
            for budget in self.covering(info):
                left[budget.key] = left.get(budget.key, allowance(budget)) - 1
                violates |= left[budget.key] < 0
            result.append(violates)
        return result
