from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.plugins import registry
from tasks import clusters
from tests.support import moody as plugins
from tests.support.sandbox import Stored


@pytest.fixture
def box(db):
    """A cluster whose invariants are checked on the way out."""
    stored = Stored("box")
    yield stored
    stored.check()


@pytest.fixture
def moody(box, tmp_path, monkeypatch, caplog):
    monkeypatch.syspath_prepend(plugins.install(tmp_path))
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    for name, empty in {"reserved": [], "unreserved": [], "interruptions": {}}.items():
        monkeypatch.setattr(plugins.Moody, name, empty)
    clusters.set_config(box.cluster, plugins.CONFIG)
    yield plugins.Moody
    assert not plugins.Moody.interruptions
    # The engine logs a plugin's exception and carries on, which would hide a failed interruption.
    faults = [each.exc_info[1] for each in caplog.get_records("call") if each.name == "stowage.plugins"]
    assert {str(each) for each in faults} <= {"out of sorts"}


@pytest.fixture
def later(monkeypatch, drain):
    """Stops the clock. Each call moves it on by some seconds and lets the service catch up."""
    now = [timezone.now().replace(microsecond=0)]
    monkeypatch.setattr(timezone, "now", lambda: now[0])

    def advance(seconds, and_drain=True):
        now[0] += timedelta(seconds=seconds)
        if and_drain:
            drain()

    return advance
