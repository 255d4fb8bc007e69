"""A cluster's workloads, and the pods of each."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.catalog import Catalog, ControllerName
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import KubeObject, Labels, OwnerReference, Ref
from scheduler_core.objects.owners import PARENT_KINDS, controller_of, workload_above, workload_of
from scheduler_core.objects.pod import Pod, is_active
from scheduler_core.objects.volcano import VolcanoJob
from scheduler_core.objects.workloads import Workload

WORKLOAD_KINDS = {name: kind for name, kind in KINDS.items() if issubclass(kind, Workload | VolcanoJob)}
_KINDS = tuple(WORKLOAD_KINDS.values())

_SHORT_NAMES = {
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
    "vcjob": VolcanoJob.kind_id.lower(),
}
_MAX_COMPARED = 5000


class WorkloadEntry(NamedTuple):
    """A workload by name, with its object if the cluster has that."""

    kind: str
    key: str
    namespace: str
    name: str
    labels: Labels
    stored: KubeObject | None

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.key)

    @property
    def replicas(self) -> int | None:
        """None for a kind that has none, or if it is not known."""
        return getattr(getattr(self.stored, "spec", None), "replicas", None)


class WorkloadIndex:
    """Finds the workload of a pod, and the pods of a workload. The catalog must not change meanwhile."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._names: dict[tuple[str, OwnerReference | None], str] = {}

    def name_of(self, pod: Pod) -> str:
        """Such as "Deployment shop/web". Empty for a pod without a workload."""
        key = pod.metadata.namespace, pod.metadata.controller
        if (name := self._names.get(key)) is None:
            name = self._names[key] = str(workload_of(self._catalog, pod) or "")
        return name

    def info(self, ref: Ref) -> WorkloadEntry:
        stored = self._catalog.find(ref)
        namespace, _, name = ref.key.partition("/")
        return WorkloadEntry(*ref, namespace, name, stored.metadata.labels if stored else {}, stored)

    def find(self, ref: Ref) -> WorkloadEntry | None:
        return self.info(ref) if self._catalog.find(ref) or ref in self.all else None

    def named(self, word: str, key: str) -> WorkloadEntry:
        """By any name that kubectl has for its kind, or by the custom resource that owns it.

        Raises InputError.
        """
        stored = filter(None, map(self._catalog.find, self.all))
        run_by = grouped((owner, each.ref) for each in stored if (owner := controller_of(each)))
        known = dict.fromkeys([*WORKLOAD_KINDS, *(each.kind for each in (*self.all, *run_by))])
        if not (kinds := [kind for kind in known if is_called(kind, word)]):
            hint = did_you_mean(word.lower(), ("pod", "node", *map(str.lower, known)))
            raise InputError(Problem(f"the cluster has no workloads of the kind {word}{hint}"))
        if found := next(filter(None, (self.find(Ref(kind, key)) for kind in kinds)), None):
            return found
        if own := [ref for kind in kinds for ref in run_by.get(Ref(kind, key), ())]:
            if len(own) > 1:
                raise InputError(
                    Problem(f"has several workloads; name one: {', '.join(map(str, own))}", object=key)
                )
            return self.info(own[0])
        keys = [each.key for each in (*self.all, *run_by) if each.kind in kinds]
        raise not_in_the_cluster(Ref(kinds[0], key), keys)

    @cached_property
    def all(self) -> list[Ref]:
        """Those in the catalog, and those that are only named as owners. In order of key and kind."""
        return self._catalog.derived("workloads", (Pod, *_KINDS), self._all, reads_status=False)

    def _all(self) -> list[Ref]:
        catalog = self._catalog
        above = catalog.derived("stored workloads", _KINDS, self._stored, reads_status=False)
        absent = (each for each in catalog.controllers(Pod) if each not in above)
        named = (workload_of(catalog, catalog.naming_controller(Pod, each)[0]) for each in absent)
        return sorted({*above.values(), *filter(None, named)}, key=attrgetter("key", "kind"))

    def _stored(self) -> dict[ControllerName, Ref]:
        """The workload of each controller in the catalog."""
        stored = (each for kind in _KINDS for each in self._catalog.all(kind))
        return {(each.namespace, each.kind_id, each.name): workload_above(each) for each in stored}

    def pods_named(self, name: str) -> list[Pod]:
        """By what `name_of` gives. Stored reports and links may name a Volcano Job without its group."""
        kind, _, key = name.partition(" ")
        pods = self.pods_of(Ref(kind, key)) if key else []
        return pods or (self.pods_of(Ref(VolcanoJob.kind_id, key)) if kind == VolcanoJob.kind else [])

    def pods_of(self, workload: Ref) -> list[Pod]:
        """In key order. A ReplicaSet or a Job gives its own pods, even if its workload is another."""
        catalog, wanted = self._catalog, str(workload)
        namespace, _, name = workload.key.partition("/")
        own = (namespace, workload.kind.partition(".")[0], name)
        controllers = {own, *catalog.controllers_named_after(Pod, workload)}
        for kind in PARENT_KINDS:
            children = catalog.naming_controller(KINDS[kind], own)
            controllers |= {(namespace, kind, each.name) for each in children}
        pods = (pod for each in controllers for pod in catalog.naming_controller(Pod, each))
        found = (pod for pod in pods if self.name_of(pod) == wanted or controller_of(pod) == workload)
        return sorted(found, key=lambda pod: pod.key)


def is_called(kind_id: str, word: str) -> bool:
    """Whether kubectl takes the word for this kind: `deploy`, `Deployments` or `deployment.apps`."""
    name, _, group = _SHORT_NAMES.get(word.lower(), word.lower()).partition(".")
    own_name, _, own_group = kind_id.lower().partition(".")
    if kind_id in KINDS:
        own_group = KINDS[kind_id].api_version.rpartition("/")[0]
    return name in (own_name, f"{own_name}s") and group in ("", own_group)


def not_in_the_cluster(wanted: Ref, keys: Sequence[str]) -> InputError:
    """It suggests the same name in another namespace, or else the nearest name."""
    namesake = next((each for each in keys if each.endswith(f"/{wanted.key.partition('/')[2]}")), None)
    hint = f"; did you mean {namesake}?" if namesake else did_you_mean(wanted.key, keys[:_MAX_COMPARED])
    return InputError(Problem(f"is not in the cluster{hint}", object=str(wanted)))


def newest(pods: Iterable[Pod]) -> Pod:
    """The pod that best shows what its workload makes now."""
    return max(pods, key=lambda pod: (is_active(pod), created_at(pod)))


def created_at(pod: Pod) -> float:
    return created.timestamp() if (created := pod.metadata.creation_timestamp) else 0
