"""Plays one failure, and counts what it costs."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from scheduler_core.controllers.budgets import covering
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.planning.answer import AffectedPod
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.outages.domains import FailureDomain
from scheduler_core.planning.question import Progress, Result
from scheduler_core.planning.scenarios import Scenario, ScenarioResult, apply_scenario, recover
from scheduler_core.planning.scenarios.result import follows_node
from scheduler_core.planning.simulation import Simulation
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.state import ClusterState

_PODS_NAMED = 20


class BudgetShortfall(Result):
    """A disruption budget with fewer healthy pods than it requires."""

    budget: str
    healthy: int
    required: int


class Outage(Result):
    """The damage that one failure does."""

    name: str
    nodes: list[str]
    displaced: int
    """Pods that lose their place, by the failure or by preemption after it."""
    preempted: int
    stranded: int
    """Those of them that run nowhere afterwards."""
    stranded_pods: list[AffectedPod]
    """The first few."""
    budgets_broken: list[BudgetShortfall]
    workloads_down: list[str]
    rules_broken: int
    """Network rules of placed pods that held before and no longer do."""
    broken_rules: list[str]
    """The first few."""
    workloads_interrupted: list[str]
    """Those that lose every replica at once, but come back."""
    budgets_dipped: list[str]
    """Those that are short until the replacements are ready."""
    scenario: Scenario

    @property
    def harmful(self) -> bool:
        return any(self.severity[:4])

    @property
    def severity(self) -> tuple[int, ...]:
        lasting = (self.stranded, len(self.budgets_broken), len(self.workloads_down), self.rules_broken)
        passing = (len(self.workloads_interrupted), len(self.budgets_dipped), self.preempted, self.displaced)
        return lasting + passing


class OutageAssessor:
    """Plays failures one at a time, each on a fresh fork of the cluster."""

    def __init__(self, context: QuestionContext) -> None:
        self._context = context
        self._state = context.state
        self._scheduler = context.scheduler
        self._workload_of = WorkloadIndex(self._state.catalog).name_of
        self._replicas = self._workloads(self._state.catalog.all(Pod))
        self.warnings: dict[str, None] = {}

    def assess(self, domain: FailureDomain, progress: Progress) -> Outage:
        context = self._context.fork(progress=progress)
        fork = context.state
        played = apply_scenario(fork, domain.scenario, now=context.now)
        struck = [info.pod for name in domain.nodes for info in self._state.node_pods(name).pods]
        dipped = self._short_budgets(fork, struck)
        recover(Simulation(context, diagnose=False), played)
        self.warnings |= dict.fromkeys(played.warnings)
        stranded = _stranded(played)
        displaced = {each.pod for each in played.placements if each.evicted_from} | stranded.keys()
        casualties = [pod for key in stranded if (pod := self._state.get(Pod, key))]
        broken = self._short_budgets(fork, struck + casualties) if dipped or casualties else {}
        down = self._without_replicas(casualties)
        rules = self._newly_broken(fork) if any(step.delete for step in domain.scenario.changes) else []
        return Outage(
            domain.name,
            domain.nodes,
            displaced=len(displaced),
            preempted=sum(len(each.victims) for each in played.placements),
            stranded=len(stranded),
            stranded_pods=list(stranded.values())[:_PODS_NAMED],
            budgets_broken=list(broken.values()),
            workloads_down=down,
            rules_broken=len(rules),
            broken_rules=rules[:_PODS_NAMED],
            workloads_interrupted=[each for each in self._without_replicas(struck) if each not in down],
            budgets_dipped=[key for key in dipped if key not in broken],
            scenario=domain.scenario,
        )

    @cached_property
    def _broken_before(self) -> set[tuple[str, str, str]]:
        return {
            (each.pod, each.peer, each.rule)
            for each in network_of(self._state, self._scheduler).broken_rules()
        }

    def _newly_broken(self, fork: ClusterState) -> list[str]:
        broken = network_of(fork, self._scheduler).broken_rules()
        return [
            f"{each.pod}: {each.message}"
            for each in broken
            if (each.pod, each.peer, each.rule) not in self._broken_before
        ]

    def _workloads(self, pods: Iterable[Pod]) -> Counter[str]:
        running = (pod for pod in pods if pod.spec.node_name and not (pod.finished or pod.terminating))
        return Counter(filter(None, (self._workload_of(pod) for pod in running if not follows_node(pod))))

    def _without_replicas(self, gone: list[Pod]) -> list[str]:
        return sorted(name for name, count in self._workloads(gone).items() if count >= self._replicas[name])

    def _short_budgets(self, fork: ClusterState, pods: list[Pod]) -> dict[str, BudgetShortfall]:
        """Those over these pods that have fewer healthy pods than they require, and fewer than before."""
        budgets = {each.key: each for pod in pods for each in covering(self._state.catalog, pod)}
        short = {}
        for key, before in sorted(budgets.items()):
            after = (fork.get(PodDisruptionBudget, key) or before).status
            had = before.status.current_healthy if before.status else 0
            if after and after.current_healthy < min(after.desired_healthy, had):
                short[key] = BudgetShortfall(key, after.current_healthy, after.desired_healthy)
        return short


def _stranded(played: ScenarioResult) -> dict[str, AffectedPod]:
    unplaced = (
        AffectedPod(each.pod, each.evicted_from, each.message)
        for each in played.placements
        if each.evicted_from and not each.node
    )
    return {each.pod: each for each in (*unplaced, *played.lost, *played.stuck)}
