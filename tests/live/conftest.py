from itertools import count

import pytest

from tests.support.real_cluster import MIRROR, SCHEDULER, RealCluster, custom_resource
from tests.support.service import Sandbox, Service, until

_numbers = count()


@pytest.fixture(scope="package")
def plane():
    gates = {"DRAExtendedResource": True, "DRADeviceBindingConditions": True}
    with RealCluster.with_gates(gates) as running:
        running.create(custom_resource("scheduling.x-k8s.io", "v1alpha1", "PodGroup", "podgroups"))
        yield running


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    settings = {"STOWAGE_SWEEP_SECONDS": 0.2, "STOWAGE_LEASE_SECONDS": 4, "STOWAGE_LOG_FORMAT": "json"}
    with Service(tmp_path_factory.mktemp("live"), **settings) as running:
        yield running


class Connected(Sandbox):
    """A real cluster under a name of its own, and the replicas that follow it."""

    def __init__(self, service, plane):
        self.name = f"real-{next(_numbers)}"
        super().__init__(service.client, self.name)
        self.replicas = []
        self._service, self._plane = service, plane

    def start(self, *flags, kubeconfig=None):
        account = SCHEDULER if "--manage" in flags and "--dry-run" not in flags else MIRROR
        kubeconfig = kubeconfig or self._plane.kubeconfig(account)
        command = ["connect", self.name, "--kubeconfig", kubeconfig, "--stale-after", "6", *flags]
        self.replicas.append(self._service.spawn(*command))
        until(lambda: self.status().get("stale") is False, 90, pause=0.1)
        return self

    def status(self):
        return self.client.get(f"{self.path}/live/").json()

    def pause(self, paused=True):
        self.client.patch(f"{self.path}/live/", json={"paused": paused}).raise_for_status()

    def stop(self):
        for each in self.replicas:
            each.terminate()
        return [each.wait(30) for each in self.replicas]


@pytest.fixture
def real(service, plane):
    connected = Connected(service, plane)
    logged = len(service.output())
    yield connected
    connected.stop()
    plane.clear()
    print(output := service.output()[logged:])
    assert "Traceback" not in output
