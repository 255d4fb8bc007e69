"""Bounds the depth of Kueue's cohorts and Volcano's queues, which every decision about a job climbs."""

from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.errors import Problem
from scheduler_core.objects.kueue import Cohort
from scheduler_core.objects.limits import MAX_ANCESTORS
from scheduler_core.objects.volcano import VolcanoQueue


def check_depth(txn: CatalogTransaction) -> None:
    if any(txn.edited(Cohort)):
        _check(txn, Cohort.kind, {each.name: each.parent for each in txn.all(Cohort)})
    if any(txn.edited(VolcanoQueue)):
        _check(txn, VolcanoQueue.kind, {each.name: each.spec.parent for each in txn.all(VolcanoQueue)})


def _check(txn: CatalogTransaction, kind: str, parents: dict[str, str]) -> None:
    for name, parent in parents.items():
        ancestors: set[str] = set()
        while parent and parent not in ancestors:
            ancestors.add(parent)
            parent = parents.get(parent, "")
            if len(ancestors) > MAX_ANCESTORS:
                message = f"has more than the limit of {MAX_ANCESTORS} ancestors"
                return txn.findings.refuse(Problem(message, object=f"{kind} {name}"))
    return None
