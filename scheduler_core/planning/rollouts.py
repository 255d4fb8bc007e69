"""A changed template, rolled out as its controller would: some pods at a time, for as long as they fit.

A running pod counts as ready.
"""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice

from scheduler_core.controllers import defaults, ownership, pods
from scheduler_core.controllers.budgets import is_healthy
from scheduler_core.controllers.daemons import node_of
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.workloads import CronJob, DaemonSet, Deployment, Job, StatefulSet, Workload
from scheduler_core.planning.answer import PlacementReport, RolloutReport
from scheduler_core.planning.simulation import Simulation
from scheduler_core.scheduling.controllers import Controller
from scheduler_core.state import ClusterState


def _resolved(value: int | str | None, default: int | str, total: int, round_up: bool = True) -> int:
    value = default if value is None else value
    if isinstance(value, int):
        return value
    return (int(value.removesuffix("%")) * total + 99 * round_up) // 100


class Rollout:
    """One workload's update. This base creates all new pods and deletes all old ones that are not held."""

    def __init__(self, workload: Workload, old: list[Pod], new: list[Pod], strategy: str) -> None:
        self.workload = workload
        self.strategy = strategy
        self.old = {pod.key: pod for pod in old}
        """In the order in which they are to go."""
        self.uncreated = {pod.key: pod for pod in new}
        self.replicas = len(new)
        self.kept = 0
        """Old pods that are meant to stay."""
        self.created: list[str] = []
        self.unready: list[str] = []
        self.obstacle = ""
        self._old_ready = sum(map(is_healthy, old))
        self._fewest_ready = self._old_ready

    @property
    def done(self) -> bool:
        return not (self.old or self.uncreated or self.unready)

    @property
    def ready(self) -> int:
        return self.kept + self._old_ready + len(self.created) - len(self.unready)

    def create(self) -> list[Pod]:
        pods = [self.uncreated.pop(key) for key in self._to_create()]
        self.created += (pod.key for pod in pods)
        self.unready += (pod.key for pod in pods)
        return pods

    def retire(self, state: ClusterState) -> list[Pod]:
        self.unready = [key for key in self.unready if not is_healthy(state.get(Pod, key))]
        pods = [self.old.pop(key) for key in self._to_retire()]
        self._old_ready -= sum(map(is_healthy, pods))
        self._fewest_ready = min(self._fewest_ready, self.ready)
        return pods

    def report(self, placements: Mapping[str, PlacementReport]) -> RolloutReport:
        updated, left = len(self.created) - len(self.unready), len(self.old) + self.kept
        message = f"{updated:,} of {self.replicas:,} pods updated"
        if self.unready:
            stuck = placements[self.unready[0]]
            cause = stuck.diagnosis.cause if stuck.diagnosis else stuck.message
            self.obstacle = f"{stuck.pod} gets no node{self._consequence() if self.old else ''}. {cause}"
        if not self.done:
            message += f", {self.ready:,} running; {self.obstacle}"
        return RolloutReport(
            str(self.workload.ref),
            "hangs" if not self.done else "held" if self.kept else "completes",
            self.strategy,
            self.replicas,
            updated,
            left,
            self._fewest_ready,
            message,
        )

    def hold(self, keys: list[str], instead_of: list[str]) -> None:
        """These old pods stay, and these new ones are never made."""
        self.kept += len(keys)
        self._old_ready -= sum(is_healthy(self.old.pop(key)) for key in keys)
        for key in instead_of:
            del self.uncreated[key]

    def _to_create(self) -> list[str]:
        return list(self.uncreated)

    def _to_retire(self) -> list[str]:
        return list(self.old)

    def _consequence(self) -> str:
        return ""


class Recreate(Rollout):
    """A Deployment's Recreate strategy: no new pod until every old one is gone."""

    def _to_create(self) -> list[str]:
        return [] if self.old else list(self.uncreated)


class RollingDeployment(Rollout):
    """A Deployment's RollingUpdate, within maxSurge and maxUnavailable."""

    def __init__(self, workload: Deployment, old: list[Pod], new: list[Pod]) -> None:
        limits = workload.spec.strategy.rolling_update
        self._surge = _resolved(limits.max_surge, "25%", len(new))
        self._unavailable = _resolved(limits.max_unavailable, "25%", len(new), round_up=False)
        if not (self._surge or self._unavailable):
            self._unavailable = 1
        strategy = f"RollingUpdate, maxSurge {self._surge}, maxUnavailable {self._unavailable}"
        super().__init__(workload, sorted(old, key=is_healthy), new, strategy)

    def _to_create(self) -> list[str]:
        room = self.replicas + self._surge - len(self.old) - len(self.created)
        return list(islice(self.uncreated, max(room, 0)))

    def _to_retire(self) -> list[str]:
        # Unhealthy pods go first, and count here as if they were healthy.
        spare = len(self.old) + len(self.created) - len(self.unready) - (self.replicas - self._unavailable)
        return list(islice(self.old, max(spare, 0)))

    def _consequence(self) -> str:
        return f", and with maxUnavailable {self._unavailable} no further old pod may go to make room"


class RollingStatefulSet(Rollout):
    """A StatefulSet's update: one pod at a time from the highest ordinal, each under its old name."""

    def __init__(self, workload: StatefulSet, old: list[Pod], new: list[Pod]) -> None:
        strategy, start = workload.spec.update_strategy, workload.spec.ordinals.start
        partition = strategy.rolling_update.partition
        name = f"{strategy.type}, partition {partition}" if partition else strategy.type or "RollingUpdate"
        super().__init__(workload, sorted(old, key=_ordinal, reverse=True), new, name)
        self._ordered = workload.spec.pod_management_policy != "Parallel"
        replaced = [pod for pod in old if pod.key in self.uncreated]
        held = [
            each.key for each in replaced if strategy.type == "OnDelete" or _ordinal(each) - start < partition
        ]
        self.hold(held, held)
        self._surplus = [key for key in self.old if key not in self.uncreated]

    def _to_create(self) -> list[str]:
        return [key for key in self.uncreated if key not in self.old]

    def _to_retire(self) -> list[str]:
        if self._surplus:
            surplus, self._surplus = self._surplus, []
            return surplus
        if self._ordered and (pending := [key for key, pod in self.old.items() if pod.pending]):
            self.obstacle = (
                f"{pending[0]} is pending, and an OrderedReady set replaces no pod until it is deleted"
            )
            return []
        return [] if self.unready else list(islice(self.old, 1))

    def _consequence(self) -> str:
        return ", and the next pod waits for it"


class RollingDaemonSet(Rollout):
    """A DaemonSet's update, node by node. With a surge the new pod comes beside the old one."""

    def __init__(self, workload: DaemonSet, old: list[Pod], new: list[Pod]) -> None:
        strategy, limits = workload.spec.update_strategy, workload.spec.update_strategy.rolling_update
        self._surge = _resolved(limits.max_surge, 0, len(new))
        self._unavailable = 0 if self._surge else _resolved(limits.max_unavailable, 1, len(new)) or 1
        name = f"RollingUpdate, maxSurge {self._surge}, maxUnavailable {self._unavailable}"
        held = strategy.type == "OnDelete"
        super().__init__(workload, sorted(old, key=is_healthy), new, strategy.type if held else name)
        new_on = {node_of(pod): pod.key for pod in new}
        self._successor = {
            key: new_on[node] for key, pod in self.old.items() if (node := node_of(pod)) in new_on
        }
        succeeding = set(self._successor.values())
        self._due = [key for key in self.uncreated if key not in succeeding]
        self._leaving = [key for key in self.old if key not in self._successor]
        self._surging: list[str] = []
        if held:
            self.hold(list(self._successor), list(succeeding))
            self._successor = {}

    def _to_create(self) -> list[str]:
        idle = (key for key in self._successor if key not in self._surging)
        starting = list(islice(idle, self._surge - len(self._surging)))
        self._surging += starting
        due, self._due = [*self._due, *(self._successor[key] for key in starting)], []
        return [key for key in dict.fromkeys(due) if key in self.uncreated]

    def _to_retire(self) -> list[str]:
        going = [key for key in self._surging if self._successor[key] not in self.unready]
        self._surging = [key for key in self._surging if key not in going]
        if not self._surge:
            going = list(islice(self._successor, max(self._unavailable - len(self.unready), 0)))
        self._due += [self._successor.pop(key) for key in going]
        leaving, self._leaving = self._leaving, []
        return leaving + going

    def _consequence(self) -> str:
        limit = f"maxSurge {self._surge}" if self._surge else f"maxUnavailable {self._unavailable}"
        return f", and with {limit} the other nodes wait for it"


def _ordinal(pod: Pod) -> int:
    number = pod.name.rpartition("-")[2]
    return int(number) if number.isdigit() else -1


class RolloutController(Controller):
    """Deletes old pods and creates new ones, as far as each rollout's strategy allows."""

    def __init__(self, rollouts: list[Rollout]) -> None:
        self._rollouts = rollouts
        self.created: set[str] = set()

    def create(self) -> list[Pod]:
        pods = [pod for rollout in self._rollouts for pod in rollout.create()]
        self.created.update(pod.key for pod in pods)
        return pods

    def reconcile(self, state: ClusterState, now: datetime) -> list[Change]:
        self._rollouts = [rollout for rollout in self._rollouts if not rollout.done]
        retired = [pod for rollout in self._rollouts for pod in rollout.retire(state)]
        if retired:  # Preemption may have deleted them already, and then no change would bring us back.
            self.observe((), now)
        return [*(Change(pod, None) for pod in retired), *(Change(None, pod) for pod in self.create())]


def roll_out(simulation: Simulation, rollouts: list[Rollout], others: list[Pod]) -> list[PlacementReport]:
    """Starts all rollouts at once, as a sync does. They compete for room with each other and other pods."""
    controller = RolloutController(rollouts)
    old_owners = {(pod.namespace, pod.metadata.controller) for each in rollouts for pod in each.old.values()}
    asked = {pod.key for pod in others}

    def serves(pod: Pod) -> bool:
        """An old pod that is preempted is not placed again, as its rollout was going to delete it."""
        is_old = (pod.namespace, pod.metadata.controller) in old_owners
        return not is_old or pod.key in controller.created or pod.key in asked

    reports = simulation.run([*others, *controller.create()], [controller], serves=serves)
    asked |= controller.created
    return [report for key, report in reports.items() if key in asked or report.victims]


def unchanged(catalog: Catalog, obj: KubeObject, now: datetime) -> bool:
    """Whether this is a workload that the cluster has, with the same template and the same size."""
    old = catalog.get(type(obj), obj.key)
    if not (isinstance(obj, Workload) and isinstance(old, Workload)):
        return False
    return obj.template_hash == old.template_hash and _size(
        defaults.with_defaults(CatalogTransaction(catalog, now), obj, old)
    ) == _size(old)


def _size(workload: KubeObject) -> tuple[object, ...]:
    spec = getattr(workload, "spec", None)
    inner = workload.spec.job_template.spec if isinstance(workload, CronJob) else spec
    fields = ("replicas", "ordinals", "parallelism", "completions", "suspend")
    return *(getattr(inner, name, None) for name in fields), getattr(spec, "suspend", None)


def split_rollouts(
    catalog: Catalog, objects: list[KubeObject], changes: list[Change], now: datetime
) -> tuple[list[Rollout], list[Change]]:
    """The controllers' plan replaces a workload's pods all at once. This takes those changes out of it."""
    deleted = {old.key for old, new in changes if isinstance(old, Pod) and new is None}
    workloads = [
        each for each in objects if isinstance(each, Workload) and not isinstance(each, Job | CronJob)
    ]
    if not (deleted and workloads):
        return [], changes
    created = {new.key: index for index, (old, new) in enumerate(changes) if isinstance(new, Pod) and not old}
    before, after = CatalogTransaction(catalog, now), CatalogTransaction(catalog.fork(), now)
    after.base.apply(changes)
    rollouts, taken = [], set()
    for workload in workloads:
        old = [pod for pod in ownership.pods_of(before, workload) if pod.key in deleted and is_active(pod)]
        new = [pod for pod in ownership.pods_of(after, workload) if pod.key in created and pod.pending]
        if new and any(pod.spec.node_name for pod in old):
            taken |= {(True, pod.key) for pod in old} | {(False, pod.key) for pod in new}
            new.sort(key=lambda pod: created[pod.key])
            rollouts.append(_rollout(workload, _in_deletion_order(catalog, old, now), new))
    rest = [
        change
        for change in changes
        if not (isinstance(change.subject, Pod) and (change.new is None, change.subject.key) in taken)
    ]
    return rollouts, rest


def _in_deletion_order(catalog: Catalog, old: list[Pod], now: datetime) -> list[Pod]:
    txn = CatalogTransaction(catalog, now)
    pods.discard_surplus(txn, old, len(old))
    return [pod for pod, _ in txn.edited(Pod) if pod]


def _rollout(workload: Workload, old: list[Pod], new: list[Pod]) -> Rollout:
    match workload:
        case StatefulSet():
            return RollingStatefulSet(workload, old, new)
        case DaemonSet():
            return RollingDaemonSet(workload, old, new)
        case Deployment() if not workload.spec.paused and workload.spec.strategy.type == "Recreate":
            return Recreate(workload, old, new, "Recreate")
        case Deployment() if not workload.spec.paused:
            return RollingDeployment(workload, old, new)
    # A paused Deployment, like a bare ReplicaSet, only follows its count of replicas.
    rollout = Rollout(workload, old, new, "paused" if isinstance(workload, Deployment) else "none")
    kept = min(len(old), len(new))
    rollout.hold([pod.key for pod in old[len(old) - kept :]], [pod.key for pod in new[:kept]])
    return rollout
