"""Claims are made from templates, and are released with their pods."""

from scheduler_core import controllers
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.meta import Ref
from scheduler_core.objects.pod import Pod
from tests.support.asking import NOW, state_of
from tests.support.builders import node
from tests.support.devices import claim_template, claiming_deployment, device_class, gpu_slice, holder

CLUSTER = [node("a"), device_class(), gpu_slice("a", 2), claim_template()]


def test_each_replica_gets_a_claim_that_goes_with_it():
    catalog = state_of([*CLUSTER, claiming_deployment("train", 2)]).catalog
    first, _ = pods = catalog.all(Pod)
    [gone], [kept] = (claims_of(catalog, each) for each in pods)
    catalog.apply(controllers.plan_delete(catalog, [first.ref], now=NOW).changes)
    claims = catalog.all(ResourceClaim)
    assert len(claims) == 2
    assert kept in claims
    assert gone not in claims


def test_a_claim_without_consumers_is_deallocated():
    catalog = state_of([*CLUSTER, *holder("old", "a")]).catalog
    catalog.apply(controllers.plan_delete(catalog, [Ref("Pod", "default/old")], now=NOW).changes)
    assert catalog.get(ResourceClaim, "default/old").status.allocation is None
