"""Device claims in a managed cluster, beside the real claim controller and under the roles of deploy/."""

import json
from contextlib import contextmanager

import pytest

from tests.live.proxy import LOSE_REPLY, faulty
from tests.live.test_managed import condition, events, ours
from tests.live.test_mirror import SECRET, stored, stowage
from tests.support import devices
from tests.support.builders import node, pod
from tests.support.devices import DRIVER, claim, claim_template, claims, device_class, gpu, gpu_slice, request
from tests.support.jobs import gang
from tests.support.real_cluster import MIRROR, SCHEDULER
from tests.support.service import until

pytestmark = pytest.mark.tools

ROOT = "/apis/resource.k8s.io/v1"
CLAIMS = f"{ROOT}/namespaces/default/resourceclaims"
FINALIZERS = ["resource.kubernetes.io/delete-protection"]


@pytest.fixture(scope="module", autouse=True)
def claim_controller(plane):
    with plane.controller_manager(["resourceclaim-controller"]):
        yield


@pytest.fixture(autouse=True)
def tidy(plane):
    yield
    plane.clear()
    remove_claims(plane)
    for path in ("deviceclasses", "resourceslices", "namespaces/default/resourceclaimtemplates"):
        plane.api.text("DELETE", f"{ROOT}/{path}")


def served_claims(plane):
    return {each["metadata"]["name"]: each for each in plane.api.call("GET", CLAIMS)["items"]}


def remove_claims(plane, but=""):
    """As the garbage collector would."""
    for name, each in served_claims(plane).items():
        if name != but:
            plane.api.remove(each | {"apiVersion": devices.V1, "kind": "ResourceClaim"})


def holdings(plane):
    """For each allocated claim, its devices and the pods that it is reserved for."""
    statuses = [each["status"] for each in served_claims(plane).values() if "allocation" in each["status"]]
    return sorted(
        (
            [f"{one['pool']}/{one['device']}" for one in each["allocation"]["devices"]["results"]],
            sorted(one["name"] for one in each.get("reservedFor", ())),
        )
        for each in statuses
    )


def is_untouched(plane, name):
    served = served_claims(plane)[name]
    return served["status"] == {} and "finalizers" not in served["metadata"]


def opaque(value, *requests):
    return {"opaque": {"driver": DRIVER, "parameters": {"token": value}}, "requests": list(requests)}


@contextmanager
def managed(plane, real, fault):
    with faulty(plane, fault) as url:
        real.start("--manage", kubeconfig=plane.kubeconfig(SCHEDULER, server=url))
        yield
        real.stop()


def only_v1beta1(method, path):
    return 404 if path.startswith((f"{ROOT}/", f"{ROOT}beta2")) or path == ROOT else None


def test_what_is_written_is_what_kube_scheduler_writes_in_v1_and_in_v1beta1(service, plane, real):
    choice = devices.first_available("pick", request("many", 9), request("one"))
    template = claim_template("gpu", request("a"), request("b"), choice)
    template["spec"]["spec"]["devices"]["config"] = [
        opaque(SECRET),
        opaque("two", "a", "b"),
        opaque("chosen", "pick/one"),
        opaque("not chosen", "pick/many"),
    ]
    gpus = device_class(config=[{"opaque": opaque(SECRET)["opaque"]}], extendedResourceName="nvidia.com/gpu")
    plane.create(node("n1"), gpus, gpu_slice("n1", 8), template, claim("shared"))

    def written_by(scheduler):
        specs = {
            "own": claims(),
            "shares-1": claims("shared"),
            "shares-2": claims("shared"),
            "extended": {"extra": {"nvidia.com/gpu": "2"}},
        }
        for name, spec in specs.items():
            plane.api.create(pod(name, schedulerName=scheduler, **spec))
            until(lambda name=name: name in plane.placements())
        told = plane.pods()["extended"]["status"]["extendedResourceClaimStatus"]
        served = served_claims(plane)
        written = [told["requestMappings"], served[told["resourceClaimName"]]["metadata"]["annotations"]]
        for each in served.values():
            assert each["status"]["allocation"].pop("allocationTimestamp")
            consumers = [one | {"uid": ""} for one in each["status"]["reservedFor"]]
            written.append(
                (each["spec"], each["metadata"]["finalizers"], each["status"]["allocation"], consumers)
            )
        plane.api.text("DELETE", "/api/v1/namespaces/default/pods?gracePeriodSeconds=0")
        until(lambda: is_untouched(plane, "shared"), pause=0.1)
        remove_claims(plane, but="shared")
        return written

    upgraded = []
    with plane.scheduler({}, "--secure-port=0"):
        expected = written_by("default-scheduler")
    with managed(plane, real, lambda method, path: None if upgraded else only_v1beta1(method, path)):
        assert written_by("stowage") == expected
        upgraded.append(True)
        assert written_by("stowage") == expected
        assert (real.status()["warnings"], real.rows("writes", action="release-devices")) == ([], [])
    paths = [each["requestURI"] for each in plane.requests_of(SCHEDULER) if each["verb"] == "patch"]
    assert {each.split("/")[3] for each in paths if "/resourceclaims/" in each} == {"v1beta1", "v1"}
    assert SECRET not in repr((stored(service, real), real.rows("writes"), service.output()))


def test_pods_never_share_a_device_and_a_freed_one_goes_to_a_waiting_pod(plane, real):
    plane.create(
        node("n1"), node("n2"), device_class(), gpu_slice("n1", 2), gpu_slice("n2", 2), claim_template()
    )
    real.start("--manage")
    plane.create(*(ours(f"p{n}", **claims()) for n in range(7)))
    everything = [[f"n{n}/gpu-{index}"] for n in (1, 2) for index in (0, 1)]
    until(lambda: any("2 cannot allocate all claims" in each["message"] for each in real.rows("attempts")))
    for _ in range(2):
        until(lambda: len(plane.placements()) == 4, pause=0.1)
        held = holdings(plane)
        assert [given for given, _ in held] == everything
        assert {user: given[:2] for (given,), (user,) in held} == plane.placements()
        plane.api.remove(pod(min(plane.placements())))


def test_a_failed_binding_is_undone_for_a_pod_and_for_a_gang(plane, real):
    reserved = set()

    def fault(method, path):
        if "/binding" in path and "/ring-0/" not in path:
            reserved.update(
                each["metadata"]["name"]
                for each in plane.client().call("GET", CLAIMS)["items"]
                if each["status"]
            )
            return 403
        return None

    gpus = device_class(extendedResourceName="nvidia.com/gpu")
    plane.create(node("n1"), gpus, gpu_slice("n1", 4), claim("own"), claim("shared"))
    with managed(plane, real, fault):
        plane.create(
            ours("single", extra={"nvidia.com/gpu": "1"}, **claims("own")),
            *gang("ring", 2, schedulerName="stowage", **claims("shared")),
        )
        until(lambda: len(reserved) == 3)
        until(lambda: served_claims(plane).keys() == {"own", "shared"} and is_untouched(plane, "own"))
        until(lambda: "extendedResourceClaimStatus" not in plane.pods()["single"]["status"])
        until(lambda: is_untouched(plane, "shared"))
        assert plane.placements() == {}
    plane.kubectl("delete", "podgroup/ring")


def test_the_next_leader_undoes_what_a_killed_one_wrote(plane, real):
    def fault(method, path):
        if path.endswith("/binding"):
            real.replicas[0].kill()
            return 403
        return None

    plane.create(node("n1"), device_class(), gpu_slice("n1"), claim("own"))
    with managed(plane, real, fault):
        plane.create(ours("a", **claims("own")))
        real.replicas[0].wait(30)
        assert holdings(plane) == [(["n1/gpu-0"], ["a"])]
        plane.api.remove(node("n1"))
        real.start("--manage")
        until(lambda: is_untouched(plane, "own"), pause=0.1)


def test_it_backs_out_when_another_scheduler_takes_the_same_device_at_the_same_moment(plane, real):
    rival, written = devices.allocated(claim("rival"), "n1", "gpu-0"), []

    def fault(method, path):
        if path.endswith("/own/status"):
            written.append(path)
            if len(written) == 1:
                plane.client().create(rival)
                return LOSE_REPLY
        return None

    plane.create(node("n1"), device_class(), gpu_slice("n1", 2), claim("own"))
    with managed(plane, real, fault):
        plane.create(ours("racer", **claims("own")))
        until(lambda: plane.placements(), pause=0.1)
        assert holdings(plane) == [(["n1/gpu-0"], []), (["n1/gpu-1"], ["racer"])]
        note = until(lambda: events(plane, "racer").get("FailedScheduling"))["note"]
        assert note.endswith(f"device {DRIVER}/n1/gpu-0 was also given to claim default/rival")


def test_binding_conditions_are_awaited_and_a_stale_claim_is_deallocated(plane, real):
    slow = gpu(0, bindsToNode=True, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    plane.create(node("n1"), device_class(), gpu_slice("n1", [slow]))
    plane.api.create(devices.allocated(claim("own"), "gone"))

    def report(type_):
        said = {
            "type": type_,
            "status": "True",
            "reason": "Test",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        device = {"driver": DRIVER, "pool": "n1", "device": "gpu-0", "conditions": [said | {"message": ""}]}
        plane.api.patch(claim("own"), {"status": {"devices": [device]}}, "/status")

    def is_waiting():
        status = served_claims(plane)["own"]["status"]
        return holdings(plane) == [(["n1/gpu-0"], ["a"])] and "devices" not in status

    real.start("--manage")
    plane.create(ours("a", **claims("own")))
    until(is_waiting)
    report("Broken")
    until(is_waiting)
    assert plane.placements() == {}
    report("Attached")
    until(lambda: plane.placements())
    assert [row["result"] for row in real.rows("writes", action="release-devices")] == ["done"] * 2


def test_with_the_roles_of_an_older_release_only_pods_with_claims_wait(plane, real):
    plane.create(node("n1"), device_class(), gpu_slice("n1"), claim("own"))
    with managed(plane, real, lambda _, path: 403 if path.startswith(f"{ROOT}/") else None):
        plane.create(ours("claims", **claims("own")), ours("plain"))
        until(lambda: condition(plane.pods()["claims"], "PodScheduled") and plane.placements())
        assert plane.placements() == {"plain": "n1"}
        assert any("resourceslices.resource.k8s.io" in each for each in real.status()["warnings"])


def test_a_snapshot_has_the_devices_and_the_version_and_no_driver_config(plane):
    plane.create(node("n1"), device_class(config=[{"opaque": opaque(SECRET)["opaque"]}]), gpu_slice("n1"))
    saved = stowage("snapshot", "--kubeconfig", plane.kubeconfig(MIRROR))
    specs = {each["kind"]: each.get("spec") for each in json.loads(saved.stdout)["items"]}
    assert specs["KubernetesVersion"]["version"] == plane.api.call("GET", "/version")["gitVersion"]
    assert (specs["ResourceSlice"]["nodeName"], SECRET in saved.stdout, saved.stderr) == ("n1", False, "")
