import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.config import parse
from scheduler_core.manifests import read_document
from scheduler_core.objects.errors import InputError
from scheduler_core.planning.question import convert
from scheduler_core.planning.rebalance.policy import EvictorArgs


@pytest.mark.parametrize(
    ("word", "meaning"), [("True", True), ("yes", True), ("FALSE", False), ("off", False)]
)
def test_configurations_and_policies_read_yamls_other_booleans(word, meaning):
    assert parse(read_document(f"enableProfiling: {word}".encode(), "in")).enable_profiling is meaning
    assert convert(read_document(f"nodeFit: {word}".encode(), "in"), EvictorArgs).node_fit is meaning


def test_a_configuration_reads_a_whole_number_with_a_point():
    assert parse(read_document(b"percentageOfNodesToScore: 50.0", "in")).percentage_of_nodes_to_score == 50


@pytest.mark.parametrize("name", ["a\0", "a\x1b[31m", "a" * 254])
def test_a_profile_that_no_pod_could_name_is_refused(name):
    with pytest.raises(InputError, match="schedulerName: must be printable"):
        make_scheduler({"profiles": [{"schedulerName": name}]})
