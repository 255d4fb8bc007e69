import pytest

from scheduler_core.objects.pod import RUN_FOR
from tasks.binding.driver import bind_due
from tests.support.builders import node, pod, resource

CHEERED_UP = node("n1", labels={"mood": "good"})


def test_a_reserved_pod_takes_room_before_it_is_bound(box, drain):
    box.apply(node("n1"), pod("a", cpu="3"), pod("b", cpu="3"))
    drain.worker.schedule(box.id)
    assert (box.states(), box.pod("a").node) == ({"a": "binding", "b": "unschedulable"}, "n1")


def test_a_second_delivery_does_nothing(box, drain, moody):
    box.apply(node("n1"), pod("a"))
    drain.worker.schedule(box.id)
    drain.worker.schedule(box.id)
    moody.interruptions["post-bind"] = lambda: bind_due(box.id)
    bind_due(box.id)
    bind_due(box.id)
    assert (box.states(), box.cluster.attempts.count(), box.cluster.events.count()) == ({"a": "bound"}, 1, 1)


def test_a_task_that_stalls_past_its_claim_is_replaced_and_then_ignored(box, drain, later, moody, settings):
    box.apply(node("n1"), pod("a"))
    drain.worker.schedule(box.id)
    moody.interruptions["post-bind"] = lambda: later(settings.LEASE_SECONDS + 1)
    bind_due(box.id)
    assert (box.states(), box.cluster.events.count()) == ({"a": "bound"}, 1)


def test_a_pod_replaced_during_its_binding_is_not_taken_for_the_new_one(box, drain, moody):
    box.apply(node("n1"), pod("a"))
    drain.worker.schedule(box.id)
    moody.interruptions["post-bind"] = lambda: (box.delete("Pod", "default/a"), box.apply(pod("a", cpu="9")))
    bind_due(box.id)
    drain()
    assert (box.states(), box.cluster.reservations.count()) == ({"a": "unschedulable"}, 0)
    assert not box.cluster.events.filter(reason="Scheduled").exists()


@pytest.mark.parametrize(("stage", "state"), [("permit", "waiting"), ("pre-bind", "binding")])
def test_a_waiting_pod_holds_its_room_until_it_is_allowed(box, moody, later, stage, state):
    box.apply(node("n1"), pod("a", cpu="3", labels={stage: "wait"}), pod("b", cpu="3"))
    later(0)
    later(29)
    assert box.states() == {"a": state, "b": "unschedulable"}
    assert "Moody" in box.pod("a").message
    box.apply(CHEERED_UP)
    later(0.5)
    assert (box.pod("a").state, box.cluster.attempts.filter(pod="default/a").count()) == ("bound", 1)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ("permit", "0/1 nodes are available: 1 rejected due to timeout after waiting 30s at plugin Moody."),
        ("pre-bind", 'running PreBind plugin "Moody": context deadline exceeded'),
    ],
)
def test_a_wait_that_runs_out_frees_the_room_for_another(box, moody, later, stage, message):
    box.apply(node("n1"), pod("a", cpu="3", labels={stage: "wait"}), pod("b", cpu="3"))
    later(0)
    later(30)
    assert (box.nodes(), moody.unreserved) == ({"a": "", "b": "n1"}, [("default/a", "kept")])
    assert box.cluster.events.filter(pod="default/a").earliest("id").message == message
    assert "startTime" not in box.pod("a").manifest.get("status", {})


def test_time_spent_waiting_is_no_part_of_a_run(box, moody, later):
    box.apply(node("n1"), pod("a", labels={"permit": "wait"}, annotations={RUN_FOR: "5s"}))
    later(0)
    later(10)
    box.apply(CHEERED_UP)
    later(0.5)
    later(4)
    assert box.states() == {"a": "bound"}
    later(1)
    assert box.states() == {"a": "finished"}


def test_a_rejection_at_permit_waits_for_an_event(box, moody, later):
    box.apply(node("n1"), pod("a", labels={"permit": "reject"}))
    later(0)
    later(20)
    entry = box.entry("a")
    assert (entry.queue, entry.attempts, entry.rejected_by) == ("unschedulable", 1, ["Moody"])
    box.apply(CHEERED_UP)
    later(0)
    assert (box.states(), box.cluster.attempts.latest("id").number) == ({"a": "bound"}, 2)


def test_an_edit_made_while_a_pod_is_being_unreserved_is_kept(box, moody, drain, later):
    box.apply(node("n1"), pod("a", labels={"pre-bind": "reject"}))
    drain.worker.schedule(box.id)
    moody.interruptions["unreserve"] = lambda: box.apply(pod("a", labels={"pre-bind": "reject", "team": "x"}))
    later(0)
    assert (box.nodes(), box.pod("a").labels["team"]) == ({"a": ""}, "x")


def test_a_failed_bind_is_retried_with_its_reservation_kept(box, moody, later):
    box.apply(node("n1"), pod("a", labels={"pre-bind": "throw"}), pod("b"))
    later(0)
    later(1)
    assert (box.states(), box.cluster.reservations.get().retries) == ({"a": "binding", "b": "bound"}, 2)
    box.apply(CHEERED_UP)
    later(2)
    assert (box.pod("a").state, box.cluster.attempts.count(), moody.unreserved) == ("bound", 2, [])


def test_at_the_bind_timeout_the_pod_is_unreserved_and_queued_again(box, moody, later):
    box.apply(node("n1"), pod("a", labels={"pre-bind": "throw"}))
    later(0)
    later(599)
    assert box.states() == {"a": "binding"}
    later(1)
    assert (box.states(), box.nodes(), box.entry("a").attempts) == ({"a": "backoff"}, {"a": ""}, 1)
    box.apply(CHEERED_UP)
    later(2)
    assert box.states() == {"a": "bound"}


def test_deleting_a_waiting_pod_runs_unreserve(box, moody, later):
    box.apply(node("n1"), pod("a", labels={"permit": "wait"}))
    later(0)
    box.delete("Pod", "default/a")
    later(0)
    assert (moody.unreserved, box.cluster.reservations.count()) == ([("default/a", "kept")], 0)


def test_a_pod_finished_before_its_binding_stays_finished(box, drain):
    box.apply(node("n1"), pod("a"))
    drain.worker.schedule(box.id)
    box.finish("default/a")
    drain()
    assert box.states() == {"a": "finished"}


def test_a_claim_is_provisioned_on_the_chosen_node_and_the_pod_binds(box, later):
    storage = resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "disks",
        provisioner="disks.example.com",
        volumeBindingMode="WaitForFirstConsumer",
    )
    spec = {
        "storageClassName": "disks",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    claim = resource("v1", "PersistentVolumeClaim", "data", "default", spec=spec)
    box.apply(
        node("n1"),
        storage,
        claim,
        pod("a", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
    )
    later(0)
    later(1)
    assert box.states() == {"a": "bound"}
    assert box.cluster.other_objects.get(kind="PersistentVolumeClaim").manifest["spec"]["volumeName"]
