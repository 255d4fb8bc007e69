import pytest

from scheduler_core.objects.errors import InputError
from scheduler_core.objects.policy import SYSTEM_PRIORITIES
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.controllers.sandbox import stored
from tests.support.asking import answer
from tests.support.builders import listing, node, pod, priority_class
from tests.support.callers import new_cluster

pytestmark = pytest.mark.django_db

SYSTEM = [stored(priority_class(name, value)) for name, value in SYSTEM_PRIORITIES.items()]
FIRST, SECOND = (
    priority_class("first", 5, globalDefault=True),
    priority_class("second", 1, globalDefault=True),
)
TAKEN = "first is the default already"


def test_a_second_default_is_refused_on_every_path():
    prod = new_cluster("prod", node("n1"), stored(FIRST), stored(priority_class("other", 1)), *SYSTEM)
    refusals = [
        prod.post("priority-classes/", SECOND, 400),
        prod.post("priority-classes/", stored(SECOND), 400),
        prod.post("objects/", SECOND, 400),
        prod.post("what-if/", listing(SECOND, pod("p")), 400),
        prod.post("what-if/", {"scenario": [{"apply": SECOND}]}, 400),
        prod.put("priority-classes/other/", {"value": 1, "globalDefault": True}, 400),
        prod.patch("priority-classes/other/", {"globalDefault": True}, 400),
    ]
    assert [TAKEN in each["detail"] for each in refusals] == [True] * len(refusals)
    prod.patch("priority-classes/first/", {"description": "still the default"})
    prod.apply(FIRST | {"globalDefault": False}, SECOND)
    prod.apply(FIRST, SECOND | {"globalDefault": False})


def test_a_dump_with_two_defaults_imports_and_the_lowest_counts():
    prod = new_cluster()
    assert "the lowest counts, which is second" in prod.apply(stored(FIRST), stored(SECOND))["warnings"][0]
    assert prod.post("pods/", pod("p"), 201)["priority"] == 1
    prod.apply(FIRST, SECOND)
    assert not prod.patch("priority-classes/first/", {"globalDefault": False})["warnings"]


def test_a_system_class_cannot_be_deleted():
    prod = new_cluster("prod", node("n1"), FIRST, *SYSTEM)
    assert "cannot be deleted" in prod.delete("priority-classes/system-node-critical/", 400)["detail"]
    prod.post("objects/?prune=true", node("n1"))
    assert prod.column("priority-classes/") == list(SYSTEM_PRIORITIES)
    scenario = parse_scenario([{"delete": {"kind": "PriorityClass", "name": "system-node-critical"}}])
    with pytest.raises(InputError, match="cannot be deleted"):
        answer([node("n1"), *SYSTEM], None, scenario=scenario)
