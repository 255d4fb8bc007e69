"""Choosing devices for a pod's claims on one node.

Like upstream's allocator, this takes the first devices that will do and goes back when a later request fails.
Where a bug of upstream's decides which pods fit, it is repeated here, in the versions that have them.
"""

from collections.abc import Iterator
from math import factorial
from typing import NamedTuple

from scheduler_core.cel import SelectorError, UnsupportedSelectorError, compile_selector
from scheduler_core.framework.plugin import PluginError
from scheduler_core.objects.limits import MAX_CLAIM_DEVICES
from scheduler_core.plugins.dynamic_resources.capacity import consumption, has_room
from scheduler_core.plugins.dynamic_resources.requests import Alternative, DeviceRequests
from scheduler_core.state.devices.node_devices import DeviceUsage, NodeDevices, positions

MAX_STEPS = 50_000
"""Stands in for upstream's timeout, as the engine has no clock."""
_MAX_UPSTREAM_STEPS = 3_000_000


class SearchTimeoutError(Exception):
    """The search was too long, here or for kube-scheduler."""


class _HopelessError(Exception):
    """Ends a search that upstream would not take back."""


class Choice(NamedTuple):
    """One device for one request."""

    alternative: Alternative
    position: int
    """Among the node's devices."""
    share: dict[str, int] | None
    """What it takes of each capacity, if the device is shared."""


class DeviceSearch:
    """One search. It changes nothing outside itself."""

    def __init__(self, wanted: DeviceRequests, node: NodeDevices, usage: DeviceUsage) -> None:
        self._wanted, self._node, self._has = wanted, node, wanted.release.has
        self._eligible = {each: each.eligibility(node) for each in wanted.alternatives}
        self._taken = usage.taken
        self._by_claim = [0] * len(wanted.claims)
        """The devices that this search has given to each claim alone."""
        self._sizes = [0] * len(wanted.claims)
        self._counters = list(usage.counters)
        self._shares = {position: dict(amounts) for position, amounts in usage.shares}
        self._values = [
            node.attribute(each.match_attribute or each.distinct_attribute) for each in wanted.constraints
        ]
        self._matched: list[list[int]] = [[] for _ in wanted.constraints]
        self._distinct: list[dict[str, int]] = [{} for _ in wanted.constraints]
        self._all: dict[Alternative, list[int]] = {}
        self._chosen: list[Choice] = []
        self._steps = self._steps_saved = 0
        self._searches_in_order = self._has("DRASearchInOrder")
        self._tries_every_order = not self._searches_in_order and self._order_matters()

    def run(self) -> list[Choice] | None:
        """The devices, or None if the claims cannot all be met. Raises PluginError where upstream fails."""
        self._check_sizes()
        try:
            found = self._meet(0)
        except _HopelessError:
            return None
        except RecursionError:
            raise SearchTimeoutError from None
        if found and self._steps_saved > _MAX_UPSTREAM_STEPS and self._has("DRASchedulerFilterTimeout"):
            raise SearchTimeoutError
        return self._chosen if found else None

    def _order_matters(self) -> bool:
        """Older versions try the same devices in every order. That changes the result only in these cases."""
        constraints, alternatives = self._wanted.constraints, self._wanted.alternatives
        return bool(
            self._node.shareable
            or (self._node.checks_wrong_device and any(each.spec.capacity.requests for each in alternatives))
            or any(each.distinct_attribute for each in constraints)
            or (self._counters and (constraints or any(each.tainted for each in self._eligible.values())))
            or (
                any(each.spec.admin_access for each in alternatives)
                and not self._has("DRAAdminAccessHoldsDevices")
            )
        )

    def _check_sizes(self) -> None:
        """Lists the devices of each request for all, and refuses a claim that would get too many."""
        fewest = [0] * len(self._sizes)
        for request in self._wanted.requests:
            for each in request:
                if each.spec.admin_access and not self._has("DRAAdminAccess"):
                    raise self._error(each, "admin access is requested, but the feature is disabled")
                if each.takes_all:
                    self._all[each] = self._all_devices(each)
            fewest[request[0].claim] += min(map(self._count, request))
        for claim, count in zip(self._wanted.claims, fewest, strict=True):
            if count > MAX_CLAIM_DEVICES:
                problem = (
                    f"number of requested devices {count} exceeds the claim limit of {MAX_CLAIM_DEVICES}"
                )
                raise PluginError(f"claim {claim.key}: {problem}")

    def _all_devices(self, alternative: Alternative) -> list[int]:
        for pool in self._node.pools:
            if not pool.complete or pool in self._node.flaws:
                state = "invalid" if pool.complete else "being updated"
                raise self._error(
                    alternative, f"asks for all devices, but resource pool {pool} is currently {state}"
                )
        selected, failing, _ = self._eligible[alternative]
        for position in positions(failing):
            raise self._selector_error(alternative, position)
        return [each for each in positions(selected) if self._has_room(alternative, each)]

    def _count(self, alternative: Alternative) -> int:
        return len(self._all[alternative]) if alternative.takes_all else alternative.spec.count

    def _meet(self, request: int) -> bool:
        """Whether this request and all later ones can be met. If so, their devices stay chosen."""
        if request == len(self._wanted.requests):
            return True
        return any(self._fill(request, each, 0, 0) for each in self._wanted.requests[request])

    def _fill(self, request: int, alternative: Alternative, have: int, start: int) -> bool:
        """Goes on with an alternative that has some of its devices, from a position in the node's list."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise SearchTimeoutError
        count = self._count(alternative)
        if not count and self._has("DRAAllNeedsOneDevice"):
            return False
        if have >= count:
            return self._meet(request + 1)
        if self._sizes[alternative.claim] + count - have > MAX_CLAIM_DEVICES:
            return False
        if alternative.takes_all:
            return self._fill_all(request, alternative, have)
        for position in self._candidates(alternative, count - have, start):
            if self._take(alternative, position, have):
                if self._fill(request, alternative, have + 1, 0 if self._tries_every_order else position + 1):
                    return True
                self._give_back()
        return False

    def _fill_all(self, request: int, alternative: Alternative, have: int) -> bool:
        if not self._take(alternative, self._all[alternative][have], have):
            if self._has("DRAAllNeedsOneDevice"):
                return False
            raise _HopelessError
        # Older versions lose their place after one device, and go on with the first alternative.
        following = alternative if self._searches_in_order else self._wanted.requests[request][0]
        if self._fill(request, following, have + 1, 0):
            return True
        self._give_back()
        return False

    def _candidates(self, alternative: Alternative, needed: int, start: int) -> Iterator[int]:
        """The free devices that the request selects. An error comes only when the search gets that far."""
        selected, failing, tainted = self._eligible[alternative]
        free = ~self._held_against(alternative) >> start << start
        invalid = self._node.in_invalid_pool
        available = (selected & ~tainted & free).bit_count()
        if available < needed and not (failing & free or invalid or self._tries_every_order):
            # Upstream does not count them first, so it can time out before it gets to another alternative.
            if not alternative.constraints:
                self._steps_saved += 2**available if self._searches_in_order else factorial(available)
            return
        fatal = invalid if self._has("DRAInvalidPoolFailsAtOnce") else invalid & selected & free
        for position in positions((selected | failing) & free | fatal):
            if fatal >> position & 1:
                pool = next(
                    each for each in self._node.flaws if each.id == self._node.devices[position].id[:2]
                )
                raise PluginError(f"pool {pool.id[1]} is invalid: {self._node.flaws[pool]}")
            if failing >> position & 1:
                raise self._selector_error(alternative, position)
            if self._has_room(alternative, position):
                yield position

    def _held_against(self, alternative: Alternative) -> int:
        """Admin access reaches a device that is in use, but not twice in one claim."""
        if alternative.spec.admin_access:
            return self._by_claim[alternative.claim] if self._has("DRAAdminAccessHoldsDevices") else 0
        held = self._taken
        for each in self._by_claim:
            held |= each
        return held

    def _has_room(self, alternative: Alternative, position: int) -> bool:
        given = self._shares.get(position)
        return given is None or has_room(
            alternative.spec.capacity, self._node.devices[position].device, given
        )

    def _take(self, alternative: Alternative, position: int, have: int) -> bool:
        bit = 1 << position
        # A device that was free when it became a candidate may have been left held by a failed attempt since.
        if self._held_against(alternative) & bit:
            return False
        if alternative.takes_all and not self._has_room(alternative, position):
            return False
        if self._counters and not self._draw(position):
            return False
        if self._eligible[alternative].tainted & bit or not self._constrain(alternative, position):
            # For two versions, a device that is turned down here keeps what it drew from the counters.
            if self._counters and (self._searches_in_order or not self._has("DRARunningCounters")):
                self._undraw(position)
            return False
        shared = self._node.shareable & bit
        if not shared and self._holds_device(alternative):
            self._by_claim[alternative.claim] |= bit
        if self._node.checks_wrong_device and not self._wrong_device_has_room(alternative, position, have):
            return False  # Upstream undoes nothing here.
        share = None
        if shared:
            share = consumption(alternative.spec.capacity, self._node.devices[position].device) or {}
            self._add_share(position, share, 1)
        self._sizes[alternative.claim] += 1
        self._chosen.append(Choice(alternative, position, share))
        return True

    def _holds_device(self, alternative: Alternative) -> bool:
        return not alternative.spec.admin_access or self._has("DRAAdminAccessHoldsDevices")

    def _wrong_device_has_room(self, alternative: Alternative, position: int, have: int) -> bool:
        """For a request's second device, 1.34 checks the capacity of the slice's second device, and so on."""
        other = self._node.in_same_slice(position, have)
        if other is None:
            raise self._error(
                alternative, "kube-scheduler 1.34 crashes if a slice has fewer devices than the request"
            )
        fits = consumption(alternative.spec.capacity, self._node.devices[other].device) is not None
        return fits and self._has_room(alternative, other)

    def _give_back(self) -> None:
        alternative, position, share = self._chosen.pop()
        self._sizes[alternative.claim] -= 1
        if share is not None:
            self._add_share(position, share, -1)
        elif self._holds_device(alternative):
            self._by_claim[alternative.claim] &= ~(1 << position)
        self._unconstrain(alternative, alternative.constraints)
        # Older versions do not give back what a shared device drew from the counters.
        if self._counters and (share is None or self._searches_in_order):
            self._undraw(position)

    def _add_share(self, position: int, share: dict[str, int], sign: int) -> None:
        given = self._shares.setdefault(position, {})
        for name, amount in share.items():
            given[name] = given.get(name, 0) + sign * amount

    def _draws(self, position: int) -> tuple[tuple[int, int], ...]:
        """A shared device draws on its counters once, for its first share."""
        in_use = any(self._shares.get(position, {}).values())
        return () if in_use and self._has("DRAWholePools") else self._node.draws[position]

    def _draw(self, position: int) -> bool:
        draws = self._draws(position)
        if any(self._counters[counter] < amount for counter, amount in draws):
            return False
        for counter, amount in draws:
            self._counters[counter] -= amount
        return True

    def _undraw(self, position: int) -> None:
        for counter, amount in self._draws(position):
            self._counters[counter] += amount

    def _constrain(self, alternative: Alternative, position: int) -> bool:
        for done, number in enumerate(alternative.constraints):
            value, matched = self._values[number][position], self._matched[number]
            if self._wanted.constraints[number].match_attribute:
                holds = value and (not matched or matched[0] == value)
            else:
                if value and not self._has("DRADistinctComparesValues"):
                    value = position + 1
                holds = value and value not in self._distinct[number].values()
            if not holds:
                if alternative.takes_all:
                    device = self._node.devices[position].id
                    raise self._error(
                        alternative,
                        f"cannot add device {device} because a claim constraint would not be satisfied",
                    )
                self._unconstrain(alternative, alternative.constraints[:done])
                return False
            matched.append(value)
            # Upstream remembers only the latest value of each request.
            self._distinct[number][alternative.request] = value
        return True

    def _unconstrain(self, alternative: Alternative, constraints: list[int]) -> None:
        for number in constraints:
            self._matched[number].pop()
            self._distinct[number].pop(alternative.request, None)

    def _error(self, alternative: Alternative, problem: str) -> PluginError:
        claim = self._wanted.claims[alternative.claim]
        return PluginError(
            f"claim {claim.key}, request {alternative.spec.name or alternative.name}: {problem}"
        )

    def _selector_error(self, alternative: Alternative, position: int) -> PluginError:
        name, device, _ = self._node.devices[position]
        for index, expression in enumerate(alternative.selectors):
            stage = "compile"
            try:
                selector = compile_selector(expression, self._wanted.release)
                stage = "runtime"
                selector.matches(name.driver, device)
            except UnsupportedSelectorError:
                raise
            except SelectorError as error:
                own = index - len(alternative.class_selectors)
                whose = (
                    f"class {alternative.spec.device_class_name}: selector #{index}"
                    if own < 0
                    else f"claim {self._wanted.claims[alternative.claim].key}: selector #{own}"
                )
                return PluginError(f"{whose}: CEL {stage} error: {error}")
        return self._error(alternative, f"a selector failed for device {name}")
