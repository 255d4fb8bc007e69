"""The short form of `python -m benchmarks.faults`, and proof that its audit notices each kind of damage."""

from dataclasses import replace
from fractions import Fraction

import pytest

from tests.e2e.faults import audit
from tests.e2e.faults.evidence import Revision, Row
from tests.e2e.faults.run import run_faults
from tests.e2e.faults.strikes import STRIKES
from tests.e2e.faults.workload import Workload

pytestmark = pytest.mark.tools

SEED, PODS = 1, 5000


@pytest.fixture(scope="module")
def workload():
    return Workload(SEED, PODS)


@pytest.fixture(scope="module")
def outcome(workload):
    return run_faults(workload, SEED, print)


def test_every_fault_strikes_mid_work_and_nothing_is_lost(workload, outcome):
    struck, evidence = outcome
    assert struck == STRIKES.keys()
    assert evidence.victims
    assert sum(len(job.interrupted) for job in evidence.jobs) >= 2
    assert {claim: each for claim, each in audit.Audit(workload, evidence).breaches.items() if each} == {}


def family(evidence, prefix, placed=True):
    rows = evidence.rows.values()
    return [row.pod for row in rows if row.pod.name.startswith(prefix) and row.pod.holds_room == placed]


def committed(evidence, pods, author="scheduler"):
    """As if one more revision had stored these pods."""
    revision = Revision(evidence.log[-1].number + 1, author, {}, [(pod.name, pod) for pod in pods])
    rows = {pod.name: Row(pod, "bound" if pod.node else "unschedulable", "no room") for pod in pods}
    return replace(evidence, log=[*evidence.log, revision], rows=evidence.rows | rows)


def lose_a_pod(evidence, prefix="plain"):
    name = family(evidence, prefix)[0].name
    return replace(evidence, rows={key: row for key, row in evidence.rows.items() if key != name})


def lose_a_replica(evidence):
    return lose_a_pod(evidence, "deployment")


def forget_a_reason(evidence):
    pod = family(evidence, "contestedpod", placed=False)[0]
    return replace(evidence, rows=evidence.rows | {pod.name: Row(pod, "unschedulable", "")})


def strand_a_pod(evidence):
    return committed(evidence, [family(evidence, "plain")[0]._replace(node="")])


def strand_the_queued_jobs(evidence):
    return committed(
        evidence, [pod._replace(node="", admitted=False) for pod in family(evidence, "queuedjob")]
    )


def bind_again(evidence):
    return replace(evidence, bindings=[*evidence.bindings, evidence.bindings[0]])


def move_a_pod(evidence):
    return committed(evidence, [family(evidence, "plain")[0]._replace(node="n-storage0")])


def crowd_a_node(evidence):
    return committed(evidence, [pod._replace(node="n-open0") for pod in family(evidence, "plain")[:111]])


def delete_a_node_and_keep_its_pods(evidence):
    revision = Revision(evidence.log[-1].number + 1, "user", {family(evidence, "plain")[0].node: False}, [])
    return replace(evidence, log=[*evidence.log, revision])


def crowd_a_link(evidence):
    return committed(evidence, [pod._replace(node="n-open0") for pod in family(evidence, "client")[:6]])


def crowd_a_device(evidence):
    one, other, *_ = family(evidence, "gpupod")
    return committed(evidence, [other._replace(node=one.node, devices=one.devices, share=Fraction(1))])


def admit_everything(evidence):
    pod = family(evidence, "queuedjob")[0]
    copies = [pod._replace(name=f"extra{index}", node="", admitted=True) for index in range(100)]
    return committed(evidence, copies)


def unbind_most_of_a_gang(evidence, author="binder"):
    first = family(evidence, "volcanojob")[0]
    return committed(
        evidence, [pod._replace(node="") for pod in family(evidence, f"{first.family}-")[1:]], author
    )


def split_a_gang_for_a_while(evidence):
    return committed(unbind_most_of_a_gang(evidence, "scheduler"), family(evidence, "volcanojob"))


def keep_a_reservation(evidence):
    return replace(evidence, reserved=["default/plain0x0"])


def lose_the_queue(evidence):
    return replace(evidence, queued=set())


def with_struck_job(evidence, change):
    job = next(each for each in evidence.jobs if each.interrupted)
    return replace(evidence, jobs=[job._replace(**change(job))])


def end_a_job_twice(evidence):
    return with_struck_job(evidence, lambda job: {"endings": job.endings * 2})


def lose_an_outage(evidence):
    return with_struck_job(
        evidence, lambda job: {"result": job.result | {"outages": job.result["outages"][1:]}}
    )


def answer_a_part_twice(evidence):
    return with_struck_job(evidence, lambda job: {"parts": job.parts | {0: [2, 3]}})


def let_a_lost_claim_answer(evidence):
    return with_struck_job(evidence, lambda job: {"parts": {part: [1] for part in job.parts}})


def keep_a_part(evidence):
    return with_struck_job(evidence, lambda job: {"parts_left": 1})


@pytest.mark.parametrize(
    ("damage", "claim"),
    [
        (lose_a_pod, audit.ACCOUNTED),
        (lose_a_replica, audit.ACCOUNTED),
        (forget_a_reason, audit.ACCOUNTED),
        (strand_a_pod, audit.STRANDED),
        (strand_the_queued_jobs, audit.STRANDED),
        (bind_again, audit.ONCE),
        (move_a_pod, audit.ONCE),
        (crowd_a_node, audit.LIMITS["node"]),
        (delete_a_node_and_keep_its_pods, audit.LIMITS["node"]),
        (crowd_a_link, audit.LIMITS["link"]),
        (crowd_a_device, audit.LIMITS["device"]),
        (admit_everything, audit.LIMITS["quota"]),
        (unbind_most_of_a_gang, audit.GANGS),
        (split_a_gang_for_a_while, audit.GANGS),
        (keep_a_reservation, audit.RESERVATIONS),
        (lose_the_queue, audit.AGREEMENT),
        (end_a_job_twice, audit.ANALYSES),
        (lose_an_outage, audit.ANALYSES),
        (answer_a_part_twice, audit.PARTS),
        (let_a_lost_claim_answer, audit.PARTS),
        (keep_a_part, audit.PARTS),
    ],
)
def test_the_audit_notices(workload, outcome, damage, claim):
    assert audit.Audit(workload, damage(outcome[1])).breaches[claim]
