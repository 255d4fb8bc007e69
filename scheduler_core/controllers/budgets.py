"""The disruption controller and the eviction API: how many of a budget's pods may be evicted."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from scheduler_core.controllers import operators
from scheduler_core.controllers.kubelet import is_ready
from scheduler_core.controllers.transaction import CatalogTransaction, PodChange
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.meta import OwnerReference, kind_id_of
from scheduler_core.objects.node import Node
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod, is_active, is_healthy
from scheduler_core.objects.policy import BudgetCondition, BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.quantity import scaled
from scheduler_core.objects.selectors import Selector, SelectorIndex
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Deployment, Replicated

_SYNC_FAILED = "SyncFailed"
_WITHOUT_SCALE = {"Job": "jobs.batch", "DaemonSet": "daemonsets.apps", "Node": "nodes"}


class _SyncError(Exception):
    """The disruption controller cannot tell how many pods a budget expects. The message is its own."""


class _BudgetIndex(SelectorIndex[str]):
    """An index that finds the budgets covering a pod without trying them all."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        super().__init__((each.namespace, Selector.of(each.spec.selector), each.key) for each in budgets)

    def covering(self, pod: Pod) -> list[str]:
        check_interrupt()
        return self.matching(pod.metadata.namespace, pod.metadata.labels)


def _is_dead(node: Node | None) -> bool:
    return node is not None and not node.ready


def update(txn: CatalogTransaction, earlier: Iterable[PodChange] = (), as_given: Iterable[str] = ()) -> None:
    """Updates the status of the budgets whose pods have changed, except those named in `as_given`.

    `earlier` are changes to pods that the transaction's base already holds.
    """
    edited = [new for _, new in txn.edited(PodDisruptionBudget) if new]
    if not edited and not txn.base.has(PodDisruptionBudget):
        return
    stale = {each.key for each in edited if each.status is None}
    stale.update(_after_node_changes(txn))
    exempt = set(as_given)
    if edited or exempt:
        index = _BudgetIndex(each for each in txn.all(PodDisruptionBudget) if each.key not in exempt)
    else:
        index = _cached_index(txn.base)
    gained: Counter[str] = Counter()
    joined: Counter[tuple[str, object]] = Counter()
    for old, new in txn.edited(Pod) if index else ():
        if old and new and _is_same_member(old, new):
            if gain := is_ready(txn, new) - is_ready(txn.base, old):
                gained.update(dict.fromkeys(index.covering(new), gain))
        elif member := _coming_or_going(txn, old, new):
            for key in index.covering(member):
                joined[key, member.metadata.controller] += 1 if new else -1
                gained[key] -= is_ready(txn.base, old)
        elif old or is_healthy(new) or (new and new.key not in txn.given_pods):
            stale.update(key for pod in (old, new) if pod for key in index.covering(pod))
    for old, new in earlier:
        if not (old and new and _is_same_member(old, new) and is_healthy(old) == is_healthy(new)):
            stale.update(key for pod in (old, new) if pod for key in index.covering(pod))
    # Where a controller has only replaced its pods, the number expected is as it was.
    stale.update(key for (key, _), change in joined.items() if change)
    stale.update(key for key, gain in gained.items() if key not in stale and not _adjust(txn, key, gain))
    _recompute(txn, [budget for key in sorted(stale) if (budget := txn.get(PodDisruptionBudget, key))])


def after_start(catalog: Catalog, pod: Pod, now: datetime) -> list[Change]:
    """The changes to the budgets of a pod that was pending, and that the catalog now holds as ready."""
    if not (keys := sorted(_cached_index(catalog).covering(pod))):
        return []
    txn = CatalogTransaction(catalog, now)
    if stale := [key for key in keys if not _adjust(txn, key, 1)]:
        _recompute(txn, [budget for key in stale if (budget := txn.get(PodDisruptionBudget, key))])
    return [Change(old, new) for old, new in txn.edited(PodDisruptionBudget)]


def covering(catalog: Catalog, pod: Pod) -> list[PodDisruptionBudget]:
    keys = sorted(_cached_index(catalog).covering(pod)) if catalog.has(PodDisruptionBudget) else []
    return [budget for key in keys if (budget := catalog.get(PodDisruptionBudget, key))]


def objection(catalog: Catalog, pod: Pod, budgets: list[PodDisruptionBudget], spent: Counter[str]) -> str:
    """Why the eviction API refuses a pod with these budgets. If it does not, `spent` counts the eviction."""
    if not budgets or not is_active(pod) or pod.status.phase == "Pending":
        return ""
    if len(budgets) > 1:
        return f"{budgets[1].key} covers it too, and the API server evicts no pod that has two budgets"
    budget = budgets[0]
    status = budget.status or BudgetStatus()
    healthy, ready = status.current_healthy - spent[budget.key], is_ready(catalog, pod)
    lenient = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    if not ready and (lenient or healthy >= status.desired_healthy > 0):
        return ""
    if spent[budget.key] < status.disruptions_allowed:
        spent[budget.key] += 1
        return ""
    if failure := _sync_failure(status):
        return f"it allows no disruption, as its pods cannot be counted ({_SYNC_FAILED}: {failure.message})"
    if not status.expected_pods and pod.metadata.controller is None and _needs_scale(budget):
        return "it expects no pods, as only a whole-number minAvailable counts pods without a controller"
    if budget.spec.min_available is None and budget.spec.max_unavailable is None:
        return "it sets neither minAvailable nor maxUnavailable, so it allows no disruption"
    reason = f"it allows no more disruptions: {healthy} healthy, {status.desired_healthy} required"
    return reason if ready else f"{reason}; only unhealthyPodEvictionPolicy AlwaysAllow frees an unready pod"


def _after_node_changes(txn: CatalogTransaction) -> set[str]:
    """The budgets of the pods that look healthy on a node that has died or come back."""
    nodes = {new.name for old, new in txn.edited(Node) if new and _is_dead(old) != _is_dead(new)}
    if not nodes:
        return set()
    index = _BudgetIndex(txn.all(PodDisruptionBudget))
    affected = (pod for pod in txn.all(Pod) if pod.spec.node_name in nodes and is_healthy(pod))
    return {key for pod in affected for key in index.covering(pod)}


def _coming_or_going(txn: CatalogTransaction, old: Pod | None, new: Pod | None) -> Pod | None:
    """An active pod that is deleted, or a pending one that a controller has made."""
    if new is None:
        return old if old and is_active(old) else None
    return new if old is None and new.pending and new.key not in txn.given_pods else None


def _cached_index(catalog: Catalog) -> _BudgetIndex:
    return catalog.derived(
        _BudgetIndex,
        (PodDisruptionBudget,),
        lambda: _BudgetIndex(catalog.all(PodDisruptionBudget)),
        reads_status=False,
    )


def _is_same_member(old: Pod, new: Pod) -> bool:
    before, after = old.metadata, new.metadata
    return before is after or (
        before.labels == after.labels and before.owner_references == after.owner_references
    )


def _status(healthy: int, desired: int, expected: int) -> BudgetStatus:
    return BudgetStatus(max(healthy - desired, 0) if expected > 0 else 0, healthy, desired, expected)


def _adjust(txn: CatalogTransaction, key: str, gain: int) -> bool:
    """Updates a budget's status without counting its pods again. False if the status is inconsistent."""
    budget = txn.get(PodDisruptionBudget, key)
    if budget is None or (status := budget.status) is None:
        return False
    desired, expected = _desired(budget, status.expected_pods), status.expected_pods
    consistent = replace(status, conditions=()) == _status(status.current_healthy, desired, expected)
    if not (expected and consistent) or _sync_failure(status):
        return False
    txn.put(replace(budget, status=_status(max(status.current_healthy + gain, 0), desired, expected)))
    return True


def _recompute(txn: CatalogTransaction, budgets: list[PodDisruptionBudget]) -> None:
    index = _BudgetIndex(budgets)
    members: dict[str, list[Pod]] = {each.key: [] for each in budgets}
    for namespace in {each.namespace for each in budgets}:
        # Replicas share one dict of labels.
        for alike in grouped((id(pod.metadata.labels), pod) for pod in txn.all(Pod, namespace)).values():
            for key in index.covering(alike[0]):
                members[key] += alike
    for budget in budgets:
        pods, before = members[budget.key], budget.status or BudgetStatus()
        try:
            expected = _expected(txn, budget, pods, before)
        except _SyncError as error:
            failure = BudgetCondition("DisruptionAllowed", "False", _SYNC_FAILED, str(error))
            status = replace(before, disruptions_allowed=0, conditions=(failure,))
        else:
            status = _status(sum(is_ready(txn, pod) for pod in pods), _desired(budget, expected), expected)
        txn.put(replace(budget, status=status))


def _sync_failure(status: BudgetStatus) -> BudgetCondition | None:
    return next((each for each in status.conditions if each.reason == _SYNC_FAILED), None)


def _needs_scale(budget: PodDisruptionBudget) -> bool:
    return budget.spec.max_unavailable is not None or isinstance(budget.spec.min_available, str)


def _expected(
    txn: CatalogTransaction, budget: PodDisruptionBudget, pods: list[Pod], before: BudgetStatus
) -> int:
    """The replicas that the pods' controllers ask for, where the budget needs them. Raises _SyncError.

    For a controller whose scale is not known, the status from `before` is the evidence, or else its pods.
    """
    if not _needs_scale(budget):
        return 0 if budget.spec.min_available is None else len(pods)
    scales: dict[object, int] = {}
    counted, at_least = 0, 0
    for link, own in grouped((pod.metadata.controller, pod) for pod in pods).items():
        if link is None:
            continue
        if found := _scale_of(txn, own[0], link):
            scales[found[0]] = found[1]
        elif failure := _sync_failure(before):
            raise _SyncError(failure.message)
        else:
            counted += sum(not pod.finished if link.kind == "StatefulSet" else is_active(pod) for pod in own)
            at_least = before.expected_pods
    return max(sum(scales.values()) + counted, at_least)


def _scale_of(txn: CatalogTransaction, pod: Pod, link: OwnerReference) -> tuple[object, int] | None:
    """The object whose scale counts for the pod, with that scale. Raises _SyncError if it has none."""
    kind, owner = kind_id_of(link.api_version, link.kind), txn.controller_of(pod)
    if (top := workload_of(txn.base, pod)) and owner is None and top.kind == Deployment.kind_id:
        owner = txn.get(Deployment, top.key)
    elif owner is not None and isinstance(deployment := txn.controller_of(owner), Deployment):
        owner = deployment
    if isinstance(owner, Replicated):
        return owner.ref, owner.spec.replicas or 0
    has_none = kind in _WITHOUT_SCALE or isinstance(owner, VolcanoJob)
    scale = "none" if has_none else operators.scale_of(txn, pod) if "." in kind else "unknown"
    if scale == "none":
        raise _SyncError(f"{_WITHOUT_SCALE.get(kind, kind)} does not implement the scale subresource")
    return None if scale == "unknown" else (link, scale)


def _desired(budget: PodDisruptionBudget, expected: int) -> int:
    if budget.spec.max_unavailable is not None:
        return max(expected - scaled(budget.spec.max_unavailable, 0, expected), 0)
    return scaled(budget.spec.min_available or 0, 0, expected)
