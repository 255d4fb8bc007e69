"""One caller must not stop the rest: seats for heavy questions, turns, and callers that hang up."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import pytest

from api import concurrency
from api.concurrency import HEAVY_OBJECTS, OBJECTS_PER_SEAT, RunningRequest, ServerBusy
from scheduler_core.objects.interrupts import watching
from tests.api.graphql.asking import Asker, in_cluster
from tests.support.builders import deployment, node, pod
from tests.support.callers import Caller, new_cluster, with_token
from tests.support.service import Service, until
from tests.web.dashboard.visiting import Visitor

HEAVY = deployment("heavy", 30_000)


@pytest.fixture(autouse=True)
def process(monkeypatch, settings):
    """A process with four seats and no other request, in which only what a question creates is heavy."""
    settings.QUESTIONS_AT_ONCE = 4
    monkeypatch.setattr(concurrency, "_running", [])
    monkeypatch.setattr(concurrency, "_expected_until", 0)
    monkeypatch.setattr(concurrency, "SEAT_WAIT_SECONDS", 0)
    monkeypatch.setattr(concurrency, "thread_time", lambda: 0)


@pytest.fixture
def prod(db):
    return new_cluster("prod", node("n1"))


def question(asker, creating=HEAVY_OBJECTS + 1):
    request = RunningRequest()
    request.asker = asker
    request.check(creating)
    return request


def fill_seats_of(asker):
    return [question(asker), question(asker)]


def test_a_user_gets_half_of_the_seats_and_a_seat_is_free_again_when_its_question_ends():
    first, _ = fill_seats_of("ann")
    with pytest.raises(ServerBusy, match="your heavy questions"):
        question("ann")
    fill_seats_of("bob")
    with pytest.raises(ServerBusy, match="Too many heavy questions"):
        question("cy")
    first.close()
    assert question("cy").seats == 1


def test_a_question_takes_more_seats_as_it_creates_more_but_can_always_run_alone():
    request = question("ann", HEAVY_OBJECTS)
    seats = [request.seats]
    for creating in (1, OBJECTS_PER_SEAT, 3 * OBJECTS_PER_SEAT):
        request.check(creating)
        seats.append(request.seats)
    assert seats == [0, 1, 2, 2]


def test_a_question_that_creates_nothing_is_heavy_by_its_processor_time(monkeypatch):
    fill_seats_of("ann")
    request = question("ann", 1)
    monkeypatch.setattr(concurrency, "thread_time", lambda: 2 * concurrency.HEAVY_SECONDS)
    with pytest.raises(ServerBusy):
        request.check(1)


def test_a_question_waits_a_moment_for_a_seat(monkeypatch):
    first, _ = fill_seats_of("ann")
    monkeypatch.setattr(concurrency, "SEAT_WAIT_SECONDS", 60)
    monkeypatch.setattr(concurrency, "sleep", lambda _: first.close())
    assert question("ann").seats == 1


def test_long_questions_never_hold_more_threads_than_are_set_aside(monkeypatch):
    requests = [question(name, 1) for name in ("ann", "bob") * 10]
    monkeypatch.setattr(concurrency, "thread_time", lambda: 2 * concurrency.SHORT_SECONDS)
    monkeypatch.setattr(concurrency, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(concurrency, "sleep", lambda _: None)
    for each in requests:
        try:
            each.check(1)
        except ServerBusy:
            each.close()
    assert len(concurrency._running) == concurrency.most_threads() == 8


class Clock:
    """Time passes only in `sleep`, and the busy requests keep checking meanwhile."""

    def __init__(self, monkeypatch):
        self.now = self.worked = 0.0
        self.busy = []
        monkeypatch.setattr(concurrency, "monotonic", lambda: self.now)
        monkeypatch.setattr(concurrency, "thread_time", lambda: self.worked)
        monkeypatch.setattr(concurrency, "sleep", self.sleep)

    def sleep(self, seconds):
        self.now += seconds
        for each in self.busy:
            each.check()

    def pause_of(self, request):
        self.now += 0.02
        before = self.now
        request.check()
        return self.now - before


def test_a_long_request_pauses_for_a_short_one_but_not_for_ever(monkeypatch):
    clock = Clock(monkeypatch)
    long = RunningRequest()
    clock.worked = 1
    assert clock.pause_of(long) == 0
    clock.busy = [short := RunningRequest()]
    assert 0.1 <= clock.pause_of(long) < 0.11
    assert clock.pause_of(short) == 0
    short.close()
    assert clock.pause_of(long) == 0


def test_a_long_request_pauses_for_a_moment_when_another_arrives(monkeypatch):
    clock = Clock(monkeypatch)
    long = RunningRequest()
    clock.worked = clock.now = 1
    concurrency.expect_request()
    long.check()
    assert 1 < clock.now < 1.01


def test_nobody_pauses_for_a_request_that_only_waits(monkeypatch):
    clock = Clock(monkeypatch)
    long = RunningRequest()
    clock.worked = 1
    RunningRequest()
    clock.now += 1
    assert clock.pause_of(long) == 0


def test_a_heavy_what_if_is_refused_before_its_pods_are_made_and_small_requests_get_through(prod):
    fill_seats_of("operator")
    checks = []
    with watching(checks.append):
        response = prod.client.post(f"{prod.prefix}what-if/", HEAVY, "application/json")
    assert (response.status_code, response["Retry-After"]) == (429, "5")
    assert len(checks) < 100
    assert prod.post("what-if/", pod("small"))["ok"]
    assert prod.client.get("/healthz").status_code == 200
    assert "n1" in Visitor("operator").read("nodes/n1/")
    assert len(concurrency._running) == 2


def test_another_users_heavy_question_and_any_write_get_through(prod, monkeypatch):
    fill_seats_of("operator")
    monkeypatch.setattr(concurrency, "HEAVY_OBJECTS", 2)
    prod.post("what-if/", deployment("web", 3), 429)
    assert Caller(with_token("viewer")).cluster("prod").post("what-if/", deployment("web", 3))["ok"]
    prod.apply(deployment("web", 3))


def test_added_nodes_make_a_question_heavy(prod):
    fill_seats_of("operator")
    prod.post("what-if/", {"scenario": [{"addNodes": {"like": "n1", "count": 5000}}]}, 429)


def test_explained_verdicts_make_a_question_heavy(db, monkeypatch):
    wide = new_cluster("wide", *(node(f"n{number}") for number in range(50)))
    fill_seats_of("operator")
    monkeypatch.setattr(concurrency, "HEAVY_OBJECTS", 11)
    assert wide.post("what-if/", deployment("web", 10))["ok"]
    wide.post("what-if/?explain=true", deployment("web", 10), 429)


def test_an_answer_keeps_its_seat_until_it_is_sent(prod, monkeypatch):
    monkeypatch.setattr(concurrency, "HEAVY_OBJECTS", 2)
    response = prod.client.post(f"{prod.prefix}what-if/", deployment("web", 3), "application/json")
    assert [each.seats for each in concurrency._running] == [1]
    assert json.loads(response.getvalue())["ok"]
    assert concurrency._running == []


def test_graphql_refuses_the_whole_query(prod):
    fill_seats_of("viewer")
    query = in_cluster(f"whatIf(manifests: {json.dumps(json.dumps(HEAVY))}) {{ ok }}")
    response = Asker(with_token("viewer")).post(query)
    assert (response.status_code, response["Retry-After"]) == (429, "5")
    assert response.json()["errors"][0]["extensions"] == {"code": "TOO_MANY"}


def test_the_dashboard_asks_it_as_a_job_instead(prod):
    fill_seats_of("viewer")
    job = Visitor("viewer").post("what-if/", manifest=json.dumps(HEAVY)).context["job"]
    assert (job.question, job.state) == ("what-if", "waiting")


def test_a_question_stops_as_soon_as_its_caller_hangs_up(prod):
    ours, theirs = socket.socketpair()
    checks = []

    def hang_up_later(creating):
        checks.append(creating)
        if len(checks) == 500:
            theirs.close()

    with ours, watching(hang_up_later), pytest.MonkeyPatch.context() as patch:
        patch.setattr(concurrency, "_CHECK_SECONDS", 0)
        patch.setattr(concurrency, "_HANG_UP_SECONDS", 0)
        prod.client.defaults["gunicorn.socket"] = ours
        assert prod.client.post(f"{prod.prefix}what-if/", HEAVY, "application/json").status_code == 499
    assert (len(checks), concurrency._running) == (500, [])


@pytest.mark.tools
def test_a_real_server_frees_the_seat_of_a_caller_that_hangs_up(tmp_path):
    with Service(tmp_path, STOWAGE_QUESTIONS_AT_ONCE=2) as service:
        path = service.cluster("prod", node("n1")).path + "/what-if/"
        there_and_back = [{"fail": {"node": "n1"}}, {"wait": {}}] * 4000
        endless = json.dumps({"scenario": [{"apply": HEAVY}, *there_and_back]})

        def second_is(status):
            return service.client.post(path, json=deployment("web", HEAVY_OBJECTS + 1)).status_code == status

        with closing(HTTPConnection("127.0.0.1", service.port)) as first:
            first.request(
                "POST", path, endless, {**service.client.headers, "content-type": "application/json"}
            )
            until(lambda: second_is(429), 60, pause=2)
            assert service.client.post(path, json=pod("small")).json()["ok"]
        until(lambda: second_is(200))


def test_one_users_waiting_questions_leave_room_for_the_light_questions_of_others(monkeypatch):
    fill_seats_of("ann"), fill_seats_of("bob")
    for _ in range(4):
        with pytest.raises(ServerBusy):
            question("ann")  # It is not closed, so it keeps the place that it waited in.
    light = question("cy", 1)
    monkeypatch.setattr(concurrency, "thread_time", lambda: 2 * concurrency.SHORT_SECONDS)
    light.check(1)
    assert light.seats == 0
