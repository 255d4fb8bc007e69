"""Finds the objects that people name in a form, in any of the ways that they write them."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from scheduler_core.inspection.workloads import WorkloadIndex, is_called
from scheduler_core.manifests.schema import did_you_mean, nearest
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.custom import CustomResource, original_ref
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import Labels, Ref
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.planning.question import Json, some
from scheduler_core.state import ClusterState
from web.dashboard.forms.suggestions import kind_in_requests, node_groups

T = TypeVar("T")

_STANDARD_PREFIXES = ("topology.kubernetes.io/", "node.kubernetes.io/", "kubernetes.io/")
_CHOICES_SHOWN = 8
_MOST_COMPARED = 5000
_MOST_QUOTED = 320
_NAMESPACE_FLAG = re.compile(r"(?:^|\s)(?:-n|--namespace)[ =]+(\S+)")
_SHORT_KINDS = {
    "po": "Pod",
    "no": "Node",
    "ns": "Namespace",
    "svc": "Service",
    "pdb": "PodDisruptionBudget",
    "pvc": "PersistentVolumeClaim",
    "pv": "PersistentVolume",
    "hpa": "HorizontalPodAutoscaler",
    "link": "TopologyLink",
}


class NameReading(NamedTuple):
    """One thing that a typed name may mean. Its kind and namespace are empty if they were not typed."""

    kind: str
    namespace: str
    name: str

    @property
    def ref(self) -> Ref:
        is_namespaced = self.kind not in KINDS or KINDS[self.kind].namespaced
        return Ref(self.kind, f"{self.namespace or 'default'}/{self.name}" if is_namespaced else self.name)

    def matches(self, ref: Ref) -> bool:
        namespace, _, name = ref.key.rpartition("/")
        return name == self.name and self.kind in ("", ref.kind) and self.namespace in ("", namespace)


class NameResolver:
    """Its methods raise ValueError, with the choices or the nearest name.

    The question's own changes may make objects of the kinds in `may_be_made`. If the cluster lacks such an
    object, its full name is taken on trust, and the question checks it.
    """

    def __init__(self, load: Callable[[], ClusterState], may_be_made: Collection[str] = ()) -> None:
        self._load = load
        self._may_be_made = may_be_made

    @cached_property
    def _state(self) -> ClusterState:
        return self._load()

    def object(self, text: str, kinds: Collection[str]) -> Ref:
        """`web`, `shop/web`, `deploy/web`, `deploy/web -n shop` or `Deployment shop/web`."""
        return self._among(text, {kind: self._keys(kind) for kind in kinds})

    def workload(self, text: str) -> str:
        """As `WorkloadIndex` names it. It may be of any kind, or known only from its pods."""
        index = WorkloadIndex(self._state.catalog)
        if index.pods_named(text):
            return text
        return str(self._among(text, grouped((each.kind, each.key) for each in index.all)))

    def _among(self, text: str, known: Mapping[str, list[str]]) -> Ref:
        """`known` has the keys of each kind."""
        kinds = known.keys()
        readings = list(_readings(text, kinds))
        names = {each.name for each in readings}
        namesakes = sorted(
            Ref(kind, key) for kind in kinds for key in known[kind] if key.rpartition("/")[2] in names
        )
        found = [each for each in namesakes if any(reading.matches(each) for reading in readings)]
        for each in (each for each in readings if each.kind):
            # A kind in full and no namespace mean the default namespace, as in a manifest.
            is_exact = each.namespace or _words(text)[0] == each.kind.lower()
            if (is_exact and each.ref in found) or (not found and each.kind in self._may_be_made):
                return each.ref
        if not found:
            raise ValueError(_not_found(text, namesakes, known))
        return _only(text, found)

    def pending_pod(self, text: str) -> str:
        key = self.object(text, [Pod.kind]).key
        if (pod := self._state.get(Pod, key)) and not pod.pending:
            raise ValueError(f"{key} is not pending.")
        return key

    def node(self, text: str) -> str:
        """`n2` or `node/n2`. The first part of a long host name will do too."""
        name = re.sub(r"^(?:nodes?|no)/", "", text.lower())
        if self._state.get(Node, name):
            return name
        names = self._state.nodes.names
        if found := [each for each in names if each.partition(".")[0] == name]:
            return _only(text, found)
        if Node.kind in self._may_be_made:
            return name
        keys = [key for key, values in node_groups(self._state).items() if name in values]
        hint = (
            f"; it is a value of the label {keys[0]}" if keys else did_you_mean(name, names[:_MOST_COMPARED])
        )
        raise ValueError(_sentence(f"The cluster has no node {text[:_MOST_QUOTED]}{hint}"))

    def zone(self, text: str) -> str:
        """One of the cluster's zones, if it has any. A slip would be a new zone for spread rules."""
        zones = sorted({info.node.zone for info in self._state.nodes.infos} - {""}) if text else []
        if zones and text not in zones:
            raise ValueError(f"Choose from {some(zones, _CHOICES_SHOWN)}. For a new zone, use YAML.")
        return text

    def labels(self, labels: Labels) -> Labels:
        """Labels that some node has. A key may lack its prefix, as in `zone=a`."""
        nodes = [info.node.metadata.labels for info in self._state.nodes.infos]
        keys = set[str]().union(*nodes)
        full = {_full_key(key, keys): value for key, value in labels.items()}
        if len(full) < len(labels):
            raise ValueError("A label is given twice.")
        if Node.kind in self._may_be_made or any(full.items() <= each.items() for each in nodes):
            return full
        for key, value in full.items():
            if key not in keys:
                raise ValueError(
                    _sentence(f"No node has the label {key[:_MOST_QUOTED]}{did_you_mean(key, keys)}")
                )
            if value not in (values := {each[key] for each in nodes if key in each}):
                others = some(sorted(values), _CHOICES_SHOWN)
                raise ValueError(f"No node has {key}={value[:_MOST_QUOTED]}. Its values are {others}.")
        raise ValueError("No node has all of these labels.")

    def _keys(self, kind: str) -> list[str]:
        catalog = self._state.catalog
        if kind in KINDS:
            return [each.key for each in catalog.all(KINDS[kind])]
        refs = map(original_ref, catalog.all(CustomResource))
        return [each.key for each in refs if kind_in_requests(each.kind) == kind]


def as_fields(ref: Ref) -> Json:
    """The kind, namespace and name, as a request has them."""
    namespace, _, name = ref.key.rpartition("/")
    return {"kind": ref.kind, "name": name} | ({"namespace": namespace} if namespace else {})


def _only(text: str, found: Sequence[T]) -> T:
    if len(found) > 1:
        raise ValueError(f"Which {text}? It could be {some(list(map(str, found)), _CHOICES_SHOWN)}.")
    return found[0]


def _full_key(key: str, keys: set[str]) -> str:
    longer = [] if key in keys else sorted(each for each in keys if each.endswith(f"/{key}"))
    # The labels of a cloud's disks and the old beta labels repeat the standard ones.
    standard = [each for each in longer if each.startswith(_STANDARD_PREFIXES)]
    return _only(key, standard or longer or [key])


def _words(text: str) -> list[str]:
    return _NAMESPACE_FLAG.sub("", text.lower()).replace("/", " ").split() or [""]


def _kind_called(word: str, kinds: Collection[str]) -> str:
    word = _SHORT_KINDS.get(word, word)
    called = (kind for kind in kinds if is_called(kind, word if kind in KINDS else word.partition(".")[0]))
    return next(called, "")


def _readings(text: str, kinds: Collection[str]) -> Iterator[NameReading]:
    """`jobs/x` has two: a Job, or anything in the namespace jobs."""
    flag = _NAMESPACE_FLAG.search(text.lower())
    namespace, (*before, name) = flag[1] if flag else "", _words(text)
    if len(before) in (1, 2) and (kind := _kind_called(before[0], kinds)):
        yield NameReading(kind, before[1] if before[1:] else namespace, name)
    if not before or (len(before) == 1 and "/" in text and not flag):
        yield NameReading("", before[0] if before else namespace, name)


def _not_found(text: str, namesakes: list[Ref], known: Mapping[str, list[str]]) -> str:
    kinds, (first, *rest) = list(known), _words(text)
    if kinds and rest and (other := _kind_called(first, KINDS)) and other not in kinds:
        return f"A {other} will not do here. These kinds will: {', '.join(kinds)}."
    if namesakes:
        hint = f"; did you mean {some(list(map(str, namesakes)), _CHOICES_SHOWN)}?"
    else:
        refs = islice((Ref(kind, key) for kind in kinds for key in known[kind]), _MOST_COMPARED)
        by_name = {each.key.rpartition("/")[2]: str(each) for each in refs}
        meant = nearest([first, *rest][-1], by_name, cutoff=0.65)
        hint = f"; did you mean {by_name[meant]}?" if meant else ""
    what = "object" if Node.kind in kinds else "pod" if kinds == [Pod.kind] else "workload"
    return _sentence(f"The cluster has no {what} {text[:_MOST_QUOTED]}{hint}")


def _sentence(text: str) -> str:
    return text if text.endswith("?") else f"{text}."
