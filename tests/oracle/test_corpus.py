import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.errors import InputError
from tasks.extenders import HttpExtenders
from tests.oracle.cases import CORPUS, case_name, case_paths, read_case
from tests.oracle.comparer import disagreements
from tests.oracle.configs import all_configs, read_verdicts, spreading
from tests.oracle.controlplane import CONFIG_HEADER
from tests.oracle.scenarios import FAMILIES
from tests.oracle.scenarios.devices import DEVICE_FAMILIES


@pytest.mark.parametrize("path", case_paths(CORPUS), ids=case_name)
def test_decisions_are_those_recorded_from_kube_scheduler(path):
    assert disagreements(read_case(path)) == {}


def test_the_corpus_has_every_family():
    assert {case_name(path).rpartition("-")[0] for path in case_paths(CORPUS)} >= {
        *FAMILIES,
        *DEVICE_FAMILIES,
    }


def accepts(config):
    try:
        make_scheduler(CONFIG_HEADER | config, extenders=HttpExtenders(None)).close()
    except InputError:
        return False
    return True


def test_a_configuration_is_accepted_exactly_when_kube_scheduler_starts_with_it():
    verdicts = read_verdicts()
    assert [each["config"] for each in verdicts] == all_configs()
    differing = [each["config"] for each in verdicts if accepts(each["config"]) != each["accepted"]]
    # A quoted number reads like the clean file here. Upstream reads a misspelt policy as Ignore, silently.
    assert differing == [{"parallelism": "4"}, spreading({"nodeTaintsPolicy": "Maybe"})]
