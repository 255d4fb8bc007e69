"""Fixtures for the service. Its modules are imported late, so that the engine's tests never load them."""

import django.conf
import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support.sandbox", "tests.support.service")
settings.register_profile("long", max_examples=2000, deadline=None, suppress_health_check=list(HealthCheck))


ENGINE_FOLDERS = {"controllers", "framework", "inspection", "network", "objects", "operators", "oracle"}
ENGINE_FOLDERS |= {"cel", "planning", "plugins", "scheduling", "state"}


def is_about_the_engine_alone(item):
    folder = item.nodeid.removeprefix("tests/").partition("/")[0]
    stores = item.get_closest_marker("django_db") or {"db", "server"} & set(item.fixturenames)
    return folder in ENGINE_FOLDERS and not stores


def pytest_collection_modifyitems(config, items):
    for each in filter(is_about_the_engine_alone, items):
        each.add_marker(pytest.mark.engine)
    if not django.conf.settings.EMBEDDED:
        config.hook.pytest_deselected(items=[each for each in items if each.get_closest_marker("embedded")])
        items[:] = [each for each in items if not each.get_closest_marker("embedded")]


@pytest.fixture(autouse=True)
def piped(monkeypatch):
    """Output is not fitted to a screen. pytest-xdist sets COLUMNS in its workers."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real `stowage up`, shared by the whole run. Give each test a cluster of its own."""
    from tests.support.service import Service

    with Service(tmp_path_factory.mktemp("server"), STOWAGE_SWEEP_SECONDS=0.2) as service:
        yield service


@pytest.fixture
def drain(db):
    """Call it to run scheduling and binding cycles in this process, until nothing is due."""
    from tasks import upkeep
    from tasks.binding.driver import bind_due
    from tasks.scheduling.worker import SchedulingWorker

    worker = SchedulingWorker("test")

    def run():
        for _ in range(1000):
            to_schedule, to_bind = upkeep.to_schedule(), upkeep.to_bind()
            if not (to_schedule or to_bind):
                return
            for cluster_id in to_schedule:
                worker.schedule(cluster_id)
            for cluster_id in to_bind:
                bind_due(cluster_id)
        raise AssertionError("The service never comes to rest.")

    run.worker = worker
    return run


@pytest.fixture
def no_progress_reports(monkeypatch):
    """For analyses run in the test's process: their reporting thread would be outside its transaction."""
    monkeypatch.setattr("tasks.analyses.running.REPORT_SECONDS", 3600)
