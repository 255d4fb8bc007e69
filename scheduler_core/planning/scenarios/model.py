"""A scenario as users write it."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta

from scheduler_core.manifests.schema import did_you_mean
from scheduler_core.manifests.validation.basics import is_label_key, is_label_value, is_name
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_REPLICAS
from scheduler_core.objects.meta import Labels
from scheduler_core.objects.quantity import ResourceList, milli
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.planning.question import OneManifest, Request, read_request

MAX_NEW_NODES = 10_000
MAX_CHANGES = 10_000
_MAX_PREFIX = 50


class Nodes(Request):
    """Some of the cluster's nodes."""

    node: str = ""
    nodes: tuple[str, ...] = ()
    selector: Labels = {}

    def __post_init__(self) -> None:
        if sum(map(bool, (self.node, self.nodes, self.selector))) != 1:
            raise ValueError("give one of node, nodes and selector")


class TemplateTaint(Request):
    """A taint on the nodes that a template makes."""

    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def __post_init__(self) -> None:
        _check_labels("", {self.key: self.value})


class NodeTemplate(Request):
    """A new node's resources, labels and taints."""

    capacity: ResourceList
    kube_reserved: ResourceList = {}
    system_reserved: ResourceList = {}
    eviction_hard: ResourceList = {}
    labels: Labels = {}
    taints: tuple[TemplateTaint, ...] = ()

    def __post_init__(self) -> None:
        _check_labels("labels.", self.labels)
        if missing := [name for name in ("cpu", "memory") if name not in self.capacity]:
            raise ValueError(f"capacity: needs {' and '.join(missing)}")
        for field, resources in {"capacity": self.capacity, **self.reserved}.items():
            for name, quantity in resources.items():
                _check_amount(f"{field}.{name}", name, quantity)
                if name not in self.capacity:
                    raise ValueError(f"{field}.{name}: the capacity has no such resource")
        if short := [name for name, amount in self.allocatable_milli.items() if amount < 0]:
            raise ValueError(f"more {short[0]} is reserved than the capacity holds")

    @property
    def reserved(self) -> dict[str, ResourceList]:
        return {
            "kubeReserved": self.kube_reserved,
            "systemReserved": self.system_reserved,
            "evictionHard": self.eviction_hard,
        }

    @property
    def allocatable_milli(self) -> dict[str, int]:
        """As the kubelet works it out: huge pages come out of the memory too."""
        left = {name: milli(quantity) for name, quantity in self.capacity.items()}
        left["memory"] -= sum(amount for name, amount in left.items() if name.startswith("hugepages-"))
        for resources in self.reserved.values():
            for name, quantity in resources.items():
                left[name] -= milli(quantity)
        return left


class NodeShape(Request):
    """A kind of node: like one that exists, or from a template."""

    like: str = ""
    template: NodeTemplate | None = None
    name: str = ""
    """What the new nodes' names start with."""
    labels: Labels = {}
    """Laid over the original's or the template's."""

    def __post_init__(self) -> None:
        if bool(self.like) == (self.template is not None):
            raise ValueError("give either like or template")
        if self.name and not (is_name(self.name) and len(self.name) <= _MAX_PREFIX):
            raise ValueError(f"name: use lower-case letters, digits, '-' and '.', {_MAX_PREFIX} at most")
        _check_labels("labels.", self.labels)

    @property
    def prefix(self) -> str:
        return self.name or (f"{self.like[: _MAX_PREFIX - 4].rstrip('.-')}-new" if self.like else "new")

    def times(self, count: int) -> "AddNodes":
        return AddNodes(self.like, self.template, self.name, self.labels, count)


class AddNodes(NodeShape):
    """A number of new nodes of one shape."""

    count: Annotated[int, Meta(ge=0, le=MAX_NEW_NODES)] = 1


class Scale(Request):
    """A new number of replicas for a workload."""

    kind: Literal["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"]
    name: str
    replicas: Annotated[int, Meta(ge=0, le=MAX_REPLICAS)]
    namespace: str = "default"


class Delete(Request):
    """An object to delete."""

    kind: str
    name: str
    namespace: str = "default"

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"kind: is not one that scheduling reads{did_you_mean(self.kind, KINDS)}")


class WaitForRest(Request):
    """A pause, until the cluster has come to rest."""


class Step(Request):
    """Exactly one change."""

    drain: Nodes | None = None
    fail: Nodes | None = None
    add_nodes: AddNodes | None = None
    scale: Scale | None = None
    apply: OneManifest | None = None
    delete: Delete | None = None
    wait: WaitForRest | None = None

    def __post_init__(self) -> None:
        if len(self._given()) != 1:
            verbs = ", ".join(self.__struct_encode_fields__)
            raise ValueError(f"give exactly one of {verbs}; a wait is written `wait: {{}}`")

    @property
    def verb(self) -> str:
        return self._given()[0]

    def _given(self) -> list[str]:
        names = zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        return [written for name, written in names if getattr(self, name) is not None]


class Scenario(Request):
    """Changes to make to the cluster, in order, before a question is answered."""

    changes: Annotated[tuple[Step, ...], Meta(max_length=MAX_CHANGES)]
    warnings: tuple[str, ...] = ()
    """From reading its objects."""

    def __post_init__(self) -> None:
        if sum(step.add_nodes.count for step in self.changes if step.add_nodes) > MAX_NEW_NODES:
            raise ValueError(f"adds more than the limit of {MAX_NEW_NODES:,} nodes")

    @property
    def unknowns(self) -> list[Unknown]:
        """What is not known about the objects that it applies."""
        return [each for step in self.changes if step.apply for each in step.apply.bundle.unknowns]

    @property
    def adds_sized_nodes(self) -> bool:
        """Whether it adds nodes from a template. Having no model, they get no devices."""
        return any(
            each.add_nodes and each.add_nodes.template and each.add_nodes.count for each in self.changes
        )

    def with_steps(self, steps: Sequence[Step]) -> "Scenario":
        """The steps come last. New nodes come before a `wait` at which a drain would have failed."""
        verbs = [each.verb for each in self.changes]
        drain = verbs.index("drain") if "drain" in verbs else len(verbs)
        at = verbs.index("wait", drain) if "wait" in verbs[drain:] else len(verbs)
        # They may be copies of a node that comes later.
        if at == len(verbs) or any(each.add_nodes for each in self.changes[at:]):
            return Scenario((*self.changes, *steps))
        nodes, others = ([each for each in steps if bool(each.add_nodes) is adds] for adds in (True, False))
        return Scenario((*self.changes[:at], *nodes, *self.changes[at:], *others))

    @classmethod
    def in_full(cls, data: object) -> object:
        return {"changes": data} if isinstance(data, list) else data


def parse_scenario(document: object, source: str = "", *, hash_key: bytes = b"") -> Scenario:
    """A user's scenario, or an InputError that names the field. A bare list of changes will do."""
    return read_request(Scenario, document, source, hash_key=hash_key)


def _check_labels(field: str, labels: Labels) -> None:
    for key, value in labels.items():
        if not (is_label_key(key) and is_label_value(value)):
            raise ValueError(f"{field}{key[:80]}: is not a valid key and value")


def _check_amount(field: str, name: str, quantity: str) -> None:
    try:
        amount = milli(quantity)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None
    if amount < 0 or not is_label_key(name):
        raise ValueError(f"{field}: {'must not be negative' if amount < 0 else 'is not a resource name'}")
