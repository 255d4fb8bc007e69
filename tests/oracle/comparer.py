"""Hold Stowage's answers against a recorded case, through the functions that `stowage whatif` calls."""

import json
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

from msgspec import convert, to_builtins
from msgspec.structs import replace

from scheduler_core.controllers import load, plan_apply
from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.cluster_version import SETTING, KubernetesVersion, release_of
from scheduler_core.objects.device_claims import claim_name, extended_claim
from scheduler_core.objects.devices import DeviceAllocation, ResourceClaim
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from tasks.extenders import HttpExtenders
from tests.oracle import extender
from tests.oracle.cases import EXTENDED, key_of
from tests.oracle.differences import difference
from tests.support.asking import what_if
from tests.support.builders import resource

NOW = datetime(2030, 1, 1, tzinfo=UTC)
# Stowage does not repeat these checks of a selector: the API server's estimate of its cost, the types of a
# list's computed items and of format()'s arguments, and conversions of constants.
UNCHECKED = ("too complex", "expected type", "error during formatting", "program instantiation failed")


def disagreements(case):
    """By pod, how Stowage's answer differs from the recorded one."""
    with extender.serving() if case["config"].get("extenders") else nullcontext("") as address:
        case = extender.replaced(case, extender.PLACEHOLDER, address) if address else case
        catalog, _ = load(read_manifests([*case["cluster"], stated_version(case)], "cluster"), now=NOW)
        state, found = ClusterState(catalog), dict(wrongly_accepted(catalog, case.get("refused", [])))
        release = release_of(catalog)
        for check in (*checks_for(case), refusals):
            with make_scheduler(case["config"], extenders=HttpExtenders(None), release=release) as scheduler:
                for probe, got in check(state, scheduler, case["probes"]):
                    if problem := difference(probe["expected"], got):
                        found.setdefault(key_of(probe["pod"]), problem)
        return found


def stated_version(case):
    spec = {"version": case.get("kubernetes", "1.34"), "featureGates": case.get("feature_gates", {})}
    return resource(KubernetesVersion.api_version, "KubernetesVersion", SETTING, spec=spec)


def checks_for(case):
    same_devices = case.get("same_devices")
    replay = partial(replayed, same_devices=same_devices, pods_stay=case.get("sequence", False))
    if case.get("sequence"):
        # Where chance picks the devices, a question's later pods would meet another cluster.
        return [replay] if same_devices is False else [in_one_question, replay]
    return [each_alone, replay] if same_devices else [each_alone]


def wrongly_accepted(catalog, claims):
    for claim in claims:
        if any(reason in claim["message"] for reason in UNCHECKED):
            continue
        manifest = {field: value for field, value in claim.items() if field != "message"}
        with suppress(InputError):
            plan = plan_apply(catalog, read_manifests([manifest], "claim"), now=NOW)
            if not any("likely to refuse it, as its compilation failed" in each for each in plan.warnings):
                yield key_of(claim), f"accepted; expected {claim['message']!r}"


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
    return answers(state, scheduler, [each for each in admitted(probes) if not frees_claim(each)], each=True)


def frees_claim(probe):
    """A question goes on to such a pod's next attempt, so only a replay shows the recorded one."""
    return "deallocation of ResourceClaim completed" in probe["expected"].get("message", "")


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


def replayed(start, scheduler, probes, same_devices, pods_stay):
    """Each pod put where kube-scheduler's dice put it, and given the devices that it got there."""
    state = start.fork()
    for probe in admitted(probes):
        expected = probe["expected"]
        if not pods_stay:
            if not expected.get("allocations") and not frees_claim(probe):
                continue
            state = start.fork()
        state.apply(plan_apply(state.catalog, read_manifests([probe["pod"]], "pods"), now=NOW).changes)
        pod = state.get(Pod, key_of(probe["pod"]))
        decision = scheduler.decide(state, pod)
        explanation = decision.explanation()
        got = {
            "outcome": decision.outcome,
            "node": decision.node,
            "message": decision.message,
            "victims": [victim.key for victim in decision.victims],
            "nodes": explanation.nodes() if explanation else {},
        }
        if decision.outcome == "scheduled" and not difference(expected, got):
            cluster = RecordingCluster(state)
            scheduler.reserve(cluster, replace(decision, node=expected["node"]))
            claims = claims_by_entry(state.catalog, pod)
            if same_devices:
                got["allocations"] = {
                    name: to_builtins(each.status.allocation) for name, each in claims.items()
                }
            for name, allocation in expected.get("allocations", {}).items() if not same_devices else ():
                status = replace(claims[name].status, allocation=read_allocation(allocation))
                cluster.put(replace(claims[name], status=status))
        yield probe, got
        if pods_stay and difference(expected, got):
            return


def read_allocation(allocation):
    """Kubernetes 1.32 writes `adminAccess: null`."""
    without_nulls = json.loads(
        json.dumps(allocation), object_hook=lambda found: {k: v for k, v in found.items() if v is not None}
    )
    return convert(without_nulls, DeviceAllocation)


def claims_by_entry(catalog, pod):
    names = {entry.name: claim_name(catalog, pod, entry) for entry in pod.spec.resource_claims}
    claims = {entry: catalog.get(ResourceClaim, f"{pod.namespace}/{name}") for entry, name in names.items()}
    return claims | ({EXTENDED: made} if (made := extended_claim(catalog, pod)) else {})
