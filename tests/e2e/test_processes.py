"""The service as real processes: restarts, kills, pauses and outages."""

import os
import signal
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from tests.support.builders import node, pod, priority_class
from tests.support.servers import postgresql, redis_server
from tests.support.service import Service, until

QUICK = {"STOWAGE_LEASE_SECONDS": 1.5, "STOWAGE_SWEEP_SECONDS": 0.2}
NODES, SLOTS, EXTRA = 100, 25, 20
"""The pods fill every node exactly, so a lost one leaves a gap and a doubled one an overflow."""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("faults"), **QUICK) as running:
        yield running


def begin_filling(service, name):
    """Returns once some of the pods are placed and others are not."""
    sandbox = service.cluster(name, *(node(f"n{index}", pods=str(SLOTS)) for index in range(NODES)))
    sandbox.apply(
        *(pod(f"p{index}", cpu=f"{1 + index % 97}m", memory="1Mi") for index in range(NODES * SLOTS + EXTRA))
    )
    until(lambda: service.rows(name, "count(*)", "store_attempt") != [(0,)], pause=0.005)
    return sandbox


def assert_unfinished(service, name):
    assert service.rows(name, "count(*)", "store_queueentry", "attempts = 0") != [(0,)]


def assert_filled_once(service, name, sandbox):
    placed = sandbox.settled().placements()
    assert Counter(Counter(placed.values()).values()) == {SLOTS: NODES}
    assert sandbox.count("unschedulable") == EXTRA
    decided = service.rows(name, "pod, node", "store_attempt", "outcome = 'scheduled'")
    assert sorted(decided) == sorted(placed.items())
    assert sorted(service.rows(name, "pod", "store_event", "reason = 'Scheduled'")) == [
        (key,) for key in sorted(placed)
    ]
    assert service.rows(name, "pod", "store_reservation") == []


def test_a_preemption_runs_its_course(server):
    sandbox = server.cluster(
        "preempted",
        node("n1"),
        priority_class("high", 9),
        pod("low", cpu="3", terminationGracePeriodSeconds=1),
    )
    assert until(sandbox.placements) == {"default/low": "n1"}
    sandbox.apply(pod("urgent", cpu="3", priorityClassName="high"))
    until(lambda: sandbox.placements() == {"default/urgent": "n1"})
    assert server.rows("preempted", "preemptor, node", "store_preemption") == [("default/urgent", "n1")]


def test_writers_beside_the_scheduler_never_meet_a_lock_error(server):
    sandbox = server.cluster("crowded", node("n1", cpu="100", memory="100Gi"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: sandbox.apply(pod(f"p{index}")), range(64)))
    assert len(sandbox.settled().placements()) == 64
    assert "is locked" not in server.output()


def test_killed_workers_lose_and_double_nothing(service):
    doomed = {service.child("scheduling"), service.child("binding")}
    sandbox = begin_filling(service, "killed")
    for process in doomed:
        os.kill(process, signal.SIGKILL)
    assert_unfinished(service, "killed")
    assert_filled_once(service, "killed", sandbox)


def test_a_worker_paused_past_its_lease_loses_and_doubles_nothing(service):
    worker = service.child("scheduling")
    sandbox = begin_filling(service, "paused")
    os.kill(worker, signal.SIGSTOP)
    try:
        assert_unfinished(service, "paused")
        rival = service.outlast_lease("paused")
    finally:
        os.kill(worker, signal.SIGCONT)
    assert_filled_once(service, "paused", sandbox)
    if rival:
        rival.terminate()
        assert rival.wait(30) == 0


def test_a_restart_keeps_the_queue_and_the_bindings(service):
    sandbox = service.cluster("restarted", node("n1"), pod("a"), pod("large", cpu="9")).settled()
    queue = service.rows("restarted", "*", "store_queueentry")
    assert service.stop() == 0
    assert service.query(
        "SELECT holder FROM store_lease WHERE cluster_id = (SELECT max(id) FROM store_cluster)"
    ) == [("",)]
    service.start()
    assert sandbox.apply(pod("b")).settled().placements() == {"default/a": "n1", "default/b": "n1"}
    assert service.rows("restarted", "*", "store_queueentry") == queue
    sandbox.apply(node("n2", cpu="10"))
    until(lambda: sandbox.placements().get("default/large") == "n2")


def test_a_second_start_waits_for_the_data_folder_or_the_port(service):
    second = service.spawn("up", "--port", str(service.port))
    busy = "the data folder" if service.embedded else f"port {service.port}"
    until(lambda: f"seconds for {busy}" in service.output())
    second.kill()


def test_a_bad_setting_is_named(service, monkeypatch):
    monkeypatch.setitem(service.environment, "STOWAGE_LEASE_SECONDS", "soon")
    assert service.spawn("up").wait(30) == 2
    assert "STOWAGE_LEASE_SECONDS is 'soon'" in service.output()


def test_no_process_outlives_a_killed_stowage_up(service):
    children = {service.child(role) for role in ("web", "scheduling", "binding")}
    service.process.kill()
    until(lambda: not children & set(service.processes()))


@pytest.mark.tools
def test_a_start_straight_after_a_kill_outwaits_a_request_in_flight(tmp_path):
    with Service(tmp_path) as service, socket.create_connection(("127.0.0.1", service.port)) as caller:
        caller.sendall(
            f"POST /api/v1/clusters/ HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {service.token}\r\n"
            "Content-Type: application/json\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode()
        )
        assert b"100 Continue" in caller.recv(100)
        service.process.kill()
        second = service.spawn("up", "--port", str(service.port))
        until(lambda: second.poll() is not None or service.output().count("Sign in") == 2)
        assert (second.poll(), f"seconds for port {service.port}" in service.output()) == (None, True)
        service.cluster("afterwards")


@pytest.mark.tools
def test_outages_of_redis_and_postgresql_heal_by_themselves(tmp_path):
    with (
        postgresql() as database,
        redis_server() as broker,
        Service(tmp_path, DATABASE_URL=database.url, REDIS_URL=broker.url, **QUICK) as service,
    ):
        sandbox = begin_filling(service, "outage")
        database.stop()
        assert service.client.get(f"{sandbox.path}/").status_code == 503
        database.start()
        until(lambda: answers(sandbox))
        assert_filled_once(service, "outage", sandbox)

        broker.stop()
        sandbox = service.cluster("unannounced", node("n1"), pod("a"))
        broker.start()
        assert until(sandbox.placements, 60) == {"default/a": "n1"}
        assert "starting another" not in service.output()


def answers(sandbox):
    with suppress(httpx.HTTPStatusError):
        return sandbox.count("bound") >= 0
