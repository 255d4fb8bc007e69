"""What a question does for each pod does not grow with the fleet, whatever its labels and namespaces."""

import json
import re
from functools import cache, partial
from itertools import product
from operator import truediv

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.inspection.load import placed_pods
from scheduler_core.inspection.spread import distinct_constraints
from scheduler_core.planning.context import QuestionContext
from tests.support.asking import NOW, admitted, state_of
from tests.support.builders import pod
from tests.support.fleet import fleet, manifests
from tests.support.fleet_questions import REQUESTS, ask
from tests.support.work import function_calls

SMALL, LARGE = 15, 60
RENAMINGS = {
    "Helm's labels": [],
    "other labels, one namespace": [
        (r"app\.kubernetes\.io/instance", "zz/release"),
        (r"app\.kubernetes\.io/name", "aa/chart"),
        (r"team-\d+", "team-0001"),
        (r'"2000", "pods"', '"90000", "pods"'),
    ],
}


@cache
def cluster(nodes, renaming):
    text = json.dumps(fleet(nodes))
    for old, new in RENAMINGS[renaming]:
        text = re.sub(old, new, text)
    objects = {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in json.loads(text)
    }
    return list(objects.values()), state_of(objects.values())


def first_nodes(count):
    return [f"node-{index:05}" for index in range(count)]


# Each of these asks a question, and returns how many pods, nodes or rules that dealt with.


def rollout(context, objects, amount):
    first = [each for each in objects if re.search(rf"^\D+-[1-{3 * amount}]$", each["metadata"]["name"])]
    return len(ask(context, "rollout", {"manifests": manifests(first, bump=True)}).placements)


def node_outages(context, _, amount):
    return sum(each.displaced for each in ask(context, "node outages", {"only": first_nodes(amount)}).outages)


def empty(context, _, amount):
    return len(ask(context, "empty", {"goal": "empty", "nodes": first_nodes(amount)}).moves)


def capacity(context, objects):
    ask(context, "capacity", REQUESTS["capacity"][1](objects))
    return context.state.nodes.size


def spreads(context, _):
    state = context.state
    return len([each.distribution(state) for each in distinct_constraints(placed_pods(state))])


def zone_outage(context, _):
    return ask(context, "zone outages", {"by": "zone", "only": ["eu-1a"]}).outages[0].displaced


def rebalance(context, _):
    result = ask(context, "rebalance", {})
    return len(result.moves) + len(result.unresolved)


def fixes(context, _):
    for each in context.state.catalog.pending_pods():
        context.state.delete(each.ref)
    for index in range(context.state.nodes.size // 5):
        context.state.put(admitted(context.state, pod(f"big-{index}", cpu=f"{40 + index}")))
    return sum(bool(each.fixes) for each in ask(context, "fixes", {"fixes": True}).placements)


def work(question, nodes, renaming, *amount):
    objects, state = cluster(nodes, renaming)
    with make_scheduler() as scheduler:
        context = QuestionContext(state.fork(), scheduler, NOW)
        return function_calls(partial(question, context, objects, *amount))


# Each round of a rollout counts its budget's pods among all those of the namespace.
@pytest.mark.parametrize(
    ("question", "renaming"), [(rollout, "Helm's labels"), *product([node_outages, empty], RENAMINGS)]
)
def test_one_more_pod_costs_the_same_in_a_larger_fleet(question, renaming):
    def calls_for_each(nodes):
        work(question, nodes, renaming, 1)  # It builds the indexes that later questions share.
        (calls, pods), (more_calls, more_pods) = (work(question, nodes, renaming, each) for each in (1, 3))
        return (more_calls - calls) / (more_pods - pods)

    assert calls_for_each(LARGE) < 1.3 * calls_for_each(SMALL)


@pytest.mark.parametrize("question", [capacity, spreads, zone_outage, rebalance, fixes])
def test_a_question_about_the_whole_fleet_grows_no_faster_than_its_answer(question):
    small, large = (
        truediv(*work(question, nodes, "other labels, one namespace")) for nodes in (SMALL, LARGE)
    )
    assert large < 1.3 * small
