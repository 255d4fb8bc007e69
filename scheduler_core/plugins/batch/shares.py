"""Volcano's queues: what each deserves, what it may take, and what it has."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from scheduler_core.objects.membership import JobId
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.quantity import ResourceList, readable
from scheduler_core.objects.requests import counted, is_extended, thousandths
from scheduler_core.objects.volcano import DEFAULT_QUEUE, VolcanoQueue
from scheduler_core.plugins.batch.devices import VOLCANO_DEVICES, volcano_demand
from scheduler_core.plugins.batch.job import BatchJob
from scheduler_core.plugins.batch.trial import DeviceAllowance, QueueAllowance
from scheduler_core.state import ClusterState
from scheduler_core.state.jobs import Demand, JobPods
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PODS

ROOT = "root"


def _amounts(resources: ResourceList) -> dict[str, int]:
    pods = {PODS: thousandths(resources)[PODS] // 1000} if PODS in resources else {}
    return counted(thousandths(resources)) | pods


def cluster_total(table: NodeTable) -> Demand:
    def add_up() -> Demand:
        total: Demand = Counter()
        for info in table.infos:
            total.update(info.allocatable)
        return total

    return table.memo.get("total", add_up)


def dominant_share(held: Demand, whole: Demand) -> float:
    shares = (amount / whole[name] if whole[name] else 1.0 for name, amount in held.items() if name != PODS)
    return max(shares, default=0.0)


@dataclass(eq=False)
class QueueShare:
    """What one Volcano queue holds, wants and deserves."""

    queue: VolcanoQueue
    parent: "QueueShare | None" = None
    children: list["QueueShare"] = field(default_factory=list)
    held: Demand = field(default_factory=Counter)
    demand: Demand = field(default_factory=Counter)
    """Held, and waited for."""
    ceiling: Demand = field(default_factory=Counter)
    """Its capability, less what is guaranteed to others."""
    deserved: Demand = field(default_factory=Counter)
    jobs: list[JobId] = field(default_factory=list)
    """Its own and its descendants'."""

    @property
    def name(self) -> str:
        return self.queue.name

    @property
    def guarantee(self) -> Demand:
        return Counter(_amounts(self.queue.spec.guarantee.resource))

    def lineage(self) -> Iterator["QueueShare"]:
        """Itself, then its ancestors."""
        share: QueueShare | None = self
        while share:
            yield share
            share = share.parent


class QueueShares:
    """The cluster, divided among the tree of Volcano's queues."""

    def __init__(self, state: ClusterState, jobs: Iterable[BatchJob], mode: str) -> None:
        self.total = cluster_total(state.nodes)
        self._state = state
        self._limits_devices = mode != "proportion"
        self._claims: dict[JobPods, dict[str, dict[str, Demand]]] = {}
        queues = {name: VolcanoQueue(ObjectMeta(name=name)) for name in (ROOT, DEFAULT_QUEUE)}
        queues |= {each.name: each for each in state.catalog.all(VolcanoQueue)}
        self.by_name = {name: QueueShare(queue) for name, queue in queues.items()}
        self.root = self.by_name[ROOT]
        self._stated = {
            each for name, queue in queues.items() if name != ROOT for each in queue.spec.deserved
        }
        self.lends = mode == "capacity" or (mode == "auto" and bool(self._stated))
        """Whether a queue may go beyond what it deserves, as under Volcano's capacity plugin."""
        for share in self.by_name.values():
            parent = self.by_name.get(share.queue.spec.parent or ROOT)
            if share is not self.root and parent and share not in parent.lineage():
                share.parent = parent
                parent.children.append(share)
        for job in jobs:
            for share in (
                self.by_name[job.terms.volcano_queue].lineage() if job.terms.volcano_queue in queues else ()
            ):
                share.jobs.append(job.id)
                share.held += job.members.held
                share.demand += job.members.held + job.members.wanted
        self.root.ceiling = self.root.deserved = self.total
        self._divide(self.root)

    def objection(self, name: str) -> str:
        """Why the queue takes no job at all."""
        share = self.by_name.get(name)
        if share is None:
            return f"Queue {name} does not exist"
        if self.root not in share.lineage():
            return f"Queue {name} has a parent that does not exist, or is its own ancestor"
        if share.children:
            return f"Queue {name} has child queues, so it takes no jobs itself"
        closed = [each.queue for each in share.lineage() if each.queue.status.state not in ("", "Open")]
        return f"Queue {closed[0].name} is {closed[0].status.state}" if closed else ""

    def book(self, name: str, change: Demand, sign: int) -> None:
        for share in self.by_name[name].lineage() if name in self.by_name else ():
            share.held = share.held + change if sign > 0 else share.held - change

    def allowance(self, name: str, own: Demand, without: Iterable[Pod] = ()) -> QueueAllowance:
        """`own` is what the asking pods hold by being nominated. The claims of `without` are free."""
        left: dict[str, int] = {}
        limits: dict[str, str] = {}
        for share in self.by_name[name].lineage():
            for resource, total in self.total.items():
                limit = (
                    share.ceiling[resource] if self.lends or resource == PODS else share.deserved[resource]
                )
                room = limit - share.held[resource] + own[resource]
                # Where the limit is the cluster itself, the nodes give the better account.
                if limit < total and room <= left.get(resource, room):
                    bound = "capability" if limit == share.ceiling[resource] else "fair share"
                    left[resource] = room
                    limits[resource] = f"Queue {share.name}'s {bound} of {readable(resource, limit)}"
        ignored, devices = {pod.key for pod in without}, []
        for share in self.by_name[name].lineage():
            if capability := self.device_capability(share):
                devices.append(DeviceAllowance(share.name, capability, self.claims_held(share, ignored)))
        return QueueAllowance(left, limits, devices)

    def device_capability(self, share: QueueShare) -> dict[str, int]:
        """Only Volcano's capacity plugin has such limits, and it takes zero for none."""
        stated = _amounts(share.queue.spec.capability) if self._limits_devices else {}
        return {key: most for key, most in stated.items() if key.startswith(VOLCANO_DEVICES) and most}

    def claims_held(self, share: QueueShare, ignored: Collection[str] = ()) -> dict[str, Demand]:
        """By claim, the devices of the queue's pods that have a node or are nominated to one."""
        held: dict[str, Demand] = {}
        for members in filter(None, map(self._state.jobs.get, share.jobs)):
            if members not in self._claims:
                holders = (
                    pod for pod in members.active if pod.spec.node_name or pod.status.nominated_node_name
                )
                self._claims[members] = {
                    pod.key: volcano_demand(self._state.catalog, [pod]) for pod in holders
                }
            for key, claims in self._claims[members].items():
                held |= {} if key in ignored else claims
        return held

    def claims_wanted(self, share: QueueShare) -> dict[str, Demand]:
        """The same for all of the queue's pods that run or wait."""
        jobs = filter(None, map(self._state.jobs.get, share.jobs))
        return volcano_demand(self._state.catalog, (pod for members in jobs for pod in members.active))

    def entitled(self, name: str, more: Demand) -> bool:
        """Whether the queue would still be within what it deserves."""
        share = self.by_name[name]
        resources = _amounts(share.queue.spec.deserved) if self.lends else more
        wanted = [each for each in resources if each != PODS and more[each]]
        return bool(wanted) and all(share.held[each] + more[each] <= share.deserved[each] for each in wanted)

    def owes(self, holder: QueueShare, resources: Collection[str], claimant: str, more: Demand) -> bool:
        """Whether a queue must give up pods that hold `resources`, to one that is entitled to `more`."""
        over = [each for each in resources if each != PODS and holder.held[each] > holder.deserved[each]]
        if not (self.lends and holder.queue.spec.deserved):
            return bool(over)
        share = self.by_name[claimant]
        due = [each for each in over if share.held[each] + more[each] <= share.deserved[each]]
        if not due or any(each in holder.queue.spec.deserved for each in due):
            return bool(due)
        # It may be within all that it states, and so entitled too. Lest the two evict each other for
        # ever, the first resource of which only one has too much decides: devices, then cpu, then memory.
        for resource in sorted(self._stated - {PODS}, key=lambda each: (not is_extended(each), each)):
            theirs = holder.held[resource] > holder.deserved[resource]
            if theirs != (share.held[resource] + more[resource] > share.deserved[resource]):
                return theirs
        return False

    def provokes(self, name: str, more: Demand) -> bool:
        """Whether the queue would borrow more of something that another deserves and waits for."""
        share = self.by_name[name]
        return any(
            other.held[each] < min(other.demand[each], other.deserved[each])
            for each in share.queue.spec.deserved
            if self.lends and more[each] and share.held[each] + more[each] > share.deserved[each]
            for other in self.by_name.values()
            if other is not share and not other.children
        )

    def rank(self, name: str) -> tuple[object, ...]:
        """The lowest goes first: by priority, then by share of what is deserved, from the top of the tree."""
        share = self.by_name[name]
        shares = [self._fullness(each) for each in share.lineage()]
        return -share.queue.spec.priority, *reversed(shares[:-1])

    def _fullness(self, share: QueueShare) -> float:
        stated = Counter({name: share.held[name] for name in share.deserved if share.deserved[name]})
        # A queue that deserves nothing runs on what the others leave.
        return (
            dominant_share(stated, share.deserved) if stated else 1.0 + dominant_share(share.held, self.total)
        )

    def _divide(self, parent: QueueShare) -> None:
        children = parent.children
        guarantees = [each.guarantee for each in children]
        reserved = sum(guarantees, Counter[str]())
        for child, guarantee in zip(children, guarantees, strict=True):
            capability = _amounts(child.queue.spec.capability)
            for resource in self.total:
                unreserved = max(parent.ceiling[resource] - reserved[resource], 0) + guarantee[resource]
                child.ceiling[resource] = min(capability.get(resource, unreserved), unreserved)
        for resource in self.total:
            floors = [each[resource] for each in guarantees]
            if self.lends:
                stated = [
                    min(_amounts(each.queue.spec.deserved).get(resource, 0), each.ceiling[resource])
                    for each in children
                ]
                amounts = list(map(max, stated, floors))
            else:
                caps = [min(each.ceiling[resource], each.demand[resource]) for each in children]
                amounts = fill(
                    parent.deserved[resource], [each.queue.spec.weight for each in children], floors, caps
                )
            for child, amount in zip(children, amounts, strict=True):
                child.deserved[resource] = amount
        for child in children:
            self._divide(child)


def fill(total: int, weights: Sequence[int], floors: Sequence[int], caps: Sequence[int]) -> list[int]:
    """Divides by weight. Each gets at least its floor, and what it cannot use goes to the others."""

    def at(level: Fraction) -> list[Fraction]:
        return [
            max(Fraction(floor), min(Fraction(cap), level * weight))
            for weight, floor, cap in zip(weights, floors, caps, strict=True)
        ]

    bends = {
        Fraction(amount, weight)
        for weight, *amounts in zip(weights, floors, caps, strict=True)
        for amount in amounts
    }
    low = Fraction(0)
    for high in sorted(bends):
        below, above = sum(at(low)), sum(at(high))
        if above > total:
            low += (high - low) * (total - below) / (above - below) if below < total else 0
            break
        low = high
    return [int(each) for each in at(low)]
