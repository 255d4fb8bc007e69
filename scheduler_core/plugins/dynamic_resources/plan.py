"""One pod's claims against every node."""

from collections.abc import Callable, Hashable, Mapping
from enum import IntEnum
from functools import partial

import numpy as np

from scheduler_core.cel import UnsupportedSelectorError
from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import PluginError
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.dynamic_resources import extended
from scheduler_core.plugins.dynamic_resources.requests import DeviceRequests
from scheduler_core.plugins.dynamic_resources.search import Choice, DeviceSearch, SearchTimeoutError
from scheduler_core.state.arrays import Ints, Mask, Rows
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.devices import AllocatedDevices, DeviceTable, DeviceUsage, NodeDevices

_MAX_ALTERNATIVES = 8
_MAX_REMEMBERED = 4096

_Remembered = dict[tuple[int, DeviceUsage], int]
"""The result for each kind of node and usage."""


class DeviceVerdict(IntEnum):
    """The filter's codes. The last stands for an error, which ends the attempt."""

    NO_DEVICES = 1
    OUT_OF_REACH = 2
    TIMED_OUT = 3
    INVALID_POOLS = 4
    STALE_CLAIM = 5
    UNSUPPORTED = 6
    RESOURCE_MISSING = 7
    ERROR = 8


class DevicePlan:
    """Whether each node can serve a pod's claims. Nodes whose devices are alike are searched once."""

    def __init__(
        self, cycle: Cycle, claims: list[ResourceClaim], backed: Mapping[str, str], release: Release
    ) -> None:
        self._state, self._table, self._pod, self._release = cycle.state, cycle.table, cycle.pod, release
        self.claims = claims
        self.devices: DeviceTable = cycle.state.devices(release)
        self.in_the_way: list[ResourceClaim] = []
        """Allocated claims that alone kept the pod off some node."""
        self.stale_claim: ResourceClaim | None = None
        """A claim for its extended resources that an earlier attempt left allocated."""
        self._backed = backed
        self._lacking = extended.lacking_others(cycle.table, cycle.info, backed) if backed else None
        self._variants: dict[int, DeviceRequests] = {}
        self._variant_of: Ints | None = None
        """Per node, one bit for each backed resource that must come from devices there."""
        for bit, resource in enumerate(backed):
            column = extended.from_devices(cycle.table, resource, release).astype(np.int64) << bit
            self._variant_of = column if self._variant_of is None else self._variant_of | column
        self._results: Ints | None = None

    def wanted_at(self, row: int) -> DeviceRequests:
        return self._variant(0 if self._variant_of is None else self._variant_of.item(row))

    def _variant(self, bits: int) -> DeviceRequests:
        if (bits or self.claims) and not self._release.has("DRADevicePluginComesFirst"):
            bits = (1 << len(self._backed)) - 1
        if bits not in self._variants:
            claims = [each for each in self.claims if each.status.allocation is None]
            if classes := {
                name: each for bit, (name, each) in enumerate(self._backed.items()) if bits >> bit & 1
            }:
                claims.append(extended.claim_for(self._pod, classes, self._release))
            self._variants[bits] = DeviceRequests(claims, self._state.catalog, self._release)
        return self._variants[bits]

    def search(self, row: int) -> list[Choice] | None:
        return DeviceSearch(self.wanted_at(row), self.devices.nodes[row], self.devices.usage[row]).run()

    def fits(self, wanted: DeviceRequests, row: int) -> bool:
        """Whether a node can meet other requests than the pod's own."""
        return bool(self._compute(wanted, slice(row, row + 1))[0] >= 0)

    def would_fit_if_idle(self) -> Mask:
        """The nodes that have the devices for the pod, if no claim held any."""
        idle = [each.usage(AllocatedDevices()) for each in self.devices.nodes]
        return self._by_variant(lambda wanted: self._compute(wanted, ALL_ROWS, idle)) >= 0

    def results(self) -> Ints:
        """Per node, the score of what it can give, or else the negative of a DeviceVerdict."""
        if self._results is None:
            self._results = self._by_variant(self._column)
            if self._lacking is not None:
                self._results = np.where(self._lacking, -DeviceVerdict.RESOURCE_MISSING, self._results)
        return self._results

    def _by_variant(self, column: Callable[[DeviceRequests], Ints]) -> Ints:
        if self._variant_of is None:
            return column(self._variant(0))
        results = np.zeros(self._table.size, np.int64)
        for bits in np.unique(self._variant_of).tolist():
            np.copyto(results, column(self._variant(bits)), where=self._variant_of == bits)
        return results

    def out_of_reach(self, claim: ResourceClaim) -> Mask | None:
        """The nodes that cannot use the devices which a claim has already. None means that all can."""
        allocation = claim.status.allocation
        if allocation and self._release.has("DRADeviceBindingConditions") and claim.binding_failure():
            return np.ones(self._table.size, np.bool_)
        if allocation is None or (selector := allocation.node_selector) is None:
            return None
        return self._table.stable_memo.get(("outside", selector), lambda: ~self._table.matching(selector))

    def _column(self, wanted: DeviceRequests) -> Ints:
        if not wanted.claims:
            return np.zeros(self._table.size, np.int64)
        key = "devices", self.devices.token, wanted.signature
        return self._state.columns.per_row(key, partial(self._compute, wanted))

    def _compute(self, wanted: DeviceRequests, rows: Rows, usage: list[DeviceUsage] | None = None) -> Ints:
        memo, signature = self.devices.memo, wanted.signature
        kinds, known = memo.get(("searches", signature), lambda: (self._kinds(wanted), _Remembered()))
        usage, results = usage or self.devices.usage, []
        if len(known) > _MAX_REMEMBERED:
            known.clear()
        for row, kind in zip(self._table.all_rows[rows].tolist(), kinds[rows].tolist(), strict=True):
            if (result := known.get(key := (kind, usage[row]))) is None:
                result = known[key] = self._result(wanted, self.devices.nodes[row], usage[row])
            results.append(result)
        return np.array(results, np.int64)

    def _kinds(self, wanted: DeviceRequests) -> Ints:
        """Per node, a number that is equal where the search can differ only by what is in use."""
        column, size = self.devices.column, self._table.size
        columns = {each.key: column(each.key, each.eligibility) for each in wanted.alternatives}.values()
        attributes = {each.match_attribute or each.distinct_attribute for each in wanted.constraints}
        kinds = column("structure", NodeDevices.structure)
        for other in (
            *columns,
            *(column(("attribute", name), partial(_attribute, name)) for name in attributes),
        ):
            kinds = np.unique(kinds * size + other, return_inverse=True)[1]
        return kinds

    def _result(self, wanted: DeviceRequests, node: NodeDevices, usage: DeviceUsage) -> int:
        check_interrupt()
        try:
            choices = DeviceSearch(wanted, node, usage).run()
        except PluginError:
            return -DeviceVerdict.ERROR
        except UnsupportedSelectorError:
            return -DeviceVerdict.UNSUPPORTED
        except SearchTimeoutError:
            return -DeviceVerdict.TIMED_OUT
        if choices is None:
            invalid = node.flaws and self._release.has("DRAWholePools")
            return -(DeviceVerdict.INVALID_POOLS if invalid else DeviceVerdict.NO_DEVICES)
        given = {(each.alternative.claim, each.alternative.name) for each in choices}
        return sum(
            preference(claim, {name for at, name in given if at == number})
            for number, claim in enumerate(wanted.claims)
        )


def preference(claim: ResourceClaim, met: set[str]) -> int:
    """A claim's score: the earlier the entry of each `firstAvailable` that was met, the higher."""
    listed = (each.alternatives for each in claim.spec.devices.requests if each.first_available)
    return sum(
        _MAX_ALTERNATIVES - rank for each in listed for rank, (name, _) in enumerate(each) if name in met
    )


def _attribute(name: str, node: NodeDevices) -> Hashable:
    return node.attribute(name)
