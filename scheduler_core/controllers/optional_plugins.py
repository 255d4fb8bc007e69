"""The admission plugins that only some clusters run, and the evidence of whether this one does."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import msgspec

from scheduler_core.controllers import naming, samples
from scheduler_core.controllers.samples import PodSample
from scheduler_core.controllers.transaction import CatalogTransaction, once_per_transaction
from scheduler_core.manifests.validation.basics import is_label_key, is_label_value
from scheduler_core.objects.meta import Labels, with_annotation
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodSpec, Toleration
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.quantity import milli
from scheduler_core.objects.requests import is_extended

NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
PROJECT_SELECTOR = "openshift.io/node-selector"
DEFAULT_TOLERATIONS = "scheduler.alpha.kubernetes.io/defaultTolerations"
WHITELIST = "scheduler.alpha.kubernetes.io/tolerationsWhitelist"
RULES_CHANGED = "stowage.dev/rules-changed"
"""Annotation: the namespace's rules are newer than its real pods, which are thus no evidence about them."""

EXTENDED_RESOURCES = "ExtendedResourceToleration"
MEMORY_PRESSURE = Toleration("node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule")

_ANNOTATIONS = {
    "PodNodeSelector": (NODE_SELECTOR,),
    "PodTolerationRestriction": (DEFAULT_TOLERATIONS, WHITELIST),
}
_AKS, _OPENSHIFT = "kubernetes.azure.com/cluster", "node.openshift.io/os_id"
_CLOUDS = (
    _AKS,
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/compute-type",
)
_MAX_SAMPLES = 20


class NamespaceRules(NamedTuple):
    """What PodNodeSelector, PodTolerationRestriction and OpenShift's project selector ask of new pods."""

    node_selector: Labels = {}
    tolerations: tuple[Toleration, ...] = ()
    whitelist: tuple[Toleration, ...] = ()
    malformed: str = ""
    """An annotation that cannot be read. The API server then refuses every pod."""


_NO_RULES = NamespaceRules()


def written_rules(namespace: Namespace | None) -> NamespaceRules:
    """The rules in a namespace's annotations, whether or not anything enforces them."""
    annotations = namespace.metadata.annotations if namespace else {}
    if annotations.keys().isdisjoint((NODE_SELECTOR, PROJECT_SELECTOR, DEFAULT_TOLERATIONS, WHITELIST)):
        return _NO_RULES
    # OpenShift leaves a project to PodNodeSelector if it has that plugin's annotation.
    key = NODE_SELECTOR if NODE_SELECTOR in annotations else PROJECT_SELECTOR
    try:
        selector = _labels(annotations.get(key, ""))
        lists = []
        for key in (DEFAULT_TOLERATIONS, WHITELIST):
            found = msgspec.json.decode(
                annotations.get(key) or "[]", type=tuple[dict[str, object], ...] | None
            )
            lists.append(tuple(map(_toleration, found or ())))
    except (ValueError, RecursionError):
        return NamespaceRules(malformed=key)
    return NamespaceRules(selector, lists[0], lists[1])


def _labels(text: str) -> Labels:
    pairs = [each.replace("==", "=").split("=") for each in text.split(",")] if text.strip() else []
    labels = {key.strip(): value.strip() for key, value in pairs}
    if not all(is_label_key(key) and is_label_value(value) for key, value in labels.items()):
        raise ValueError(text)
    return labels


def _toleration(fields: dict[str, object]) -> Toleration:
    # Go ignores the case of field names, and the plugin's own examples capitalise them.
    return msgspec.convert({name[:1].lower() + name[1:]: each for name, each in fields.items()}, Toleration)


def noting_changed_rules(namespace: Namespace, old: Namespace | None) -> Namespace:
    changed = old is not None and not naming.made_here(old) and written_rules(old) != written_rules(namespace)
    return with_annotation(namespace, RULES_CHANGED, "true") if changed else namespace


def plugin_states(
    txn: CatalogTransaction, namespace: str, spec: PodSpec, known: dict[str, bool]
) -> dict[str, bool]:
    """Whether each plugin that concerns the pod is on. `known` is what was found earlier."""
    plugins = _plugins_of(txn, namespace) + [EXTENDED_RESOURCES] * bool(unwritten_tolerations(spec))
    return {each: known[each] if each in known else _is_on(txn, each) for each in plugins} if plugins else {}


@once_per_transaction
def _plugins_of(txn: CatalogTransaction, namespace: str) -> list[str]:
    annotations = (txn.get(Namespace, namespace) or Namespace()).metadata.annotations
    return [plugin for plugin, keys in _ANNOTATIONS.items() if any(map(annotations.get, keys))]


@once_per_transaction
def rules_in_force(txn: CatalogTransaction, name: str, *plugins_off: str) -> NamespaceRules:
    namespace = txn.get(Namespace, name) or Namespace()
    for plugin in plugins_off:
        for key in filter(namespace.metadata.annotations.get, _ANNOTATIONS.get(plugin, ())):
            namespace = with_annotation(namespace, key, None)
            txn.findings.warn(
                f"Namespace {name}: new pods ignore {key}, as running pods show no sign of {plugin}"
            )
    return written_rules(namespace)


@once_per_transaction
def _is_on(txn: CatalogTransaction, plugin: str) -> bool:
    if plugin == EXTENDED_RESOURCES:
        return _tolerates_extended_resources(txn)
    return not _is_off(
        txn, _shows_node_selector if plugin == "PodNodeSelector" else _shows_toleration_restriction
    )


def _is_off(txn: CatalogTransaction, shows: Callable[[Namespace, PodSample], bool | None]) -> bool:
    """A plugin counts as on unless some pods show that it is off, and none that it is on."""
    if _node_labels(txn) & {_AKS, _OPENSHIFT}:
        return False
    seen = set()
    for namespace in txn.all(Namespace):
        if _plugins_of(txn, namespace.name):
            for sample in islice(samples.samples_in(txn, namespace.name), _MAX_SAMPLES):
                seen.add(shows(namespace, sample))
                if True in seen:
                    return False
    return False in seen


def _shows_node_selector(namespace: Namespace, sample: PodSample) -> bool | None:
    annotations = namespace.metadata.annotations
    wanted = written_rules(namespace).node_selector.items()
    if NODE_SELECTOR not in annotations or RULES_CHANGED in annotations:
        return None
    return (
        None
        if wanted <= sample.template.spec.node_selector.items()
        else wanted <= sample.pods[0].spec.node_selector.items()
    )


def _shows_toleration_restriction(namespace: Namespace, sample: PodSample) -> bool | None:
    """Wherever it runs, the plugin lets every pod that is not BestEffort tolerate memory pressure."""
    pod, written = sample.pods[0], sample.template.spec.tolerations
    if _is_daemon(pod) or any(each.key in ("", MEMORY_PRESSURE.key) for each in written):
        return None
    added = [each for each in pod.spec.tolerations if each not in written]
    if MEMORY_PRESSURE in added or any(each in added for each in written_rules(namespace).tolerations):
        return True
    return None if is_best_effort(pod.spec) else False


def _is_daemon(pod: Pod) -> bool:
    return (link := pod.metadata.controller) is not None and link.kind == "DaemonSet"


def is_best_effort(spec: PodSpec) -> bool:
    everything = [spec.resources, *(each.resources for each in spec.containers + spec.init_containers)]
    sides = (side for each in everything for side in (each.requests, each.limits))
    return not any(milli(side[name]) for side in sides for name in ("cpu", "memory") if name in side)


def _node_labels(txn: CatalogTransaction) -> set[str]:
    """Those of the labels that tell a distribution which some node has."""

    def found() -> set[str]:
        nodes = txn.base.all(Node) or txn.all(Node)
        return {key for key in (*_CLOUDS, _OPENSHIFT) if any(key in each.metadata.labels for each in nodes)}

    return (
        txn.base.derived(_node_labels, (Node,), found, reads_status=False) if txn.base.has(Node) else found()
    )


def extended_resource_tolerations(spec: PodSpec) -> tuple[Toleration, ...]:
    """What ExtendedResourceToleration would add."""
    names = {
        name
        for each in spec.containers + spec.init_containers
        for name in (*each.resources.requests, *each.resources.limits)
        if "/" in name and is_extended(name)
    }
    return tuple(Toleration(name, "Exists", "", "NoSchedule") for name in sorted(names))


def _tolerates_extended_resources(txn: CatalogTransaction) -> bool:
    """Pods tell whether the plugin is on. Without any, the large clouds have it and others do not."""
    for workload in samples.real_workloads(txn):
        sample = samples.sample_of(txn, workload) if unwritten_tolerations(workload.template.spec) else None
        if sample and (missing := unwritten_tolerations(sample.template.spec)):
            return all(each in sample.pods[0].spec.tolerations for each in missing)
    return bool(_node_labels(txn) & set(_CLOUDS))


def unwritten_tolerations(spec: PodSpec) -> tuple[Toleration, ...]:
    """Those of its extended resources' tolerations that a spec lacks."""
    return tuple(each for each in extended_resource_tolerations(spec) if each not in spec.tolerations)
