"""What a pod requests, in each of the ways that kube-scheduler adds it up."""

import re
from collections.abc import Mapping
from functools import lru_cache

from scheduler_core.objects.meta import Condition
from scheduler_core.objects.pod import Container, ContainerStatus, PodSpec, PodStatus, Resources
from scheduler_core.objects.quantity import ResourceList, milli, scheduler_units

Amounts = dict[str, int]

NATIVE = ("cpu", "memory", "ephemeral-storage")
NON_ZERO_DEFAULTS: Amounts = {"cpu": 100, "memory": 200 * 2**20 * 1000}
"""In thousandths: what scoring assumes of a container that does not say."""

INFEASIBLE = Condition("PodResizePending", "True", "Infeasible")
"""The condition of a pod whose node can never give it its new size."""

_QUALIFIED_NAME = re.compile(
    r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?",
    re.ASCII,
)


@lru_cache(maxsize=1024)
def is_extended(name: str) -> bool:
    if "kubernetes.io/" in name or name.startswith("requests.") or len(name) > 317:
        return False
    return _QUALIFIED_NAME.fullmatch(name) is not None


def is_scalar(name: str) -> bool:
    return (
        name.startswith(("hugepages-", "attachable-volumes-"))
        or "kubernetes.io/" in name
        or is_extended(name)
    )


def is_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")


def thousandths(resources: ResourceList) -> Amounts:
    return {name: milli(quantity) for name, quantity in resources.items()}


def counted(amounts: Amounts) -> Amounts:
    """Converts thousandths to scheduler units, and drops the resources that the scheduler ignores."""
    return {
        name: scheduler_units(name, amount)
        for name, amount in amounts.items()
        if name in NATIVE or is_scalar(name)
    }


def _add(total: Amounts, more: Mapping[str, int]) -> Amounts:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount
    return total


def _raise(total: Amounts, floor: Mapping[str, int]) -> Amounts:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
    return total


def aggregate(spec: PodSpec, containers: list[Amounts], init_containers: list[Amounts]) -> Amounts:
    """The most that a pod's containers hold at once, given each one's amounts."""
    running: Amounts = {}
    for amounts in containers:
        _add(running, amounts)
    if not init_containers:
        return running
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container, amounts in zip(spec.init_containers, init_containers, strict=True):
        if container.is_sidecar:
            _add(sidecars, amounts)
        else:
            _raise(peak, _add(dict(sidecars), amounts))
    return _raise(_add(running, sidecars), peak)


def _during_resize(wanted: Resources, reported: ContainerStatus | PodStatus, status: PodStatus) -> Amounts:
    """The larger of what is wanted and what is held. A size that the node cannot give does not count."""
    if reported.resources is None:
        return thousandths(wanted.requests)
    pending = status.condition(INFEASIBLE.type)
    result = {} if pending and pending.reason == INFEASIBLE.reason else thousandths(wanted.requests)
    _raise(result, thousandths(reported.resources.requests))
    return _raise(result, thousandths(reported.allocated_resources))


def container_requests(
    spec: PodSpec, status: PodStatus | None = None, missing: Amounts | None = None
) -> Amounts:
    """The containers' requests in thousandths. One that is being resized counts at its larger size."""
    reported: dict[str, ContainerStatus] = {}
    if status is not None and (status.container_statuses or status.init_container_statuses):
        reported = {each.name: each for each in (*status.container_statuses, *status.init_container_statuses)}

    def amounts(container: Container, resizable: bool) -> Amounts:
        if status and resizable and (actual := reported.get(container.name)):
            result = _during_resize(container.resources, actual, status)
        else:
            result = thousandths(container.resources.requests)
        return missing | result if missing else result

    return aggregate(
        spec,
        [amounts(each, True) for each in spec.containers],
        [amounts(each, each.is_sidecar) for each in spec.init_containers],
    )


def container_limits(spec: PodSpec) -> Amounts:
    """The containers' limits in thousandths."""
    return aggregate(
        spec,
        [thousandths(each.resources.limits) for each in spec.containers],
        [thousandths(each.resources.limits) for each in spec.init_containers],
    )


def pod_requests(
    spec: PodSpec, status: PodStatus | None = None, missing: Amounts | None = None, pod_level: bool = True
) -> Amounts:
    """The pod's requests in scheduler units, with overhead. `missing` fills in what a container omits."""
    total = container_requests(spec, status, missing)
    if pod_level and spec.resources.requests:
        own = (
            _during_resize(spec.resources, status, status) if status else thousandths(spec.resources.requests)
        )
        total.update({name: own.get(name, 0) for name in spec.resources.requests if is_pod_level(name)})
    return counted(_add(total, thousandths(spec.overhead)) if spec.overhead else total)
