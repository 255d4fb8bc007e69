from datetime import timedelta

import pytest


@pytest.fixture
def at_once(db, monkeypatch, settings, no_progress_reports):
    """Rollouts and grace periods take no time, so that `drain` sees them to their end."""
    monkeypatch.setattr("tasks.scheduling.driver.ROLLOUT_STEP", timedelta(0))
    settings.MAX_GRACE_SECONDS = 0
