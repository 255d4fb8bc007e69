"""Work can be stopped inside a long computation, and stopping it harms no later question."""

import json
import sys
import threading
from functools import partial
from itertools import count, pairwise

import pytest
import yaml

from api.graphql import limits
from scheduler_core.engine import make_scheduler
from scheduler_core.inspection.model import ClusterReadModel
from scheduler_core.inspection.spread import StatedConstraint
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.objects.interrupts import Interrupted, watching
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import to_json
from tests.api.graphql.asking import Asker, in_cluster
from tests.oracle import extender
from tests.support import fleet_questions
from tests.support.asking import NOW, answer, state_of
from tests.support.builders import ZONE, deployment, listing, node, pod, spread
from tests.support.callers import new_cluster, with_token
from tests.support.fleet import fleet

PODS = listing(*(pod(f"p{number}") for number in range(100)))


def longest_stretch(work):
    """The largest share of the work's function calls between one check and the next."""
    calls, checks = count(), [0]
    with watching(lambda _: checks.append(next(calls))):
        sys.setprofile(lambda *_: next(calls))
        try:
            work()
        finally:
            sys.setprofile(None)
    checks.append(next(calls))
    return max(later - earlier for earlier, later in pairwise(checks)) / checks[-1]


@pytest.mark.parametrize(
    "work",
    [
        partial(read_bytes, json.dumps(PODS).encode(), "body"),
        partial(read_document, yaml.dump(PODS).encode(), "body"),
        lambda: answer([node("n1", cpu="999", memory="999Gi", pods="999")], [deployment("web", 400)]),
    ],
    ids=["reading_manifests", "reading_one_yaml_document", "a_what_if"],
)
def test_no_large_part_of_the_work_goes_without_a_check(work):
    work()  # The first time imports and compiles.
    assert longest_stretch(work) < 0.15


@pytest.mark.parametrize("name", ["rollout", "zone outages", "rebalance", "capacity", "fixes"])
def test_a_question_stops_half_way_and_leaves_the_shared_caches_sound(name):
    objects = fleet(3)
    document = fleet_questions.REQUESTS[name][1](objects)
    clean, shared, checks, passed = state_of(objects), state_of(objects), [], count()

    def ask(state):
        return to_json(fleet_questions.ask(QuestionContext(state, make_scheduler(None), NOW), name, document))

    def stop_half_way(_):
        if next(passed) == len(checks) // 2:
            raise Interrupted

    with watching(checks.append):
        expected = ask(clean)
    with watching(stop_half_way), pytest.raises(Interrupted):
        ask(shared)
    assert ask(shared) == expected


def test_graphqls_time_runs_out_inside_a_field(db, monkeypatch):
    apps = [{"app": f"a{number}"} for number in range(20)]
    pods = [pod(each["app"], labels=each, topologySpreadConstraints=[spread(ZONE, each)]) for each in apps]
    new_cluster("prod", node("n1", zone="a"), *pods)
    measured, measure = [], StatedConstraint.on

    def take_ten_seconds(constraint, state):
        measured.append(constraint)
        return measure(constraint, state)

    monkeypatch.setattr(StatedConstraint, "on", take_ten_seconds)
    monkeypatch.setattr(limits, "monotonic", lambda: 10 * len(measured))
    status, code, message = Asker(with_token("viewer")).error(
        in_cluster("spreadConstraints(exceeded: true) { totalCount }")
    )
    assert (status, code, "over 20 seconds" in message, len(measured)) == (400, "TOO_COMPLEX", True, 3)


def test_a_slow_extender_is_not_called_again_once_the_time_is_up(db, monkeypatch, settings):
    prod, calls = new_cluster("prod", node("n1"), node("n2")), []

    def take_200_seconds(behaviour, request):
        calls.append(request)
        return {"Nodes": request["Nodes"]}

    monkeypatch.setitem(extender.VERBS, "filter", take_200_seconds)
    monkeypatch.setattr("tasks.analyses.questions.monotonic", lambda: 200 * len(calls))
    with extender.serving() as address:
        settings.ALLOWED_EXTENDERS = [address]
        config = {"extenders": [{"urlPrefix": f"{address}/slow", "filterVerb": "filter"}]}
        refusal = prod.post("what-if/", {"manifests": [deployment("web", 8)], "config": config}, 400)
    assert ("stopped after 300 seconds" in refusal["detail"], len(calls)) == (True, 2)


def test_one_requests_slow_index_does_not_hold_up_anothers():
    state, began, done, waited = state_of([node("n1")]), threading.Event(), threading.Event(), []

    def slow_scheduler():
        began.set()
        waited.append(done.wait(10))
        return make_scheduler(None)

    slow = threading.Thread(target=lambda: ClusterReadModel(state, slow_scheduler).batch)
    slow.start()
    began.wait(10)
    assert ClusterReadModel(state, lambda: make_scheduler(None)).batch.gangs == []
    done.set()
    slow.join()
    assert waited == [True]
