import pytest

from tests.support.builders import node, pod, priority_class


@pytest.fixture
def preempted(prod, drain):
    victim = pod("low", cpu="3", nodeName="n1", terminationGracePeriodSeconds=0)
    prod.apply(node("n1"), priority_class("high", 10), victim, pod("vip", cpu="3", priorityClassName="high"))
    drain()
    return prod


def test_the_queue_is_in_order_of_priority_and_then_arrival(prod):
    gated = pod("held", schedulingGates=[{"name": "wait"}])
    prod.apply(priority_class("high", 10), pod("z"), pod("a"), gated, pod("vip", priorityClassName="high"))
    assert [(row["queue"], row["position"], row["pod"]) for row in prod.get("queue/")["results"]] == [
        ("active", 1, "default/vip"),
        ("active", 2, "default/z"),
        ("active", 3, "default/a"),
        ("gated", 1, "default/held"),
    ]
    assert prod.column("queue/?queue=active&page=2&page_size=2", "position") == [3]
    assert prod.get("queue/default/a/")["position"] == 3
    prod.get("queue/default/nobody/", 404)


def test_a_rejected_pod_shows_what_it_waits_for(prod, drain):
    prod.apply(node("n1"), pod("big", cpu="9"))
    drain()
    entry = prod.get("queue/default/big/")
    assert (entry["queue"], entry["attempts"], entry["rejected_by"]) == (
        "unschedulable",
        1,
        ["NodeResourcesFit"],
    )
    assert entry["backoff_until"] > entry["failed_at"]
    assert "node" in str(entry["waiting_for"]).lower()
    assert "1 Insufficient cpu" in entry["message"]


def test_a_preemption_outlives_its_pods(preempted):
    preempted.delete("pods/default/vip/")
    (found,) = preempted.get("preemptions/?victim=default/low")["results"]
    assert (found["preemptor"], found["node"], found["victims"]) == ("default/vip", "n1", ["default/low"])
    assert found["report"]["candidates"]
    assert preempted.get("preemptions/?victim=default/lo")["count"] == 0


def test_attempts_come_newest_first(preempted):
    assert preempted.column("attempts/?pod=default/vip", "outcome") == ["scheduled", "preempts"]
    assert preempted.column("attempts/?until=2001-01-01T00:00:00Z", "outcome") == []


@pytest.mark.parametrize("route", ["attempts", "events", "preemptions"])
def test_a_record_is_read_and_deleted(preempted, route):
    newest = preempted.get(f"{route}/")["results"][0]
    item = f"{route}/{newest['id']}/"
    assert preempted.get(item) == newest
    preempted.delete(item)
    preempted.get(item, 404)
    preempted.get(f"{route}/{10**30}/", 404)


def test_a_note_can_be_added_to_a_pods_events(prod):
    prod.apply(pod("p"))
    note = {"pod": "default/p", "reason": "Note", "message": "Ordered a node."}
    item = f"events/{prod.post('events/', note, 201)['id']}/"
    prod.patch(item, {"type": "Warning"})
    (event,) = prod.get("pods/default/p/describe/")["events"]
    assert (event["type"], event["message"]) == ("Warning", "Ordered a node.")
    prod.patch(item, {"pod": "default/other"}, 400)
    prod.post("events/", note | {"pod": "p"}, 400)


def test_describe_says_why_a_pod_is_pending_and_folds_repeated_events(prod, drain):
    prod.apply(node("n1"), pod("big", cpu="9"))
    drain()
    (event,) = prod.get("events/")["results"]
    prod.post("events/", event, 201)
    described = prod.get("pods/default/big/describe/")
    assert (described["state"], described["node"]) == ("unschedulable", "")
    assert described["manifest"]["metadata"]["name"] == "big"
    assert described["waiting_for"] == prod.get("queue/default/big/")["waiting_for"]
    assert [(each["reason"], each["count"]) for each in described["events"]] == [("FailedScheduling", 2)]
    assert "needs 9 cpu, 4 free" in str(described["diagnosis"])
    prod.get("pods/default/nobody/describe/", 404)


def test_describe_tells_a_preemptors_story_in_order(preempted):
    described = preempted.get("pods/default/vip/describe/?table=false")
    assert (described["state"], described["node"], described["waiting_for"]) == ("bound", "n1", [])
    assert [each["outcome"] for each in described["attempts"]] == ["preempts", "scheduled"]
    assert [each["victims"] for each in described["preemptions"]] == [["default/low"]]
