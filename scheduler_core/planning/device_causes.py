"""Why nodes cannot give a pod its devices, summed up over all of them, and who holds the devices."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import get_args

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import entries_of
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.interrupts import interruptible
from scheduler_core.objects.owners import workload_of
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.answer import DeviceShortage, HoldingWorkload
from scheduler_core.plugins.dynamic_resources.diagnosis import NAME, Obstacle, Shortfall, shortfalls
from scheduler_core.plugins.dynamic_resources.plan import DevicePlan, DeviceVerdict
from scheduler_core.state.arrays import Column, Ints, Mask

_STAGES = get_args(Obstacle)
_SHORT = (DeviceVerdict.NO_DEVICES, DeviceVerdict.INVALID_POOLS)
_MAX_SHORTAGES = 8
_NAMES_KEPT = 5


class DeviceFailures:
    """What each node lacks of a pod's devices. It is valid until the state changes."""

    def __init__(self, cycle: Cycle, plan: DevicePlan, codes: Ints) -> None:
        """`codes` are those of DynamicResources' filter."""
        self.cycle = cycle
        self.plan = plan
        self._codes = codes
        self._known: dict[int, list[Shortfall]] = {}

    @classmethod
    def of(cls, cycle: Cycle, codes: Ints) -> "DeviceFailures | None":
        """None for a pod that claims nothing."""
        plan = cycle.notes.get(NAME)
        return cls(cycle, plan, codes) if isinstance(plan, DevicePlan) else None

    def at(self, row: int) -> list[Shortfall]:
        if row not in self._known:
            self._known[row] = shortfalls(self.cycle, row) if self._codes.item(row) in _SHORT else []
        return self._known[row]

    @cached_property
    def by_row(self) -> Mapping[int, list[Shortfall]]:
        rows = np.flatnonzero(np.isin(self._codes, _SHORT)).tolist()
        return {row: found for row in interruptible(rows) if (found := self.at(row))}

    @cached_property
    def equipped(self) -> Mask:
        """The nodes that have the pod's devices, whoever holds them. If none has, those with some of them."""
        found = self.plan.would_fit_if_idle()
        for claim in self.plan.claims:
            if (outside := self.plan.out_of_reach(claim)) is not None:
                found &= ~outside
        if found.any():
            return found
        found = np.zeros(len(found), np.bool_)
        found[[row for row, each in self.by_row.items() if not all(map(_has_none, each))]] = True
        return found if found.any() else ~found

    @cached_property
    def lack(self) -> Column:
        """Per node, more for an earlier obstacle and for more devices that are missing."""
        total: Column = (self._codes != 0) * float(len(_STAGES) + 1)
        for row, found in self.by_row.items():
            requests = grouped(((each.claim, request_of(each)), _lack(each)) for each in found)
            total[row] = sum(map(min, requests.values()))
        return total

    @cached_property
    def likeness(self) -> Ints:
        """Equal for nodes that fail at the same tests."""
        numbers, found = dict[object, int](), np.zeros(len(self._codes), np.int64)
        for row, each in self.by_row.items():
            found[row] = numbers.setdefault(tuple(map(_test_of, each)), len(numbers) + 1)
        return found

    def shortages(self, among: Mask) -> list[DeviceShortage]:
        """One for each test that some of these nodes fail, the nearest to fitting first."""
        catalog, names = self.cycle.state.catalog, self.cycle.table.names
        labels = {each.claim.key: each.label for each in entries_of(catalog, self.cycle.pod) if each.claim}
        rows = sorted((row for row in self.by_row if among[row]), key=self.lack.item)
        groups = grouped((_test_of(each), (row, each)) for row in rows for each in self.by_row[row])
        found = []
        for group in list(groups.values())[:_MAX_SHORTAGES]:
            group.sort(key=lambda item: _lack(item[1]))
            best, holders = group[0][1], _by_workload(catalog, (key for _, e in group for key in e.holders))
            found.append(
                DeviceShortage(
                    labels.get(best.claim, "extended resources"),
                    best.request,
                    best.obstacle,
                    best.problem(),
                    [names[row] for row, _ in group[:_NAMES_KEPT]],
                    len(group),
                    holders[:_NAMES_KEPT],
                    len(holders),
                )
            )
        return found

    def outranks_a_holder(self, among: Mask) -> bool:
        """Whether its owner may expect it to preempt for the devices."""
        catalog, pod = self.cycle.state.catalog, self.cycle.pod
        keys = (key for row, found in self.by_row.items() if among[row] for e in found for key in e.holders)
        users = (user for key in keys for user in users_of(catalog, key))
        return pod.spec.preemption_policy != "Never" and any(each.priority < pod.priority for each in users)


def users_of(catalog: Catalog, key: str) -> list[Pod]:
    """The pods that keep a claim allocated."""
    claim = catalog.get(ResourceClaim, key)
    pods = (catalog.get(Pod, each) for each in (claim.pod_keys if claim else ()))
    return [pod for pod in pods if pod and not pod.finished]


def request_of(shortfall: Shortfall) -> str:
    """Without the entry of `firstAvailable`."""
    return shortfall.request.partition("/")[0]


def _by_workload(catalog: Catalog, claim_keys: Iterable[str]) -> list[HoldingWorkload]:
    """Those that hold the most come first."""
    devices = Counter[str]()
    for key in interruptible(dict.fromkeys(claim_keys)):
        claim, users = catalog.get(ResourceClaim, key), users_of(catalog, key)
        owner = (workload_of(catalog, users[0]) or users[0].ref) if users else f"ResourceClaim {key}"
        devices[str(owner)] += len(claim.devices) if claim else 0
    return [HoldingWorkload(*each) for each in devices.most_common()]


def _test_of(shortfall: Shortfall) -> tuple[object, ...]:
    # A pool's flaw names the pool, which is another on each node.
    subject = "" if shortfall.obstacle == "pool" else shortfall.subject
    return shortfall.claim, shortfall.request, shortfall.obstacle, subject, _has_none(shortfall)


def _has_none(shortfall: Shortfall) -> bool:
    return shortfall.obstacle == "class" and not shortfall.left


def _lack(shortfall: Shortfall) -> float:
    return len(_STAGES) - _STAGES.index(shortfall.obstacle) - shortfall.left / max(shortfall.needed, 1)
