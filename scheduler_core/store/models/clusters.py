"""A cluster, and the log that orders its changes."""

import secrets
import uuid

from django.db import models
from django.utils import timezone


def new_hash_key() -> str:
    return secrets.token_hex(32)


class Cluster(models.Model):
    """A sandbox, or a real cluster that is mirrored or managed. Every other row belongs to one."""

    class Kind(models.TextChoices):
        SANDBOX = "sandbox"
        MIRROR = "mirror"
        MANAGED = "managed"

    name = models.CharField(max_length=63, unique=True)
    uid = models.UUIDField(default=uuid.uuid4, editable=False)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.SANDBOX)
    scheduler_names = models.JSONField(
        default=list, help_text="In a managed cluster, whose pods to schedule."
    )
    revision = models.BigIntegerField(default=0, help_text="The number of the last change.")
    config = models.JSONField(null=True, help_text="A KubeSchedulerConfiguration; null means the default.")
    config_text = models.TextField(
        default="", db_default="", help_text="The config as it was typed, if it was."
    )
    config_revision = models.BigIntegerField(
        default=0, db_default=0, help_text="The revision that last set the config."
    )
    seed = models.BigIntegerField(default=0, help_text="Breaks ties between nodes of equal score.")
    hash_key = models.CharField(max_length=64, default=new_hash_key, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    changed_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def live(self) -> bool:
        """Whether its objects come from a real API server."""
        return self.kind != self.Kind.SANDBOX

    @property
    def unread(self) -> bool:
        """Whether it is live, and has never been read from its API server."""
        return self.live and self.connection.synced_at is None

    @property
    def cautions(self) -> list[str]:
        """Warnings for every answer: that a real cluster's data is stale, or has gaps."""
        return self.connection.warnings if self.live else []

    def schedules(self, scheduler_name: str) -> bool:
        """Whether pods that name this scheduler are ours to queue."""
        return not self.live or scheduler_name in self.scheduler_names


class ClusterRow(models.Model):
    """The base of every model whose rows belong to a cluster."""

    # Every table has a wider index that starts with the cluster.
    cluster = models.ForeignKey(Cluster, models.CASCADE, db_index=False)

    class Meta:
        abstract = True


class LogEntry(ClusterRow):
    """One revision: every object that it changed, whole and in order."""

    class Author(models.TextChoices):
        USER = "user"
        SCHEDULER = "scheduler"
        BINDER = "binder"
        WATCH = "watch"

    revision = models.BigIntegerField()
    base_revision = models.BigIntegerField(help_text="The revision that the author worked from.")
    author = models.CharField(max_length=16, choices=Author)
    size = models.IntegerField(help_text="How many changes it holds.")
    payload = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "log"
        constraints = [models.UniqueConstraint(fields=["cluster", "revision"], name="log_revision")]

    def __str__(self) -> str:
        return f"revision {self.revision}"


class Checkpoint(ClusterRow):
    """A whole cluster at one revision. Every revision from the oldest checkpoint on can be rebuilt."""

    revision = models.BigIntegerField()
    size = models.IntegerField(help_text="How many objects it holds.")
    payload = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "checkpoints"
        constraints = [models.UniqueConstraint(fields=["cluster", "revision"], name="checkpoint_revision")]

    def __str__(self) -> str:
        return f"checkpoint at revision {self.revision}"
