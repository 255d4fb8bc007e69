"""The fewest, or the cheapest, nodes to add so that every pod fits without evicting another."""

from collections import Counter
from math import ceil
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.inspection.device_totals import node_loads_with_devices
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX
from scheduler_core.objects.requests import Amounts
from scheduler_core.planning.afterwards import BeforeAndAfter
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.inputs import ScenarioField, pods_in_words
from scheduler_core.planning.model_gaps import contradictions
from scheduler_core.planning.node_plan.node_types import (
    MAX_TYPES,
    CandidateNodeType,
    default_types,
    hardware_of,
    in_each_zone,
)
from scheduler_core.planning.node_plan.search import Counts, NodeCountSearch, NodeOption
from scheduler_core.planning.node_plan.trials import NodeTrial, NodeTrials, UnplacedPod
from scheduler_core.planning.out_of_service import OutOfService
from scheduler_core.planning.question import (
    Input,
    Json,
    Manifests,
    QuestionRequest,
    QuestionResult,
    Result,
    convert,
    distinct,
    refusal,
    some,
    unwatched,
    within,
)
from scheduler_core.planning.registry import Question
from scheduler_core.planning.scenarios import play
from scheduler_core.planning.scenarios.model import MAX_NEW_NODES, Scenario, Step
from scheduler_core.planning.scenarios.new_nodes import NodeFactory
from scheduler_core.planning.scenarios.node_devices import (
    SIZED_NODES_WARNING,
    device_counts,
    device_fingerprint,
    lack_devices,
)
from scheduler_core.planning.simulation import Simulation
from scheduler_core.state.nodes import NodeInfo, NodeTable

__all__ = ["QUESTION", "CandidateNodeType", "NodeAddition", "NodePlanRequest", "NodePlanResult"]

_PROOF_WORK = 20_000
_PROOF_RUNS = 400


def _parse_like(text: str) -> Json:
    node, priced, price = text.partition("=")
    return {"like": node, "price": price if priced else None}


def types_in(document: object, source: str) -> list[CandidateNodeType]:
    """The document is one type, a list of types, or has the list under `nodeTypes`."""
    listed = document.get("nodeTypes", [document]) if isinstance(document, dict) else document
    with within("", source):
        if types := convert({"nodeTypes": listed}, NodePlanRequest).node_types:
            return list(types)
        raise refusal("", "lists no type of node")


class NodePlanRequest(QuestionRequest):
    """Find the fewest, or the cheapest, nodes to add so that every pod fits without evicting another."""

    manifests: Annotated[
        Manifests | None,
        Meta(
            description="The pods to fit. By default, those that the scenario displaces or the pending ones."
        ),
    ] = None
    node_types: Annotated[
        tuple[CandidateNodeType, ...],
        Meta(max_length=MAX_TYPES, description="The types to choose from. Without any, the cluster's own."),
        Input(
            ("--like",),
            "NODE[=PRICE]",
            "Like this node",
            "Add only nodes like this one.",
            parse=_parse_like,
        ),
        Input(metavar="FILE", help="Add only these types of node.", document=True, items=types_in),
    ] = ()
    scenario: ScenarioField = None

    def __post_init__(self) -> None:
        if len({each.price is None for each in self.node_types}) > 1:
            raise ValueError("nodeTypes: give a price for every type, or for none")

    def in_words(self) -> str:
        return f"Nodes for {pods_in_words(self.bundle, self.scenario)}"


class NodeAddition(Result):
    """How many nodes of one type to add."""

    name: str
    like: str | None
    zone: str | None
    count: int
    price: float | None
    allocatable: Amounts
    """Of one node, in millicores for cpu and whole units otherwise."""
    daemons: Amounts
    """What its daemon pods take of that."""
    devices: dict[str, int] = {}
    """How many devices one node has for claims, by driver."""


class NodePlanResult(QuestionResult):
    """The nodes to add, and the pods that would still not fit."""

    pods: int
    unplaced_before: int
    nodes: int
    price: float | None
    minimal: bool
    """Whether every cheaper choice of these types was ruled out."""
    add: list[NodeAddition]
    unplaced: list[UnplacedPod]
    scenario: Scenario
    """Given to a what-if with the same manifests, it repeats the proof."""
    simulations: int


class NodeOffer(NamedTuple):
    """What one new node of a type brings."""

    addition: NodeAddition
    room: Counter[str]
    """What its daemon pods leave of each resource, and of each class of devices."""
    hardware: object


def answer(context: QuestionContext, request: NodePlanRequest) -> NodePlanResult:
    trials = NodeTrials(context, request.bundle, request.scenario)
    warnings = list(request.scenario.warnings if request.scenario else ())
    with collector_paused():
        first = last = trials.run(diagnose=True)
        if not (request.bundle or request.scenario):
            warnings += contradictions(first.answer.placements)
        types = _types(context, request, first, warnings)
        offers = [_offer(first.simulation, each) for each in types]
        counts, minimal = (0,) * len(types), True
        if first.unplaced and types:
            counts, minimal = _search(trials, first, types, offers)
            last = trials.run(types, counts, diagnose=True)
    add = [replace(each.addition, count=count) for each, count in zip(offers, counts, strict=True) if count]
    if add and (idle := _cordoned(context.state.nodes, first.simulation.state.nodes)):
        warnings.append(
            f"cordoned nodes are not counted, and uncordoning may need fewer new ones: {some(idle)}"
        )
    if any(each.template for each in types) and lack_devices(last.unplaced):
        warnings.append(SIZED_NODES_WARNING)
    priced = bool(types) and types[0].price is not None
    result = NodePlanResult(
        ok=last.answer.ok,
        unknowns=last.answer.unknowns,
        pods=len(first.answer.placements),
        unplaced_before=len(first.unplaced),
        nodes=sum(counts),
        price=round(sum(each.count * (each.price or 0) for each in add), 9) if priced else None,
        minimal=minimal,
        add=add,
        unplaced=last.unplaced_with_causes(),
        scenario=trials.scenario(types, counts),
        simulations=trials.runs,
        warnings=distinct(warnings, last.other_failures(), last.answer.warnings),
    )
    result.doubts = last.answer.doubts
    result.states = BeforeAndAfter(context.state, last.simulation.state)
    return result


def _cordoned(before: NodeTable, after: NodeTable) -> list[str]:
    """The ready nodes that are cordoned both before and after the scenario."""
    names = [
        {each.node.name for each in table.infos if each.node.ready and each.node.spec.unschedulable}
        for table in (before, after)
    ]
    return sorted(set.intersection(*names))


def _types(
    context: QuestionContext, request: NodePlanRequest, first: NodeTrial, warnings: list[str]
) -> list[CandidateNodeType]:
    """The request's types or else the cluster's own, without those that would be in what has failed."""
    state = first.simulation.state
    closed = OutOfService(
        context.state.nodes, state.nodes, request.scenario.changes if request.scenario else ()
    )
    if not request.node_types:
        pods = [each.subject for each in first.answer.placements if each.subject]
        return default_types(state, closed, pods, warnings) if first.unplaced else []
    usable = []
    for index, given in enumerate(request.node_types):
        for each in in_each_zone(state.nodes, given, warnings):
            with within(f"nodeTypes[{index}]"):
                sample = next(NodeFactory(state, each).objects(each.prefix))
            if failure := closed.failure_of(sample.metadata.labels):
                name = f"like {each.like}" if each.like else f"of type {each.prefix}"
                warnings.append(f"no node {name} is added, as it would be in {failure}, which has failed")
            else:
                usable.append(each)
    return usable


def _offer(simulation: Simulation, node_type: CandidateNodeType) -> NodeOffer:
    """It is found by adding one such node."""
    context = simulation.context.fork(progress=unwatched)
    state = context.state
    alone = Simulation(context, diagnose=False, preempt=False)
    [name] = play(alone, Scenario((Step(add_nodes=node_type.times(1)),))).added_nodes
    info: NodeInfo = state.nodes.infos[state.nodes.row_of[name]]
    zone, daemons = info.node.zone or None, state.requested_on(name)
    addition = NodeAddition(
        node_type.prefix, node_type.like or None, zone, 0, node_type.price, info.allocatable, daemons
    )
    addition.devices = device_counts(state.catalog, name)
    room = Counter(info.allocatable) - Counter(daemons)
    for each in node_loads_with_devices(state, name) if addition.devices else ():
        if each.resource.startswith(CLASS_RESOURCE_PREFIX) and each.allocatable > each.requested:
            room[each.resource] = each.allocatable - each.requested
    return NodeOffer(addition, room, (hardware_of(info), device_fingerprint(state.catalog, name)))


def _search(
    trials: NodeTrials,
    first: NodeTrial,
    types: list[CandidateNodeType],
    offers: list[NodeOffer],
) -> tuple[Counts, bool]:
    rooms = [each.room for each in offers]
    largest = {name: max(room[name] for room in rooms) for room in rooms for name in room}
    ceiling = trials.most_pods(first.answer)
    options = [
        NodeOption(
            each.price or 1, sum(room[name] / largest[name] for name in room), min(each.max, ceiling), family
        )
        for each, (_, room, family) in zip(types, offers, strict=True)
    ]
    shortfall = first.shortfall()
    guess = max(ceil(amount / largest[name]) if name in largest else 0 for name, amount in shortfall.items())
    enough, hopeless = _enough(trials, types, options, max(ceil(guess / len(types)), 1))
    if hopeless >= len(first.unplaced):
        return (0,) * len(types), True

    def test(counts: Counts) -> bool:
        brought = {
            name: sum(n * room[name] for n, room in zip(counts, rooms, strict=True)) for name in shortfall
        }
        if not hopeless and any(brought[name] < amount for name, amount in shortfall.items()):
            return False
        return 0 < sum(counts) <= MAX_NEW_NODES and len(trials.run(types, counts).unplaced) <= hopeless

    search = NodeCountSearch(options, test, enough)
    search.descend()
    work, runs = trials.work + _PROOF_WORK, trials.runs + _PROOF_RUNS
    minimal = search.prove(lambda: trials.work > work or trials.runs > runs)
    return search.best, minimal


def _enough(
    trials: NodeTrials, types: list[CandidateNodeType], options: list[NodeOption], each: int
) -> tuple[Counts, int]:
    """Doubles the nodes until more would not help. Returns their counts, and how many pods are left."""
    limits = [min(option.most, MAX_NEW_NODES // len(types)) for option in options]
    while True:
        counts = tuple(min(each, limit) for limit in limits)
        trial = trials.run(types, counts)
        growable = [shape for shape, n, limit in zip(types, counts, limits, strict=True) if n < limit]
        if not (trial.unplaced and growable and trial.helped_by(growable)):
            return counts, len(trial.unplaced)
        each *= 2


_MORE_WEB = {"kind": "Deployment", "namespace": "shop", "name": "web", "replicas": 60}

QUESTION = Question(
    "node-plan",
    "Nodes to add",
    NodePlanRequest,
    NodePlanResult,
    answer,
    ok_when="the what-if succeeds with the nodes found",
    activity="Trying nodes",
    example={"scenario": {"changes": [{"scale": _MORE_WEB}]}},
)
