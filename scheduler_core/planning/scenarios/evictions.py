"""The eviction API, and a drain that uses it."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from scheduler_core.controllers import plan_delete
from scheduler_core.controllers.budgets import covering, is_healthy
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import BudgetStatus, PodDisruptionBudget
from scheduler_core.planning.answer import BlockedEviction
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.state import ClusterState


class Drain(Controller):
    """Stands in for `kubectl drain`, which keeps asking to evict the pods that budgets hold back."""

    def __init__(self, played: ScenarioResult) -> None:
        self._played = played

    def reconcile(self, state: ClusterState, now: datetime) -> list[Change]:
        blocked, self._played.blocked = self._played.blocked, []
        pods = (state.get(Pod, each.pod) for each in blocked)
        return self.evict(state, [pod for pod in pods if pod and pod.spec.node_name], now)

    def evict(self, state: ClusterState, pods: Iterable[Pod], now: datetime) -> list[Change]:
        """The changes that evict as many pods as their budgets allow. The rest are recorded as blocked."""
        allowed, blocked = evictable(state.catalog, pods)
        plan = plan_delete(state.catalog, [pod.ref for pod in allowed], now=now)
        self._played.blocked += blocked
        self._played.record(plan.changes, "it was evicted")
        self._played.warnings += plan.warnings
        return plan.changes


def evictable(catalog: Catalog, pods: Iterable[Pod]) -> tuple[list[Pod], list[BlockedEviction]]:
    """The pods that may be evicted together now, and those that a budget holds back."""
    allowed, blocked = [], []
    spent: Counter[str] = Counter()
    for pod in pods:
        exempt = pod.terminating or pod.finished or pod.status.phase == "Pending"
        budgets = [] if exempt else covering(catalog, pod)
        if reason := _objection(pod, budgets, spent):
            blocked.append(BlockedEviction(pod.key, budgets[0].key, pod.spec.node_name, reason))
        else:
            allowed.append(pod)
    return allowed, blocked


def _objection(pod: Pod, budgets: list[PodDisruptionBudget], spent: Counter[str]) -> str | None:
    if not budgets:
        return None
    if len(budgets) > 1:
        return f"{budgets[1].key} covers it too, and the API server evicts no pod that has two budgets"
    key, status = budgets[0].key, budgets[0].status or BudgetStatus()
    healthy = status.current_healthy - spent[key]
    lenient = budgets[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    if not is_healthy(pod) and (lenient or healthy >= status.desired_healthy > 0):
        return None
    if spent[key] >= status.disruptions_allowed:
        return f"it allows no more disruptions: {healthy} healthy, {status.desired_healthy} required"
    spent[key] += 1
    return None
