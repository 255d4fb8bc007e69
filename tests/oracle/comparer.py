"""Hold Stowage's answers against a recorded case, through the functions that `stowage whatif` calls."""

import json
from contextlib import nullcontext
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler_core.controllers import load, plan_apply
from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from tasks.extenders import HttpExtenders
from tests.oracle import extender
from tests.oracle.cases import key_of
from tests.oracle.differences import difference
from tests.support.asking import what_if

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def disagreements(case):
    """By pod, how Stowage's answer differs from the recorded one."""
    with extender.serving() if case["config"].get("extenders") else nullcontext("") as address:
        case = extender.replaced(case, extender.PLACEHOLDER, address) if address else case
        catalog, _ = load(read_manifests(case["cluster"], "cluster"), now=NOW)
        state, found = ClusterState(catalog), {}
        checks = (in_one_question, replayed) if case.get("sequence") else (each_alone,)
        for check in (*checks, refusals):
            with make_scheduler(case["config"], extenders=HttpExtenders(None)) as scheduler:
                for probe, got in check(state, scheduler, case["probes"]):
                    if problem := difference(probe["expected"], got):
                        found.setdefault(key_of(probe["pod"]), problem)
        return found


def admitted(probes):
    return [probe for probe in probes if probe["expected"]["outcome"] != "invalid"]


def answers(state, scheduler, probes, each):
    try:
        bundle = read_manifests([probe["pod"] for probe in probes], "pods")
        answer = what_if(state, bundle, scheduler, now=NOW, each=each, explain=True)
    except InputError as error:
        return [(probe, {"outcome": "invalid", "message": str(error)}) for probe in probes]
    placements = {each["pod"]: each for each in json.loads(b"".join(answer.json_chunks()))["placements"]}
    return [(probe, placements.get(key_of(probe["pod"]), {"outcome": "missing"})) for probe in probes]


def each_alone(state, scheduler, probes):
    return answers(state, scheduler, admitted(probes), each=True)


def refusals(state, scheduler, probes):
    for probe in probes:
        if probe["expected"]["outcome"] == "invalid":
            yield from answers(state, scheduler, [probe], each=True)


def in_one_question(state, scheduler, probes):
    """The sequence as a user would ask it, as far as both sides broke their ties alike."""
    # The recorder deletes a pod that fails, where a question would try it again after later placements.
    probes = admitted(probes)
    placed = [probe for probe in probes if probe["expected"]["outcome"] != "unschedulable"]
    results = {id(probe): got for probe, got in answers(state, scheduler, placed, each=False)}
    before = []
    for probe in probes:
        if got := results.get(id(probe)):
            before.append(probe)
        else:
            _, got = answers(state, scheduler, [*before, probe], each=False)[-1]
        yield probe, got
        if got.get("node", "") != probe["expected"].get("node", ""):
            return


def replayed(state, scheduler, probes):
    """The whole sequence, with each pod put where kube-scheduler's dice put it."""
    state = state.fork()
    for probe in admitted(probes):
        state.apply(plan_apply(state.catalog, read_manifests([probe["pod"]], "pods"), now=NOW).changes)
        decision = scheduler.decide(state, state.get(Pod, key_of(probe["pod"])))
        explanation = decision.explanation()
        got = {
            "outcome": decision.outcome,
            "node": decision.node,
            "message": decision.message,
            "victims": [victim.key for victim in decision.victims],
            "nodes": explanation.nodes() if explanation else {},
        }
        yield probe, got
        if difference(probe["expected"], got):
            return
        if decision.outcome == "scheduled":
            scheduler.reserve(RecordingCluster(state), replace(decision, node=probe["expected"]["node"]))
