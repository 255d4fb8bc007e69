"""The disruption controller: how many of a budget's pods may be evicted."""

from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.policy import BudgetStatus, PodDisruptionBudget
from scheduler_core.objects.selectors import Selector
from scheduler_core.objects.workloads import Deployment, Replicated

PodChange = tuple[Pod | None, Pod | None]
_Budgets = list[tuple[str, Selector]]


class _BudgetIndex:
    """An index that finds the budgets covering a pod without trying them all."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self.entries: dict[tuple[str, ...], _Budgets] = {}
        for budget in budgets:
            selector = Selector.of(budget.spec.selector)
            anchors: Iterable[tuple[str, ...]] = [()] if selector.anchors is None else selector.anchors
            for anchor in anchors:
                self.entries.setdefault((budget.namespace, *anchor), []).append((budget.key, selector))

    def covering(self, pod: Pod) -> Iterator[str]:
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        for anchor in ((), *labels.items()):
            for key, selector in self.entries.get((namespace, *anchor), ()):
                if selector.matches(labels):
                    yield key


def is_healthy(pod: Pod | None) -> bool:
    if pod is None or pod.status.phase != "Running" or pod.terminating or not pod.spec.node_name:
        return False
    ready = pod.status.condition("Ready")
    return ready is None or ready.status == "True"


def update(txn: CatalogTransaction, earlier: Iterable[PodChange] = (), as_given: Iterable[str] = ()) -> None:
    """Updates the status of the budgets whose pods have changed, except those named in `as_given`.

    `earlier` are changes to pods that the transaction's base already holds.
    """
    edited = [new for _, new in txn.edited(PodDisruptionBudget) if new]
    if not edited and not txn.base.count(PodDisruptionBudget):
        return
    stale = {each.key for each in edited if each.status is None}
    exempt = set(as_given)
    if edited or exempt:
        index = _BudgetIndex(each for each in txn.all(PodDisruptionBudget) if each.key not in exempt)
    else:
        index = _cached_index(txn.base)
    gained: Counter[str] = Counter()
    joined: Counter[tuple[str, object]] = Counter()
    for old, new in txn.edited(Pod) if index.entries else ():
        if old and new and _is_same_member(old, new):
            if gain := is_healthy(new) - is_healthy(old):
                gained.update(dict.fromkeys(index.covering(new), gain))
        elif member := _coming_or_going(txn, old, new):
            for key in index.covering(member):
                joined[key, member.metadata.controller] += 1 if new else -1
                gained[key] -= is_healthy(old)
        elif old or is_healthy(new) or (new and new.key not in txn.given_pods):
            stale.update(key for pod in (old, new) if pod for key in index.covering(pod))
    for old, new in earlier:
        if not (old and new and _is_same_member(old, new) and is_healthy(old) == is_healthy(new)):
            stale.update(key for pod in (old, new) if pod for key in index.covering(pod))
    # Where a controller has only replaced its pods, the number expected is as it was.
    stale.update(key for (key, _), change in joined.items() if change)
    stale.update(key for key, gain in gained.items() if key not in stale and not _adjust(txn, key, gain))
    _recompute(txn, [budget for key in sorted(stale) if (budget := txn.get(PodDisruptionBudget, key))])


def covering(catalog: Catalog, pod: Pod) -> list[PodDisruptionBudget]:
    keys = sorted(_cached_index(catalog).covering(pod)) if catalog.count(PodDisruptionBudget) else []
    return [budget for key in keys if (budget := catalog.get(PodDisruptionBudget, key))]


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
    if not expected or status != _status(status.current_healthy, desired, expected):
        return False
    txn.put(replace(budget, status=_status(max(status.current_healthy + gain, 0), desired, expected)))
    return True


def _recompute(txn: CatalogTransaction, budgets: list[PodDisruptionBudget]) -> None:
    index = _BudgetIndex(budgets)
    members: dict[str, list[Pod]] = {each.key: [] for each in budgets}
    for pods in txn.by_namespace(Pod, {each.namespace for each in budgets}).values():
        for pod in pods:
            for key in index.covering(pod):
                members[key].append(pod)
    for budget in budgets:
        pods = members[budget.key]
        counts_pods = isinstance(budget.spec.min_available, int)
        expected = len(pods) if counts_pods else _expected_scale(txn, pods)
        if budget.spec.min_available is None and budget.spec.max_unavailable is None:
            expected = 0
        status = _status(sum(map(is_healthy, pods)), _desired(budget, expected), expected)
        txn.put(replace(budget, status=status))


def _expected_scale(txn: CatalogTransaction, pods: list[Pod]) -> int:
    """The replicas that the pods' controllers ask for. Where that is unknown, the pods are counted."""
    scales: dict[object, int] = {}
    for pod in pods:
        if (link := pod.metadata.controller) is None:
            continue
        owner = txn.controller_of(pod)
        if owner is not None and isinstance(deployment := txn.controller_of(owner), Deployment):
            owner = deployment
        if isinstance(owner, Replicated):
            scales[owner.ref] = owner.spec.replicas or 0
        elif not pod.finished and (not pod.terminating or link.kind in ("StatefulSet", "DaemonSet")):
            scales[pod.key] = 1
    return sum(scales.values())


def _desired(budget: PodDisruptionBudget, expected: int) -> int:
    def resolved(value: int | str) -> int:
        return value if isinstance(value, int) else -(-int(value.removesuffix("%")) * expected // 100)

    if budget.spec.max_unavailable is not None:
        return max(expected - resolved(budget.spec.max_unavailable), 0)
    return resolved(budget.spec.min_available or 0)
