"""The outages question: it plays each failure as a scenario, and counts what it costs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from scheduler_core.controllers.budgets import covering
from scheduler_core.controllers.evictions import follows_node
from scheduler_core.framework.scheduler import Scheduler
from scheduler_core.inspection.workloads import WorkloadIndex
from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.network import Link, Network, Vertex
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.node import BETA_REGION, BETA_ZONE, REGION, ZONE, Node
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.afterwards import BeforeAndAfter
from scheduler_core.planning.answer import AffectedPod, PlacementReport
from scheduler_core.planning.caveats import caveats, pending_note, unknowns_about
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField
from scheduler_core.planning.model_gaps import doubted_failures, unmodelled_fields
from scheduler_core.planning.question import (
    Input,
    Progress,
    QuestionRequest,
    QuestionResult,
    Result,
    distinct,
    refusal,
    some,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios import prepared, recover
from scheduler_core.planning.scenarios.applying import apply_scenario
from scheduler_core.planning.scenarios.model import Delete, Nodes, Scenario, Step
from scheduler_core.planning.scenarios.result import ScenarioResult
from scheduler_core.planning.scenarios.unplaced import UnplacedReasons
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.splitting import SplitQuestion
from scheduler_core.plugins.network_topology import network_of
from scheduler_core.state import ClusterState

NETWORK_PARTS = ("switch", "link")
_STANDARD_LABELS = {"zone": (ZONE, BETA_ZONE), "region": (REGION, BETA_REGION)}
_PODS_NAMED = 20
_EMPTY_OUTAGE_COST = 5
_rule_id = attrgetter("pod", "peer", "rule")


class FailureDomain(NamedTuple):
    """One thing that can fail, such as a zone or a switch, and the scenario in which it does."""

    name: str
    nodes: list[str]
    """Those that become unreachable."""
    scenario: Scenario


def failure_domains(
    state: ClusterState, scheduler: Scheduler, by: str, only: Sequence[str]
) -> tuple[str | None, list[FailureDomain], list[str]]:
    """The label that `by` stands for, if any; the domains in name order; and warnings."""
    nodes = [info.node for info in state.nodes.infos]
    if not nodes:
        raise refusal("", "the cluster has no nodes")
    label, warnings = None, []
    if by == "node":
        domains = [FailureDomain(name, [name], _failure(node=name)) for name in state.nodes.names]
    elif by in NETWORK_PARTS:
        network = network_of(state, scheduler)
        domains = _by_network_part(network, by)
        if network.source != "links":
            warnings.append(
                "the cluster has no TopologyLinks, so its network is assumed; an outage only cuts nodes off"
            )
    else:
        label = _label_for(nodes, by)
        members = grouped((node.metadata.labels.get(label), node.name) for node in nodes)
        values = sorted(value for value in members if value is not None)
        domains = [FailureDomain(each, members[each], _failure(selector={label: each})) for each in values]
        if outside := members.get(None):
            warnings.append(f"nodes without the label {label} never fail in this sweep: {some(outside)}")
    names = {each.name for each in domains}
    if unknown := [name for name in only if name not in names]:
        raise refusal("only", f"there is no {by} {unknown[0][:320]}{did_you_mean(unknown[0], sorted(names))}")
    return label, [each for each in domains if not only or each.name in only], warnings


def _failure(**which: Any) -> Scenario:
    return Scenario((Step(fail=Nodes(**which)),))


def _by_network_part(network: Network, by: str) -> list[FailureDomain]:
    parts: list[Link | Vertex] = [*network.links] if by == "link" else []
    parts += (each for each in network.vertices if each.kind == by)
    if not parts:
        raise refusal("by", f"the cluster's network has no {by}; TopologyLinks describe them")
    domains = []
    for part in sorted(parts, key=lambda each: each.name):
        links = [part] if isinstance(part, Link) else network.links_at(part)
        steps = [Step(delete=Delete(TopologyLink.kind, each.name)) for each in links if not each.assumed]
        nodes = network.cut_off([part]).nodes
        steps += [Step(fail=Nodes(nodes=tuple(nodes)))] if nodes else []
        domains.append(FailureDomain(part.name, nodes, Scenario(tuple(steps))))
    return domains


def _label_for(nodes: list[Node], by: str) -> str:
    """Racks have no standard label, so `rack` stands for the commonest that ends in that word."""
    keys = Counter(key for node in nodes for key in node.metadata.labels)
    alike = [key for key, _ in keys.most_common() if key.endswith((f"/{by}", f"-{by}", f".{by}"))]
    for key in (*_STANDARD_LABELS.get(by, ()), by, *alike):
        if key in keys:
            return key
    words = {"node", "rack", "zone", "region", *NETWORK_PARTS} - {by}
    raise refusal("by", f"no node has a label for {by[:320]}{did_you_mean(by, sorted(words | keys.keys()))}")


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
    """The first few, or all of them if only one outage is asked about."""
    budgets_broken: list[BudgetShortfall]
    workloads_down: list[str]
    rules_broken: int
    """Network rules of placed pods that held before and no longer do."""
    broken_rules: list[str]
    """As many as of `stranded_pods`."""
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


class AssessedOutage(Result):
    """One outage, and what the whole sweep's answer must say because of it."""

    outage: Outage
    warnings: list[str]
    unknowns: list[Unknown]
    doubts: list[list[Unknown]] = []
    """If all its harm may be due to what is not known: those unknowns, for each stranded pod."""


class OutageAssessor:
    """Plays failures one at a time, each on a fresh fork of the cluster."""

    def __init__(self, context: QuestionContext, named: int | None = _PODS_NAMED) -> None:
        """`named` is how many stranded pods and broken rules an outage lists. None lists them all."""
        self._context = context
        self._named = named
        self._state = context.state
        self._workload_of = WorkloadIndex(self._state.catalog).name_of
        self._replicas = self._workloads(self._state.catalog.all(Pod))

    def assess(self, domain: FailureDomain, progress: Progress) -> AssessedOutage:
        context = self._context.fork(progress=progress)
        fork = context.state
        played = apply_scenario(fork, domain.scenario, now=context.now)
        struck = [info.pod for name in domain.nodes for info in self._state.node_pods(name).pods]
        dipped = self._short_budgets(fork, struck)
        recover(Simulation(context, diagnose=False), played)
        newer = unmodelled_fields(self._state, fork, played.placements, new_taints=False)
        tried = [each.subject for each in played.placements if each.subject]
        gaps = unknowns_about(fork, context.scheduler, tried)
        stranded = _stranded(played)
        displaced = {each.pod for each in played.placements if each.evicted_from} | stranded.keys()
        casualties = [pod for key in stranded if (pod := self._state.get(Pod, key))]
        broken = self._short_budgets(fork, struck + casualties) if dipped or casualties else {}
        down = self._without_replicas(casualties)
        rules = self._newly_broken(fork) if any(step.delete for step in domain.scenario.changes) else []
        outage = Outage(
            domain.name,
            domain.nodes,
            displaced=len(displaced),
            preempted=sum(len(each.victims) for each in played.placements),
            stranded=len(stranded),
            stranded_pods=_explained(fork, list(stranded.values())[: self._named]),
            budgets_broken=list(broken.values()),
            workloads_down=down,
            rules_broken=len(rules),
            broken_rules=rules[: self._named],
            workloads_interrupted=[each for each in self._without_replicas(struck) if each not in down],
            budgets_dipped=[key for key in dipped if key not in broken],
            scenario=domain.scenario,
        )
        doubted = doubted_failures(self._state, fork, context.scheduler, played.placements)
        doubts = list(doubted.values()) if stranded.keys() <= doubted.keys() and not rules else []
        unknowns = distinct(played.unknowns, newer, gaps, *doubted.values())
        return AssessedOutage(outage, played.warnings, unknowns, doubts)

    @cached_property
    def _broken_before(self) -> set[tuple[str, str, str]]:
        return set(map(_rule_id, network_of(self._state, self._context.scheduler).broken_rules()))

    def _newly_broken(self, fork: ClusterState) -> list[str]:
        broken = network_of(fork, self._context.scheduler).broken_rules()
        return [f"{each.pod}: {each.message}" for each in broken if _rule_id(each) not in self._broken_before]

    def _workloads(self, pods: Iterable[Pod]) -> Counter[str]:
        running = (pod for pod in pods if pod.spec.node_name and is_active(pod))
        return Counter(filter(None, (self._workload_of(pod) for pod in running if not follows_node(pod))))

    def _without_replicas(self, gone: list[Pod]) -> list[str]:
        return sorted(name for name, count in self._workloads(gone).items() if count >= self._replicas[name])

    def _short_budgets(self, fork: ClusterState, pods: list[Pod]) -> dict[str, BudgetShortfall]:
        """These pods' budgets that have fewer healthy pods than they require, and fewer than before."""
        budgets = {each.key: each for pod in pods for each in covering(self._state.catalog, pod)}
        short = {}
        for key, before in sorted(budgets.items()):
            after = (fork.get(PodDisruptionBudget, key) or before).status
            had = before.status.current_healthy if before.status else 0
            if after and after.current_healthy < min(after.desired_healthy, had):
                short[key] = BudgetShortfall(key, after.current_healthy, after.desired_healthy)
        return short


def _stranded(played: ScenarioResult) -> dict[str, AffectedPod | PlacementReport]:
    unplaced = {each.pod: each for each in played.placements if each.evicted_from and not each.node}
    return {**unplaced, **{each.pod: each for each in (*played.lost, *played.stuck)}}


def _explained(state: ClusterState, stranded: list[AffectedPod | PlacementReport]) -> list[AffectedPod]:
    reasons = UnplacedReasons(state)
    return [
        each
        if isinstance(each, AffectedPod)
        else AffectedPod(each.pod, each.evicted_from or "", reasons.of(each))
        for each in stranded
    ]


class OutagesRequest(QuestionRequest):
    """Fail every node, rack, zone, switch or link in turn, and rank the damage."""

    by: Annotated[
        str,
        Meta(description="node, rack, zone, region, switch, link, or a node label."),
        Input(label="Fail each"),
    ] = "node"
    only: Annotated[
        tuple[str, ...], Meta(description="Fail only these."), Input(metavar="NAME", label="Only these")
    ] = ()
    scenario: ScenarioField = None

    def in_words(self) -> str:
        return f"Each {self.by}{f' of {some(self.only)}' if self.only else ''} fails in turn"


class OutagesResult(QuestionResult):
    """The damage that each failure does."""

    by: str
    label: str | None
    harmful: int
    outages: list[Outage]
    """Worst first."""


class OutageSweep(SplitQuestion[OutagesRequest, AssessedOutage, OutagesResult]):
    """The sweep, with a piece for each failure."""

    piece = AssessedOutage

    def __init__(self, context: QuestionContext, request: OutagesRequest) -> None:
        super().__init__(context, request)
        self._prepared, warnings = prepared(context, request.scenario)
        state, scheduler = self._prepared.state, context.scheduler
        self._label, self._domains, notes = failure_domains(state, scheduler, request.by, request.only)
        self._warnings = [*warnings, *notes]
        self._assessor = OutageAssessor(self._prepared, None if len(request.only) == 1 else _PODS_NAMED)

    def costs(self) -> list[int]:
        node_pods = self._prepared.state.node_pods
        return [
            _EMPTY_OUTAGE_COST + sum(len(node_pods(name).pods) for name in domain.nodes)
            for domain in self._domains
        ]

    def answer_piece(self, index: int, progress: Progress) -> AssessedOutage:
        return self._assessor.assess(self._domains[index], progress)

    def combine(self, pieces: list[AssessedOutage]) -> OutagesResult:
        state, scheduler = self._prepared.state, self._prepared.scheduler
        outages = sorted((each.outage for each in pieces), key=attrgetter("severity"), reverse=True)
        harmful = sum(outage.harmful for outage in outages)
        placed = [pod for pod in state.catalog.all(Pod) if pod.spec.node_name]
        noticed = [*pending_note(state), *caveats(state, scheduler, placed, [])]
        warnings = distinct(self._warnings, *(each.warnings for each in pieces), noticed)
        unknowns = distinct(self._prepared.unknowns, *(each.unknowns for each in pieces))
        result = OutagesResult(
            self.request.by,
            self._label,
            harmful,
            outages,
            ok=not harmful,
            warnings=warnings,
            unknowns=unknowns,
        )
        if all(each.doubts for each in pieces if each.outage.harmful):
            result.doubts = [doubt for each in pieces if each.outage.harmful for doubt in each.doubts]
        result.states = BeforeAndAfter(self.context.state, state)
        return result


QUESTION = Question(
    "outages",
    "Outages",
    OutagesRequest,
    OutagesResult,
    OutageSweep.answer,
    ok_when="no failure strands a pod, breaks a budget or a network rule, or takes a workload down",
    activity="Trying outages",
    example={"by": "zone"},
    split=OutageSweep,
)
