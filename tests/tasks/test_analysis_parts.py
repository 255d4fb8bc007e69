"""An analysis in parts. A second worker is a call of `run_next` made while the first is in a piece."""

import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from scheduler_core.planning import splitting
from scheduler_core.planning.outages.question import QUESTION, OutagesRequest, OutageSweep
from scheduler_core.planning.question import encode, refusal
from scheduler_core.store import warm
from scheduler_core.store.models import Analysis, AnalysisPart, Cluster
from tasks import waking
from tasks.analyses import jobs, questions, running
from tasks.worker import record_heartbeat
from tests.support.builders import node, pod
from tests.support.sandbox import Stored

pytestmark = pytest.mark.usefixtures("no_progress_reports")

PAST = timezone.now() - timedelta(days=30)


class Killed(BaseException):
    """Ends a worker without letting it write anything more."""


class Sweep:
    """A job with a part for each of four nodes. `during` holds what happens as a piece is next begun."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(splitting, "MIN_PART_COST", 1)
        self.stored, self._monkeypatch = Stored("prod"), monkeypatch
        self.stored.apply(*(node(name) for name in "abcd"), pod("bare", nodeName="c"))
        with questions.context_for(self.stored.cluster, warm.snapshot(self.stored.cluster)) as context:
            self._whole = encode(QUESTION.ask(context, OutagesRequest()))
        self.job = self.submit()
        self.during, self.begun, self.contexts = {}, [], set()
        answer_piece = OutageSweep.answer_piece

        def watched(work, index, progress):
            self.begun.append(index)
            self.contexts.add((work.context.revision, work.context.now, work.context.warnings))
            self.during.pop(index, lambda: None)()
            return answer_piece(work, index, progress)

        monkeypatch.setattr(OutageSweep, "answer_piece", watched)

    def submit(self, **request):
        return jobs.submit(self.stored.cluster, QUESTION, OutagesRequest(**request), "ann", None)

    def another_worker(self):
        with self._monkeypatch.context() as patch:
            patch.setattr(running, "_in_hand", set())
            return running.run_next()

    def kill_in(self, index):
        def die():
            raise Killed

        self.during[index] = die
        with pytest.raises(Killed):
            running.run_next()

    def row(self):
        return Analysis.objects.get(pk=self.job.pk)

    def check_answered(self):
        job = self.row()
        assert (job.state, job.done, job.total, job.tries, job.error) == ("done", 4, 4, 1, "")
        assert encode(jobs.result_of(job)) == self._whole
        assert len(self.contexts) == 1
        assert not AnalysisPart.objects.exists()


@pytest.fixture
def sweep(db, monkeypatch):
    return Sweep(monkeypatch)


def expire_claims():
    AnalysisPart.objects.exclude(claim="").update(claimed_until=PAST)


def test_two_workers_share_the_parts_of_one_moment_while_the_cluster_changes(sweep, monkeypatch):
    def meanwhile():
        assert not running.run_next(), "a second thread of one process is no help"
        sweep.stored.apply(node("e"), pod("late", nodeName="d"))
        monkeypatch.setattr(Cluster, "cautions", ["the data is stale"])
        assert sweep.another_worker()
        assert (sweep.row().state, sweep.row().done, sweep.row().total) == ("running", 3, 4)

    sweep.during[1] = meanwhile
    running.run_next()
    assert sweep.begun == [0, 1, 2, 3]
    sweep.check_answered()


def test_only_a_dead_workers_part_is_done_again_and_only_when_its_claim_has_run_out(sweep):
    sweep.kill_in(1)
    assert running.run_next()
    assert not running.run_next()
    expire_claims()
    assert running.run_next()
    assert sweep.begun == [0, 1, 2, 3, 1]
    sweep.check_answered()


def test_a_worker_that_dies_while_combining_loses_no_part(sweep, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(OutageSweep, "combine", die)
        running.run_next()
    Analysis.objects.update(claimed_until=PAST)
    running.run_next()
    assert (sweep.row().state, sweep.begun) == ("done", [0, 1, 2, 3])


def test_a_paused_worker_can_neither_answer_nor_fail_a_part_that_it_has_lost(sweep):
    def lose_the_claim():
        AnalysisPart.objects.exclude(claim="").update(claim="another worker's")

    def lose_it_and_fail():
        lose_the_claim()
        raise refusal("", "too late")

    sweep.during = {0: lose_the_claim, 1: lose_it_and_fail}
    running.run_next()
    assert (sweep.row().state, AnalysisPart.objects.filter(answer=None).count()) == ("running", 4)
    expire_claims()
    running.run_next()
    sweep.check_answered()


def test_a_part_that_keeps_killing_its_worker_fails_the_job(sweep):
    for _ in range(splitting.MAX_TRIES):
        sweep.kill_in(0)
        expire_claims()
    running.run_next()
    assert (sweep.row().state, AnalysisPart.objects.count()) == ("failed", 0)
    assert "died 3 times" in sweep.row().error


def test_a_worker_that_is_told_to_stop_hands_back_its_part_and_keeps_those_answered(sweep, monkeypatch):
    monkeypatch.setattr(running, "stopping", threading.Event())
    sweep.during[2] = running.stopping.set
    running.run_next()
    assert list(AnalysisPart.objects.order_by("start").values_list("tries", flat=True)) == [1, 1, 0, 0]
    running.stopping.clear()
    running.run_next()
    assert sweep.begun == [0, 1, 2, 2, 3]
    sweep.check_answered()


@pytest.mark.parametrize("end", [jobs.cancel, lambda job: job.cluster.delete()])
def test_no_part_is_begun_or_kept_once_the_job_is_cancelled_or_deleted(sweep, end):
    sweep.during[1] = lambda: end(sweep.row())
    running.run_next()
    assert (sweep.begun, AnalysisPart.objects.count()) == ([0, 1], 0)
    assert not Analysis.objects.exclude(state="cancelled", result=None).exists()


def test_the_time_that_earlier_workers_took_counts_against_the_deadline(sweep, settings):
    sweep.kill_in(1)
    settings.ANALYSIS_SECONDS = sweep.row().seconds
    assert settings.ANALYSIS_SECONDS > 0
    running.run_next()
    assert (sweep.row().state, sweep.begun, AnalysisPart.objects.count()) == ("failed", [0, 1], 0)
    assert "STOWAGE_ANALYSIS_SECONDS" in sweep.row().error


def test_a_helper_gives_way_to_a_job_that_is_waiting(sweep):
    sweep.kill_in(0)
    sweep.during[1] = lambda: sweep.submit(only=("a",))
    running.run_next()
    assert sweep.begun == [0, 1]
    running.run_next()
    assert list(Analysis.objects.order_by("id").values_list("state", flat=True)) == ["running", "done"]


def test_dividing_wakes_each_analysis_worker_through_its_own_queue(sweep, monkeypatch):
    for name, role in {"one": "analysis", "two": "analysis", "other": "binding"}.items():
        record_heartbeat(name, [role])
    sent = []
    monkeypatch.setattr(waking, "_can_send", lambda: True)
    monkeypatch.setattr(waking, "send", lambda *message: sent.append(message))
    sweep.kill_in(0)
    assert [queue for task, queue in sent if task == "stowage.analyse"] == ["analysis.one", "analysis.two"]
