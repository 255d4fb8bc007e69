"""Whatever is done to a valid input, the result is an answer or an InputError."""

import json
import logging
from contextlib import contextmanager, suppress
from unittest.mock import patch

import msgspec
import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.inspection.batch import batch_status
from scheduler_core.inspection.gpus import gpu_usage
from scheduler_core.manifests import read_bytes, read_document
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.question import from_json, to_json
from scheduler_core.state import ClusterState
from scheduler_core.store.models import Cluster
from scheduler_core.store.warm import Snapshot
from tasks import clusters
from tasks.analyses import questions
from tasks.scheduling.worker import SchedulingWorker
from tests.fuzz.mutating import damaged, edited, mutants, seeded
from tests.fuzz.worlds import N1, N2, WORLDS
from tests.support.asking import NOW, answer
from tests.support.builders import listing
from tests.support.networks import app, term
from tests.support.sandbox import Stored

STORED = [
    name for name, each in WORLDS.items() if "manifests" in each["request"] and each["question"] == "what-if"
]
LINKS = b"""name,source,target,latency (us),bandwidth (Gbit/s)
n1-uplink,n1,rack-1,20,25
,switch:rack-1,topology.kubernetes.io/zone=b,"0.5",100
"""


class Faults(logging.Handler):
    def __init__(self):
        super().__init__()
        self.caught = []

    def emit(self, record):
        self.caught += [record.exc_info[1]] if record.exc_info else []


@contextmanager
def no_logged_fault():
    """The scheduler survives a plugin's or a cycle's exception, and only logs it."""
    faults = Faults()
    with patch.object(logging.root, "handlers", [faults]):
        yield
    if faults.caught:
        raise AssertionError("A fault was logged.") from faults.caught[0]


def bundle(manifests):
    return read_bytes(
        json.dumps(listing(*manifests) if isinstance(manifests, list) else manifests).encode(), "in"
    )


def document(value):
    return read_document(json.dumps(value).encode(), "in")


def parts(name):
    """Mutants of a world's parts, each of the type that the front doors hold it to."""
    world = WORLDS[name]
    editable = {part: world[part] for part in ("cluster", "config", "request") if world[part]}
    typed = mutants(editable).filter(
        lambda each: all(type(each.get(k)) is type(v) for k, v in editable.items())
    )
    return typed.map(lambda each: world | each)


def asked(world):
    state = ClusterState(controllers.load(bundle(world["cluster"]), now=NOW)[0])
    cluster, question = Cluster(pk=1), registry.get(world["question"])
    stored, config = questions.storable(questions.read(cluster, question, document(world["request"])))
    request = from_json(question.request, stored | {"config": config})
    snapshot = Snapshot(state, 0, document(world["config"]) if world["config"] else None, NOW)
    with no_logged_fault(), questions.context_for(cluster, snapshot, request) as context:
        result = to_json(question.ask(context, request))
    msgspec.json.encode([result, gpu_usage(state), batch_status(state, make_scheduler())])
    return result


def scheduled(world, drain):
    """The pods' states after an import and the cycles that follow. Nothing stays in the database."""
    with transaction.atomic(), no_logged_fault():
        drain.worker.__dict__.update(SchedulingWorker("test").__dict__)
        stored = Stored("fuzz")
        clusters.set_config(stored.cluster, document(world["config"]) if world["config"] else None)
        for manifests in (world["cluster"], world["request"].get("manifests")):
            clusters.apply(stored.cluster, bundle(manifests))
            drain()
        stored.check()
        states = stored.states()
        clusters.delete(stored.cluster)
    return states


@pytest.mark.parametrize("name", WORLDS)
def test_a_mutated_question_is_answered_or_refused(name):
    assert "ok" in asked(WORLDS[name])

    @seeded(25)
    @given(parts(name))
    def check(world):
        with suppress(InputError):
            assert "ok" in asked(world)

    check()


@pytest.mark.parametrize("name", STORED)
def test_a_mutated_import_is_scheduled_or_refused(name, drain):
    assert "bound" in scheduled(WORLDS[name], drain).values()

    @seeded(4)
    @given(parts(name))
    def check(world):
        with suppress(InputError):
            scheduled(world, drain)

    check()


@seeded(100)
@given(st.just(LINKS) | damaged(LINKS) | damaged(LINKS).flatmap(damaged))
def test_a_damaged_table_of_links_is_used_or_refused(table):
    with suppress(InputError), no_logged_fault():
        state = ClusterState(controllers.load(bundle([N1, N2, app("db", on="n1")]), now=NOW)[0])
        state.apply(controllers.plan_apply(state.catalog, read_bytes(table, "links.csv"), now=NOW).changes)
        [placement] = answer(state, [app("web", term("db", maxLatency="1ms", minBandwidth="1G"))])[
            "placements"
        ]
        assert placement["outcome"] == "scheduled"


@pytest.mark.parametrize(("cpu", "evicted"), [("1", 1), ("5", 0)])
def test_a_gang_reclaims_only_if_its_min_resources_are_then_free(cpu, evicted, drain):
    world, stored = WORLDS["volcano"], Stored("prod")
    _, group, member = world["request"]["manifests"]
    stored.apply(*world["cluster"])
    stored.apply(edited(group, ("spec", "minResources", "cpu"), cpu), member)
    drain()
    assert stored.cluster.pods.filter(terminating=True).count() == evicted
    assert stored.cluster.attempts.count() < 5
