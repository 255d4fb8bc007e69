"""Sorts changes into the kinds of event that can help a rejected pod."""

from enum import Flag, auto

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.meta import KubeObject
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, occupied_node
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim, StorageClass


class Event(Flag):
    """The kinds of cluster event. A plugin lists in `wakes_on` those that can help a pod that it rejected."""

    NONE = 0
    NODE_ADDED = auto()
    NODE_UPDATED = auto()
    NODE_DELETED = auto()
    POD_ARRIVED = auto()
    """On a node."""
    POD_UPDATED = auto()
    """While on a node."""
    POD_LEFT = auto()
    """Its node, or the node that it was nominated to."""
    POD_WITHDRAWN = auto()
    """It was pending, and is gone. Only queues care, so this is not part of ANY."""
    STORAGE = auto()
    OTHER_OBJECT = auto()

    NODE_PUT = NODE_ADDED | NODE_UPDATED
    ANY = NODE_PUT | NODE_DELETED | POD_ARRIVED | POD_UPDATED | POD_LEFT | STORAGE | OTHER_OBJECT


def classify(change: Change) -> Event:
    old, new = change
    subject = change.subject
    if isinstance(subject, Pod):
        return _classify_pod(old, new)
    if isinstance(subject, Node):
        return Event.NODE_ADDED if old is None else Event.NODE_DELETED if new is None else Event.NODE_UPDATED
    is_storage = isinstance(subject, PersistentVolume | PersistentVolumeClaim)
    return (
        Event.STORAGE if is_storage or subject.api_version == StorageClass.api_version else Event.OTHER_OBJECT
    )


def _classify_pod(old: KubeObject | None, new: KubeObject | None) -> Event:
    before, after = occupied_node(old), occupied_node(new)
    if before and before == after:
        return Event.POD_UPDATED
    held = before or _nomination_of(old)
    if new is None and not held:
        return Event.POD_WITHDRAWN
    left = held and held != (after or _nomination_of(new))
    return (Event.POD_LEFT if left else Event.NONE) | (Event.POD_ARRIVED if after else Event.NONE)


def _nomination_of(pod: KubeObject | None) -> str:
    return pod.status.nominated_node_name if isinstance(pod, Pod) and not pod.finished else ""


def pods_in(change: Change) -> list[Pod]:
    return [each for each in change if isinstance(each, Pod)]


def only_status_changed(change: Change) -> bool:
    """Whether a pod is where it was, with the labels and rules that it had."""
    old, new = change
    return (
        isinstance(old, Pod)
        and isinstance(new, Pod)
        and classify(change) is Event.POD_UPDATED
        and (old.metadata, old.spec) == (new.metadata, new.spec)
    )


def is_node_report(change: Change) -> bool:
    """Whether a node only reported its images, conditions or version, which no built-in filter reads."""
    old, new = change
    return (
        isinstance(old, Node)
        and isinstance(new, Node)
        and (old.metadata, old.spec) == (new.metadata, new.spec)
        and (old.status.allocatable, old.status.capacity) == (new.status.allocatable, new.status.capacity)
    )


def changed_labels(old: Node, new: Node) -> set[str]:
    """The keys of the labels that were added, removed or given another value."""
    return {key for key, _ in old.metadata.labels.items() ^ new.metadata.labels.items()}
