"""Analyses as rows: claims, cancelling, retries, limits and retention."""

import os
import signal
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.planning.outages.question import QUESTION, OutagesRequest
from scheduler_core.store.models import Analysis
from tasks.analyses import jobs, questions, running
from tests.support.builders import deployment, node
from tests.support.sandbox import Stored
from tests.support.service import until

pytestmark = pytest.mark.usefixtures("no_progress_reports")

PAST = timezone.now() - timedelta(days=30)


@pytest.fixture
def cluster(db):
    stored = Stored("prod")
    stored.apply(node("a"), node("b"))
    return stored.cluster


def ask(cluster, by="ann"):
    return jobs.submit(cluster, QUESTION, OutagesRequest(), by, None)


def after_a_run(job):
    running.run_next()
    job.refresh_from_db()
    return job


def test_a_job_is_answered_once_however_often_the_worker_is_woken(cluster):
    job = after_a_run(ask(cluster))
    assert (job.state, job.done, job.total, job.revision, job.ok) == ("done", 2, 2, 1, True)
    assert not running.run_next()


def test_a_running_job_is_taken_over_only_when_its_claim_has_run_out(cluster):
    job = ask(cluster)
    Analysis.objects.update(
        state="running", claim="x", tries=1, claimed_until=timezone.now() + timedelta(hours=1)
    )
    assert after_a_run(job).state == "running"
    Analysis.objects.update(claimed_until=PAST)
    assert (after_a_run(job).state, job.tries) == ("done", 2)


def test_a_job_that_keeps_killing_its_worker_is_given_up(cluster):
    job = ask(cluster)
    Analysis.objects.update(state="running", tries=running.MAX_TRIES, claimed_until=PAST)
    assert (after_a_run(job).state, job.result) == ("failed", None)
    assert "died 3 times" in job.error


def test_a_worker_that_is_told_to_stop_hands_its_job_back(cluster, monkeypatch):
    monkeypatch.setattr(running, "stopping", threading.Event())
    running.stopping.set()
    job = after_a_run(ask(cluster))
    assert (job.state, job.tries) == ("waiting", 0)


def test_a_job_that_takes_too_long_fails_and_names_the_setting(cluster, settings):
    settings.ANALYSIS_SECONDS = 0
    assert "STOWAGE_ANALYSIS_SECONDS" in after_a_run(ask(cluster)).error


def test_a_fault_fails_one_job_and_shows_no_traceback(cluster, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(questions, "context_for", lambda *_, **__: 1 / 0)
        assert after_a_run(ask(cluster)).error == "The analysis failed. The worker's log has the cause."
    assert after_a_run(ask(cluster)).state == "done"


def test_the_waiting_are_capped_for_each_caller_and_for_all(cluster, settings):
    settings.WAITING_ANALYSES = 4
    first = ask(cluster)
    with pytest.raises(jobs.BacklogError, match="your analyses"):
        ask(cluster)
    for name in ("bo", "cy", "di"):
        ask(cluster, name)
    with pytest.raises(jobs.BacklogError, match="STOWAGE_WAITING_ANALYSES"):
        ask(cluster, "ed")
    jobs.cancel(first)
    assert ask(cluster, "ed").state == "waiting"


def test_old_and_surplus_results_are_dropped_but_no_unfinished_job(cluster, monkeypatch):
    waiting, surplus, kept, old = (ask(cluster) for _ in range(4))
    for job in (surplus, kept, old):
        jobs.cancel(job)
    Analysis.objects.filter(pk=old.pk).update(finished_at=PAST)
    monkeypatch.setattr(jobs, "KEPT_PER_CLUSTER", 1)
    jobs.trim(cluster)
    assert set(cluster.analyses.all()) == {waiting, kept}


def test_a_long_job_shows_progress_delays_no_pod_outlives_its_worker_and_can_be_cancelled(server):
    sandbox = server.cluster("long-job", *(node(f"n{index}", cpu="1k", pods="5000") for index in range(50)))
    endless = {"manifests": [deployment(name, 1, cpu="1m", memory="1") for name in "ab"], "limit": 100_000}
    route = server.client.post(f"{sandbox.path}/analyses/capacity/", json=endless).headers["Location"]
    until(lambda: server.client.get(route).json()["done"])
    assert sandbox.apply(deployment("web", 2)).settled().count("bound") == 2
    assert server.client.get(route).json()["state"] == "running"
    if server.embedded:  # Elsewhere the next worker would have to wait out the claim.
        os.kill(server.child("analysis"), signal.SIGKILL)
        until(lambda: server.rows("long-job", "1", "store_analysis", "tries = 2 AND done > 0"))
    second = server.client.post(f"{sandbox.path}/analyses/capacity/", json=endless).headers["Location"]
    until(lambda: server.client.get(second).json()["done"])
    assert server.client.post(f"{route}cancel/").json()["state"] == "cancelled"
    assert server.client.delete(second).status_code == 204
    # Both of the worker's slots were taken, so this one ends only if they have stopped.
    short = server.client.post(f"{sandbox.path}/analyses/outages/?wait=10", json={"only": ["n1"]})
    assert (short.status_code, short.json()["state"]) == (200, "done")
    assert server.client.get(route).json()["result"] is None
