"""Why a node cannot give a pod its devices, with the numbers and names that a person needs."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from scheduler_core.framework.cycle import Cycle
from scheduler_core.objects.devices import DeviceConstraint, DeviceRequest, ResourceClaim
from scheduler_core.plugins.dynamic_resources.capacity import has_room
from scheduler_core.plugins.dynamic_resources.plan import DevicePlan
from scheduler_core.plugins.dynamic_resources.requests import Alternative, DeviceRequests
from scheduler_core.state.arrays import Mask
from scheduler_core.state.devices.node_devices import as_set, positions

NAME = "DynamicResources"

Obstacle = Literal["class", "pool", "selector", "capacity", "taint", "in-use", "constraint", "together"]

_HOLDERS_NAMED = 3


class Shortfall(Struct, frozen=True):
    """What keeps one node from meeting one request."""

    claim: str
    """The claim's key."""
    request: str
    """Such as gpu, or gpu/large for an entry of `firstAvailable`."""
    device_class: str
    obstacle: Obstacle
    """The first test after which too few devices are left. "together" is the pod's other requests."""
    needed: int
    before: int
    """How many devices came to that test."""
    left: int
    """How many passed it."""
    subject: str = ""
    """The selector's expression, the capacity, the taint, the pool or the constraint."""
    index: int = 0
    """The position of the selector in its request, or of the constraint in its claim."""
    holders: tuple[str, ...] = ()
    """The keys of the claims that hold devices which would do, or their counters."""

    def problem(self) -> str:
        """In words, without the holders."""
        before, left = self.before, self.left or "none"
        found = {
            "class": f"the node has {left}",
            "pool": f"the node has {left}, as pool {self.subject}",
            "selector": f"the selector {self.subject} matches {left} of {before}",
            "capacity": f"{left} of {before} can give {self.subject}",
            "taint": f"{before - self.left} of {before} have the untolerated taint {self.subject}",
            "in-use": f"{left} of the {before} that match {'are' if self.left > 1 else 'is'} free",
            "constraint": f"{before} are free, but no choice meets {self.subject}",
            "together": f"{before} are free, but not together with what the pod's other requests take",
        }[self.obstacle]
        devices = "device" if self.needed == 1 else "devices"
        return f"request {self.request} needs {self.needed} {devices} of class {self.device_class}: {found}"


def shortfalls(cycle: Cycle, row: int) -> list[Shortfall]:
    """For a node that the filter rejected. A request with `firstAvailable` has one for each entry."""
    plan = cycle.notes.get(NAME)
    return _NodeDiagnosis(cycle, plan, row).shortfalls() if isinstance(plan, DevicePlan) else []


def would_fit_if_idle(cycle: Cycle) -> Mask | None:
    """The nodes that have the devices for the pod, whoever holds them. None if it claims none."""
    plan = cycle.notes.get(NAME)
    return plan.would_fit_if_idle() if isinstance(plan, DevicePlan) else None


def in_words(cycle: Cycle, shortfall: Shortfall) -> str:
    holders = [_holder(cycle, key) for key in shortfall.holders[:_HOLDERS_NAMED]]
    more = len(shortfall.holders) - len(holders)
    held = f"; held by {', '.join(holders)}" + (f" and {more} more" if more else "") if holders else ""
    return f"claim {shortfall.claim}, {shortfall.problem()}{held}"


def _holder(cycle: Cycle, key: str) -> str:
    claim = cycle.state.get(ResourceClaim, key)
    users = claim.status.reserved_for if claim else ()
    return f"pod {claim.namespace}/{users[0].name}" if claim and len(users) == 1 else f"claim {key}"


class _NodeDiagnosis:
    """Narrows one node's devices down for each request, and then tries the requests together."""

    def __init__(self, cycle: Cycle, plan: DevicePlan, row: int) -> None:
        self._state, self._plan, self._row = cycle.state, plan, row
        self._wanted = plan.wanted_at(row)
        self._node, self._usage = plan.devices.nodes[row], plan.devices.usage[row]

    def shortfalls(self) -> list[Shortfall]:
        found: list[Shortfall] = []
        for request in self._wanted.requests:
            alone = [shortfall for each in request if (shortfall := self._alone(each))]
            found += alone if len(alone) == len(request) else ()
        return found or self._together()

    def _alone(self, alternative: Alternative) -> Shortfall | None:
        """What is short even if the pod asks for nothing else."""
        before = self._node.everything
        for obstacle, subject, index, left in self._tests(alternative):
            left &= before
            if left.bit_count() < self._needed(alternative, obstacle):
                shortfall = self._shortfall(alternative, obstacle, before, left)
                return replace(shortfall, subject=subject, index=index)
            before = left
        return None

    def _tests(self, alternative: Alternative) -> Iterator[tuple[Obstacle, str, int, int]]:
        node, own = self._node, len(alternative.class_selectors)
        of_class = node.selected(alternative.class_selectors).matching & node.in_reach
        if skipped := [pool for pool in node.pools if pool not in node.searched]:
            flaw = node.flaws.get(skipped[0])
            yield "pool", f"{skipped[0]} is " + (f"invalid: {flaw}" if flaw else "incomplete"), 0, of_class
        yield "class", "", 0, of_class
        for index, expression in enumerate(alternative.selectors[own:]):
            yield (
                "selector",
                expression,
                index,
                node.selected(alternative.selectors[: own + index + 1]).matching,
            )
        selected, _, tainted = alternative.eligibility(node)
        if amounts := alternative.spec.capacity.requests:
            yield "capacity", " and ".join(f"{each} of {name}" for name, each in amounts.items()), 0, selected
        taints = (
            each
            for position in positions(tainted)
            for each in node.devices[position].device.untolerated(alternative.spec.tolerations)
        )
        if taint := next(taints, None):
            yield "taint", str(taint), 0, ~tainted
        yield "in-use", "", 0, self._free(alternative)

    def _needed(self, alternative: Alternative, obstacle: Obstacle) -> int:
        if not alternative.takes_all:
            return alternative.spec.count
        narrows = obstacle in ("pool", "class", "selector", "capacity")
        return 1 if narrows else alternative.eligibility(self._node).selected.bit_count()

    def _free(self, alternative: Alternative) -> int:
        node, usage = self._node, self._usage
        selected, _, tainted = alternative.eligibility(node)
        busy = 0 if alternative.spec.admin_access else usage.taken
        busy |= as_set(
            any(usage.counters[counter] < amount for counter, amount in each) for each in node.draws
        )
        for position, given in usage.shares:
            if not has_room(alternative.spec.capacity, node.devices[position].device, dict(given)):
                busy |= 1 << position
        return selected & ~tainted & ~busy

    def _shortfall(self, alternative: Alternative, obstacle: Obstacle, before: int, left: int) -> Shortfall:
        blocked = alternative.eligibility(self._node).selected & ~self._free(alternative)
        return Shortfall(
            self._wanted.claims[alternative.claim].key,
            alternative.name,
            alternative.spec.device_class_name,
            obstacle,
            self._needed(alternative, obstacle),
            before.bit_count(),
            left.bit_count(),
            holders=self._holders(blocked) if obstacle in ("in-use", "constraint", "together") else (),
        )

    def _holders(self, blocked: int) -> tuple[str, ...]:
        """Those who hold these devices, or other partitions that draw on the same counters."""
        node = self._node
        counters = {
            counter
            for position in positions(blocked & ~self._usage.taken)
            for counter, _ in node.draws[position]
        }
        blocked |= as_set(any(counter in counters for counter, _ in each) for each in node.draws)
        holders = (
            each
            for position in positions(blocked)
            for each in self._state.allocated.holders(node.devices[position].id)
        )
        return tuple(dict.fromkeys(each.claim for each in holders if not each.result.admin_access))

    def _together(self) -> list[Shortfall]:
        """Finds the first request that fails beside those before it, and any constraint to blame."""
        claims = self._wanted.claims
        for request in self._wanted.requests:
            first = request[0]
            earlier, claim = claims[: first.claim], claims[first.claim]
            names = [each.name for each in claim.spec.devices.requests]
            requests, constraints = (
                claim.spec.devices.requests[: names.index(first.request) + 1],
                claim.spec.devices.constraints,
            )
            if self._fits([*earlier, _trimmed(claim, requests, constraints)]):
                continue
            # The search adds them one by one, so the first with which it fails is to blame.
            failing = next(
                size
                for size in range(len(constraints) + 1)
                if not self._fits([*earlier, _trimmed(claim, requests, constraints[:size])])
            )
            return [self._alone(each) or self._blamed(each, constraints, failing - 1) for each in request]
        return []

    def _blamed(
        self, alternative: Alternative, constraints: tuple[DeviceConstraint, ...], index: int
    ) -> Shortfall:
        free = self._free(alternative)
        if index < 0:
            return self._shortfall(alternative, "together", free, 0)
        return replace(
            self._shortfall(alternative, "constraint", free, 0), subject=str(constraints[index]), index=index
        )

    def _fits(self, claims: list[ResourceClaim]) -> bool:
        return self._plan.fits(DeviceRequests(claims, self._state.catalog, self._wanted.release), self._row)


def _trimmed(
    claim: ResourceClaim, requests: tuple[DeviceRequest, ...], constraints: tuple[DeviceConstraint, ...]
) -> ResourceClaim:
    return replace(
        claim,
        spec=replace(
            claim.spec, devices=replace(claim.spec.devices, requests=requests, constraints=constraints)
        ),
    )
