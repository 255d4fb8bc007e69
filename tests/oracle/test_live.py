import pytest

from tests.oracle.comparer import disagreements
from tests.oracle.controlplane import ControlPlane
from tests.oracle.recorder import record
from tests.oracle.scenarios import FAMILIES, generate

pytestmark = pytest.mark.tools

SEED = 1000
PODS_PER_FAMILY = 15


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        yield running


@pytest.mark.parametrize("family", [*FAMILIES, "devices-preemption", "devices-replicas", "devices-cel"])
def test_decisions_are_those_of_a_running_kube_scheduler(plane, family):
    scenario = generate(family, SEED)
    assert disagreements(record(plane, scenario | {"pods": scenario["pods"][:PODS_PER_FAMILY]})) == {}
