"""A cluster's current objects. Each row holds the whole object, and columns to search it by."""

from typing import Any, ClassVar

import msgspec
from django.db import models

from scheduler_core.store.models.clusters import ClusterRow


class PodState(models.TextChoices):
    """Where a pod is between its creation and its end. The first four are the scheduling queues."""

    GATED = "gated"
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    WAITING = "waiting"
    BINDING = "binding"
    BOUND = "bound"
    FINISHED = "finished"


class ObjectRow(ClusterRow):
    """The base of the models that store a Kubernetes object."""

    key = models.TextField(help_text="namespace/name, or the name alone outside namespaces.")
    name = models.TextField()
    labels = models.JSONField(default=dict)
    # Text, because jsonb would reorder the keys.
    document = models.TextField()
    revision = models.BigIntegerField(help_text="The revision that last changed it.")

    objects: ClassVar[models.Manager[Any]]

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def manifest(self) -> dict[str, Any]:
        return msgspec.json.decode(self.document, type=dict[str, Any])


class Node(ObjectRow):
    """The row of a Node."""

    zone = models.TextField(blank=True)
    unschedulable = models.BooleanField(default=False)
    kubelet_version = models.TextField(default="", db_default="")
    cpu = models.BigIntegerField(help_text="Allocatable millicores.")
    memory = models.BigIntegerField(help_text="Allocatable bytes.")
    allocatable = models.JSONField(help_text="Millicores of cpu, whole units of the rest.")

    class Meta:
        default_related_name = "nodes"
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="node_key")]
        indexes = [
            models.Index(fields=["cluster", "zone"], name="node_zone"),
            models.Index(fields=["cluster", "kubelet_version"], name="node_kubelet"),
        ]


class Pod(ObjectRow):
    """The row of a Pod, with its scheduling state."""

    namespace = models.TextField()
    uid = models.TextField(blank=True)
    node = models.TextField(blank=True)
    nominated_node = models.TextField(blank=True)
    state = models.CharField(max_length=16, choices=PodState)
    terminating = models.BooleanField(default=False)
    priority = models.IntegerField(default=0)
    cpu = models.BigIntegerField(help_text="Requested millicores.")
    memory = models.BigIntegerField(help_text="Requested bytes.")
    requests = models.JSONField(help_text="Millicores of cpu, whole units of the rest.")
    owner = models.TextField(blank=True, help_text="Its controller, as Kind/name.")
    message = models.TextField(blank=True, help_text="Why it is not bound.")
    cause = models.TextField(blank=True, db_default="", help_text="For a pending pod, why, as a stable code.")

    class Meta:
        default_related_name = "pods"
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="pod_key")]
        indexes = [
            models.Index(fields=["cluster", "state", "key"], name="pod_state"),
            models.Index(fields=["cluster", "node"], name="pod_node"),
            models.Index(fields=["cluster", "namespace", "owner"], name="pod_owner"),
        ]


class PriorityClass(ObjectRow):
    """The row of a PriorityClass."""

    value = models.IntegerField()
    global_default = models.BooleanField(default=False)
    preemption_policy = models.TextField()

    class Meta:
        default_related_name = "priority_classes"
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="priority_class_key")]


class TopologyLink(ObjectRow):
    """The row of a TopologyLink."""

    source = models.TextField(help_text="One end: node/NAME, switch/NAME or label/KEY=VALUE.")
    target = models.TextField(help_text="The other end.")
    latency = models.TextField(blank=True)
    bandwidth = models.TextField(blank=True)

    class Meta:
        default_related_name = "topology_links"
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="link_key")]
        indexes = [
            models.Index(fields=["cluster", "source"], name="link_source"),
            models.Index(fields=["cluster", "target"], name="link_target"),
        ]


class OtherObject(ObjectRow):
    """An object of any kind that has no table of its own."""

    kind = models.TextField()
    namespace = models.TextField(blank=True)

    class Meta:
        default_related_name = "other_objects"
        constraints = [models.UniqueConstraint(fields=["cluster", "kind", "key"], name="other_object_key")]


_OWN_TABLES: dict[str, type[ObjectRow]] = {
    model.__name__: model for model in (Node, Pod, PriorityClass, TopologyLink)
}


def model_of(kind_id: str) -> type[ObjectRow]:
    return _OWN_TABLES.get(kind_id, OtherObject)


def rows_of(cluster_id: int, kind_id: str) -> models.QuerySet[Any]:
    """A cluster's objects of one kind, from whichever table holds them."""
    rows: models.QuerySet[Any] = model_of(kind_id).objects.filter(cluster_id=cluster_id)
    return rows if kind_id in _OWN_TABLES else rows.filter(kind=kind_id)
