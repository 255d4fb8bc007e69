"""A question that is answered in parts gives the bytes that it gives whole."""

from contextlib import contextmanager

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.planning import registry, splitting
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import encode, read_request
from scheduler_core.state import ClusterState
from tests.planning.clusters import asked, random_cluster, running
from tests.planning.test_comparison import BOTH
from tests.support.asking import NOW
from tests.support.builders import deployment, node, pod

OPERATOR = {"apiVersion": "example.com/v1", "kind": "Farm", "name": "farm", "uid": "1", "controller": True}
CASES = [
    ("outages", {}),
    ("outages", {"by": "zone", "scenario": {"changes": [{"drain": {"node": "n0"}}]}}),
    ("compare", {"configs": BOTH, "fromScratch": True}),
    ("compare", {"configs": BOTH, "manifests": [deployment("new", 9, cpu="1", priorityClassName="high")]}),
]


@contextmanager
def divided(question, state, document, **fields):
    """As another process would have it: with a state and a scheduler that have answered nothing."""
    with make_scheduler() as scheduler:
        context = QuestionContext(ClusterState(state.catalog), scheduler, NOW, **fields)
        yield question.divide(context, read_request(question.request, document))


def test_every_split_question_has_a_case():
    assert {each.name for each in registry.questions() if each.split} == {name for name, _ in CASES}


@pytest.mark.parametrize(("name", "document"), CASES)
def test_parts_that_are_answered_apart_combine_to_the_whole_answer(name, document, monkeypatch):
    monkeypatch.setattr(splitting, "MIN_PART_COST", 1)
    unknown = pod("farmed", cpu="100m")
    unknown["metadata"]["ownerReferences"] = [OPERATOR]
    question, state, answers = registry.get(name), running(*random_cluster(3), unknown), []
    with divided(question, state, document) as work:
        for part in work.parts():
            with divided(question, state, document) as other:
                answers.append(other.answer_part(part))
        combined = question.combine(work, answers)
    assert len(answers) > 1
    assert combined.unknowns or name == "compare"
    assert encode(combined) == encode(asked(question, state, **document))


@pytest.mark.parametrize(("nodes", "parts"), [(1, 1), (100, 1), (250, 3)])
def test_a_short_question_is_one_part_and_the_parts_cover_every_piece(nodes, parts):
    state = running(*(node(f"n{index}") for index in range(nodes)))
    with divided(registry.get("outages"), state, {}) as work:
        assert len(work.parts()) == parts
        assert [index for part in work.parts() for index in part] == list(range(nodes))
