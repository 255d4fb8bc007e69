import pytest

from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.gpus import DEVICES, GPU, GpuRequest, share_of
from tests.support.builders import deployment, pod


@pytest.mark.parametrize(
    ("annotations", "extra", "message"),
    [
        *(
            ({"gpu-fraction": text}, None, "above 0 and below 1")
            for text in ("0", "1", "-0.5", "nan", "50%", "")
        ),
        *(({"gpu-memory": text}, None, "whole number of MiB") for text in ("4Gi", "0", "1.5", "9" * 30)),
        ({"gpu-fraction": "0.5", "gpu-memory": "100"}, None, "cannot be combined with gpu-fraction"),
        ({"gpu-fraction": "0.5"}, {GPU: "1"}, "cannot be combined with a request for nvidia.com/gpu"),
        ({"gpu-fraction": "0.5", "gpu-fraction-num-devices": "0"}, None, "from 1 to 1024"),
        ({"gpu-fraction-num-devices": "2"}, None, "needs gpu-fraction or gpu-memory"),
        ({DEVICES: "0,1"}, None, "a node and its device indexes"),
    ],
)
def test_a_malformed_request_is_refused_in_a_pod_and_in_a_template(annotations, extra, message):
    workload = deployment("web", 1, extra=extra)
    workload["spec"]["template"]["metadata"]["annotations"] = annotations
    for manifest in (pod("p", annotations=annotations, extra=extra), workload):
        with pytest.raises(InputError, match=f"annotations.*{message}"):
            read_manifests([manifest], "test")


def test_a_pod_that_a_cluster_already_holds_gets_a_warning_instead():
    stored = pod("p", annotations={"gpu-memory": "4Gi"}, nodeName="n")
    stored["metadata"]["uid"] = "1"
    [warning] = read_manifests([stored], "dump").warnings
    assert "gpu-memory" in warning
    assert "whole number of MiB" in warning


@pytest.mark.parametrize("text", ["0.25", ".25", " 0.250 ", "2.5e-1"])
def test_a_fraction_reads_the_same_however_it_is_written(text):
    assert share_of({"gpu-fraction": text}) == GpuRequest(1, 250_000)
