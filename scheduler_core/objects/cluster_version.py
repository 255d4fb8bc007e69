"""Which release of Kubernetes a cluster runs.

What is known of it is held as objects, so forks, history, exports and workers all have it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, Protocol, get_args

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.feature_gates import gate_problems
from scheduler_core.objects.meta import ClusterScopedObject, KubeObject, Model, ObjectMeta, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.releases import DEFAULT, GATES, NEWEST, OLDEST, Release

SETTING = "cluster"
"""The name of the record that a user writes."""
API_SERVER = "api-server"
"""The name of the record of the API server's /version."""
EVIDENCE = "evidence"
"""The name of the record of the gates that the cluster's objects have shown to be on."""
PINNED = "(pinned)"
"""The name of the record that holds a fork to one release, whatever its nodes do. It is never stored."""

VersionSource = Literal["request", "setting", "api-server", "kubelet", "objects", "default"]
SOURCES: tuple[VersionSource, ...] = get_args(VersionSource)

_SPLIT_FROM = {"DRADeviceTaintRules": "DRADeviceTaints"}
"""Gates whose objects were behind another gate at first."""
_VERSION = re.compile(r"[vV]?1\.([0-9]{1,3})(?:\.(?:[0-9]{1,4}|x))?(?:[-+_][-+.\w]{0,100})?")


class KubernetesVersionSpec(Model):
    """The `spec` of a KubernetesVersion."""

    version: str = ""
    feature_gates: dict[str, bool] = {}
    shown_by: dict[str, str] = {}
    """In the record of evidence: for each gate that is on, an object that shows it."""

    def over(self, other: "KubernetesVersionSpec") -> "KubernetesVersionSpec":
        """This version and these gates, and the other's where these say nothing."""
        return KubernetesVersionSpec(self.version or other.version, other.feature_gates | self.feature_gates)


class KubernetesVersion(ClusterScopedObject):
    """One record of the cluster's version and feature gates. Its name says where it comes from."""

    api_version: ClassVar[str] = "stowage.dev/v1alpha1"
    kind_id: ClassVar[str] = "KubernetesVersion"

    spec: KubernetesVersionSpec = KubernetesVersionSpec()


UNSTATED = KubernetesVersionSpec()
SETTING_REF = Ref(KubernetesVersion.kind_id, SETTING)


def is_observed(obj: KubeObject) -> bool:
    """Whether it is a record of what a real cluster said or showed, which no user made."""
    return isinstance(obj, KubernetesVersion) and obj.name != SETTING


def version_record(
    name: str, version: str = "", gates: Mapping[str, bool] | None = None
) -> KubernetesVersion:
    return KubernetesVersion(ObjectMeta(name=name), KubernetesVersionSpec(version, dict(gates or {})))


def minor_of(version: str) -> int | None:
    """33 for 1.33, v1.33.4 or v1.33.4-eks-abc. None if it is no version of Kubernetes."""
    match = _VERSION.fullmatch(version.strip())
    return int(match[1]) if match else None


def is_newer(version: str, other: str) -> bool:
    return (minor_of(version) or 0) > (minor_of(other) or 0)


def parse_version(given: object) -> str:
    """A user's version in the form 1.33. Raises ValueError."""
    # YAML and JSON read 1.30 as the number 1.3.
    text = str(given).ljust(4, "0") if isinstance(given, float) else str(given)
    if (minor := minor_of(text)) is None:
        raise ValueError(f"expected a version of Kubernetes, such as 1.{NEWEST} or v1.{DEFAULT}.3")
    return f"1.{minor}"


def parse_gates(text: str) -> dict[str, bool]:
    """Reads A=true,B=false, as Kubernetes' --feature-gates does. Raises ValueError."""
    gates = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, entry.partition("="))
        if not name or value.lower() not in ("true", "t", "1", "false", "f", "0"):
            raise ValueError(f"expected NAME=true or NAME=false, not {entry[:100]}")
        gates[name] = value.lower() in ("true", "t", "1")
    return gates


def gates_text(gates: Mapping[str, bool]) -> str:
    """The inverse of `parse_gates`."""
    return ",".join(f"{name}={str(on).lower()}" for name, on in sorted(gates.items()))


@dataclass(frozen=True)
class ClusterVersion:
    """The release that answers follow, and how it was arrived at."""

    release: Release
    reported: str
    """The version as its source has it. It may be outside those that Stowage follows."""
    source: VersionSource
    shown_by: Mapping[str, str]
    """The gates that objects show to be on, and that no user has set, each with one such object."""
    set_gates: Mapping[str, bool]
    """Those that a user has set."""
    setting: KubernetesVersionSpec

    @property
    def pin(self) -> KubernetesVersion:
        """Put into a fork, this makes `release_of` give this release from then on."""
        return version_record(PINNED, str(self.release), dict(self.release.overrides))

    @property
    def inferred(self) -> dict[str, str]:
        """Those of `shown_by` that would be off by default."""
        minor, has = self.release.minor, self.release.has
        return {
            name: by for name, by in self.shown_by.items() if has(name) and not GATES[name].default(minor)
        }

    def problems_with(self, gates: Mapping[str, bool]) -> list[str]:
        """Why this version would refuse some of these gates. A gate may rely on one that is on otherwise."""
        minor, effective = self.release.minor, dict(self.release.overrides)
        others = {name: on for name, on in effective.items() if name not in gates}
        anyway = gate_problems(minor, others)
        return [each for each in gate_problems(minor, dict(gates) | others) if each not in anyway]

    def warnings(self) -> Iterator[str]:
        release, minor = self.release, minor_of(self.reported) or 0
        if minor != release.minor:
            age, end = ("newer", "newest") if minor > NEWEST else ("older", "oldest")
            yield (
                f"Kubernetes 1.{minor} is {age} than the versions that Stowage knows; "
                f"answers follow {release}, the {end}, and can differ"
            )
        if self.source == "objects":
            gate = max(self.shown_by, key=_first_version)
            yield (
                f"the cluster is taken to run Kubernetes {release}, as {self.shown_by[gate]} uses {gate}, "
                "which no older one has; give its version to be sure"
            )
        for gate, witness in self.inferred.items():
            yield (
                f"the feature gate {gate} is off by default in {release}, but is taken to be on, "
                f"as {witness} uses it; to overrule this, set {gate}=false"
            )
        for gate, witness in self.shown_by.items():
            if _first_version(gate) > release.minor:
                yield f"{witness} uses the feature gate {gate}, which Kubernetes {release} does not have"
        for gate, on in self.set_gates.items():
            if not GATES[gate].can_be_set(release.minor) and release.has(gate) != on:
                yield f"{gates_text({gate: on})} is ignored, as Kubernetes {release} cannot be set that way"


class EditedCatalog(Protocol):
    """A catalog with edits laid over it. They are made under its release, and do not change that."""

    base: Catalog


def release_of(objects: Catalog | EditedCatalog) -> Release:
    """The release that this catalog's scheduler and controllers follow. It is cheap to call."""
    catalog = objects if isinstance(objects, Catalog) else objects.base
    if pin := catalog.get(KubernetesVersion, PINNED):
        return _release(pin.spec.version, tuple(pin.spec.feature_gates.items()))
    return catalog.derived("release", (KubernetesVersion, Node), lambda: version_of(catalog).release)


def version_of(catalog: Catalog, asked: KubernetesVersionSpec = UNSTATED) -> ClusterVersion:
    """The cluster's own version, whatever is pinned. What a request has `asked` for comes first."""
    return resolve(catalog.all(KubernetesVersion), kubelet_of(catalog), asked)


def kubelet_of(catalog: Catalog) -> str:
    return catalog.derived("newest kubelet", (Node,), lambda: newest_kubelet(catalog.all(Node)))


def newest_kubelet(nodes: Iterable[Node]) -> str:
    return newest_of({node.status.node_info.kubelet_version for node in nodes})


def newest_of(versions: Iterable[str]) -> str:
    return max(versions, key=lambda each: (minor_of(each) or 0, each), default="")


def resolve(
    records: Iterable[KubernetesVersion], kubelet: str, asked: KubernetesVersionSpec = UNSTATED
) -> ClusterVersion:
    """The one place that has the order in which the sources count."""
    specs = {each.name: each.spec for each in records}
    setting, server, evidence = (specs.get(name, UNSTATED) for name in (SETTING, API_SERVER, EVIDENCE))
    candidates: dict[VersionSource, str] = {
        "request": asked.version,
        "setting": setting.version,
        "api-server": server.version,
        "kubelet": kubelet,
        "default": f"1.{DEFAULT}",
    }
    source, reported = next(each for each in candidates.items() if minor_of(each[1]) is not None)
    minor = min(max(minor_of(reported) or 0, OLDEST), NEWEST)
    chosen = {name: on for name, on in asked.over(setting).feature_gates.items() if name in GATES}
    witnesses = {
        name: "the API server" for name, on in server.feature_gates.items() if on
    } | evidence.shown_by
    shown = {name: by for name, by in sorted(witnesses.items()) if name in GATES.keys() - chosen}
    # Kubelets may be older than the control plane, and its objects can show that.
    if source in ("kubelet", "default") and (least := max(map(_first_version, shown), default=0)) > minor:
        source, reported, minor = "objects", f"1.{least}", least
    inferred = {
        name: True for name in shown if GATES[name].can_be_set(minor) and not GATES[name].default(minor)
    }
    release = _release(f"1.{minor}", tuple((inferred | chosen).items()))
    return ClusterVersion(release, reported, source, shown, chosen, setting)


def _first_version(gate: str) -> int:
    """The first minor version that can store an object that uses the gate."""
    return GATES[_SPLIT_FROM.get(gate, gate)].added


@lru_cache(maxsize=256)
def _release(version: str, gates: tuple[tuple[str, bool], ...]) -> Release:
    """Shared, so that each works out its features once."""
    return Release(minor_of(version) or DEFAULT, tuple(sorted(gates)))
