"""Checks fixes as a user's script would: with a JSON Patch library, on the manifest as it was typed."""

import json

import jsonpatch

from scheduler_core.planning.scenarios.model import parse_scenario
from tests.oracle.cases import key_of
from tests.support.asking import answer, state_of


def asked(cluster, manifests, **options):
    """The answer, after a round trip through JSON."""
    return json.loads(json.dumps(answer(cluster, manifests, **options)))


def with_fix(cluster, manifests, fix, index=0, **options):
    """The answer once the fix is applied to one of the manifests, which may be a workload."""
    if manifests is not None:
        manifests = list(manifests)
        patch = fix["template"]["patch"] if "template" in fix else fix.get("patch", [])
        manifests[index] = jsonpatch.apply_patch(manifests[index], patch)
    if "scenario" in fix:
        options["scenario"] = parse_scenario(fix["scenario"])
    return asked(cluster, manifests, **options)


def keeps_promise(cluster, pod, fix, **options):
    placements = with_fix(cluster, [pod], fix, **options)["placements"]
    [own] = [each for each in placements if each["pod"] == key_of(pod)]
    return (own["outcome"], own["victims"]) == (fix["outcome"], fix.get("victims", []))


def check_case(case):
    """For each pod that kube-scheduler could not place: its name, its fixes, and those that do not hold."""
    state, config = state_of(case["cluster"]), case["config"]
    pods = [each["pod"] for each in case["probes"] if each["expected"]["outcome"] == "unschedulable"]
    placements = asked(state, pods, config=config, each=True, fixes=True)["placements"] if pods else []
    found = {each["pod"]: each["fixes"] for each in placements if "fixes" in each}
    for pod in pods:
        fixes = found.get(key_of(pod), [])
        yield (
            key_of(pod),
            fixes,
            [each for each in fixes if not keeps_promise(state, pod, each, config=config)],
        )
