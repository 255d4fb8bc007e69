"""The feature gates that a user sets: which a version accepts, and which leave an answer in doubt."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches

from scheduler_core.objects.other_gates import OTHER_GATES
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import GATES, GateScope, Release
from scheduler_core.objects.unknowns import Unknown

_WHOLE_STAGES = ("AllAlpha", "AllBeta")
_LONGEST_NAME = 100


def gate_problems(minor: int, gates: Mapping[str, bool]) -> list[str]:
    """A sentence for each of these gates that the version would refuse."""
    release = Release(minor, tuple(sorted(gates.items())))
    return [problem for name, on in gates.items() if (problem := _problem(release, name, on))]


def _problem(release: Release, name: str, on: bool) -> str | None:
    if name in _WHOLE_STAGES:
        return f"{name} is not supported; set each feature gate by its name"
    if name not in GATES:
        return None if name in OTHER_GATES else _not_a_gate(name[:_LONGEST_NAME])
    gate, minor = GATES[name], release.minor
    if minor < gate.added:
        return f"Kubernetes {release} has no feature gate {name}; it came in 1.{gate.added}"
    if gate.removed and minor >= gate.removed:
        return f"Kubernetes {release} has no feature gate {name}; it was removed in 1.{gate.removed}"
    if not gate.can_be_set(minor) and on != gate.default(minor):
        return f"the feature gate {name} cannot be turned off from Kubernetes 1.{gate.locked} on"
    if on and release.has("GatesNeedTheirDependencies"):
        missing = " and ".join(each for each in gate.needs if not release.has(each))
        return f"the feature gate {name} needs {missing} to be on as well" if missing else None
    return None


def _not_a_gate(name: str) -> str:
    known = {each.lower(): each for each in (*OTHER_GATES, *GATES)}
    nearest = get_close_matches(name.lower(), known, n=1, cutoff=0.7)
    hint = f"; did you mean {known[nearest[0]]}?" if nearest else ""
    return f"{name!r} is not a feature gate of Kubernetes{hint}"


def unmodelled_gates(release: Release, pods: Sequence[Pod]) -> Iterator[Unknown]:
    """The gates that are set in a way that Stowage does not model, and that bear on placing these pods."""
    for name, _ in release.overrides:
        gate = GATES.get(name)
        if gate is None or gate.unmodelled is None or release.has(name) == gate.default(release.minor):
            continue
        if any(_is_in_scope(pod, gate.unmodelled) for pod in pods):
            setting, usual = ("on", "off") if release.has(name) else ("off", "on")
            message = f"it is {setting}, which is not modelled; the answer is as if it were {usual}"
            yield Unknown("unmodelled-field", f"FeatureGate {name}", message)


def _is_in_scope(pod: Pod, scope: GateScope) -> bool:
    match scope:
        case "claims":
            return bool(pod.spec.resource_claims)
        case "groups":
            return pod.spec.scheduling_group is not None
        case "volumes":
            return any(each.claim_name("") or each.portworx_volume for each in pod.spec.volumes)
        case "stateful-sets":
            return (owner := pod.metadata.controller) is not None and owner.kind == "StatefulSet"
    return True
