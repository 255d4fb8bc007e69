"""`stowage describe` of nodes that have devices, and of pods that claim them."""

from tests.cli.test_describe import rows
from tests.support.device_lab import H100, LARGE, NIC, device_lab
from tests.support.devices import DRIVER

FILES = {"cluster": device_lab()}


def test_a_node_has_its_devices_and_those_that_it_reaches(run):
    lines = rows(run("describe node big"))
    assert f"gpu-0 {H100} allocated ml/train" in lines
    assert f"gpu-3 {H100} tainted xid=79:NoSchedule" in lines
    assert f"fabric/link-0 {NIC} shared shop/backup (bandwidth=15G), shop/stream (bandwidth=10G)" in lines


def test_a_pod_has_its_claims_and_their_devices(run):
    assert f"Devices: {DRIVER}/big/gpu-0 ({H100})" in rows(run("describe pod ml/train"))
    waiting = "\n".join(rows(run("describe pod ml/pretrain")))
    assert f"pair: ml/pair is waiting.\nRequests: gpu: 2 of {DRIVER}\n{LARGE}" in waiting
