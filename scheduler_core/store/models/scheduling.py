"""Work in progress: who schedules a cluster, which pods wait, and which are being bound."""

from django.db import models

from scheduler_core.store.models.clusters import Cluster, ClusterRow


class Lease(models.Model):
    """The right to schedule a cluster, and how far its holder has got."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="lease")
    holder = models.TextField(blank=True, help_text="The worker's name.")
    fence = models.BigIntegerField(default=0, help_text="Rises at each takeover, which voids older commits.")
    expires_at = models.DateTimeField(null=True, help_text="By the database's clock.")
    seen_revision = models.BigIntegerField(default=0, help_text="The queue has seen the log up to here.")
    due_at = models.DateTimeField(null=True, help_text="When there is next work even if nothing changes.")

    def __str__(self) -> str:
        return f"{self.holder or 'nobody'} at fence {self.fence}"


class QueueEntry(ClusterRow):
    """A pending pod's place in the scheduling queue, stored so that another worker can take over."""

    class Queue(models.TextChoices):
        GATED = "gated"
        ACTIVE = "active"
        BACKOFF = "backoff"
        UNSCHEDULABLE = "unschedulable"

    pod = models.TextField(help_text="namespace/name")
    queue = models.CharField(max_length=16, choices=Queue)
    priority = models.IntegerField(default=0)
    position = models.BigIntegerField(help_text="Among equal priorities, the lowest goes first.")
    attempts = models.IntegerField(default=0)
    rejections = models.IntegerField(default=0)
    errors = models.IntegerField(default=0, help_text="How many of the last attempts in a row were faults.")
    failed_at = models.DateTimeField(null=True)
    backoff_until = models.DateTimeField(null=True)
    rejected_by = models.JSONField(default=list, help_text="The plugins that rejected the last attempt.")
    awaited = models.JSONField(default=list, help_text="The events that would bring it back.")
    message = models.TextField(blank=True)
    cause = models.TextField(blank=True, db_default="", help_text="The message as a code.")

    class Meta:
        default_related_name = "queue_entries"
        constraints = [models.UniqueConstraint(fields=["cluster", "pod"], name="queue_pod")]
        indexes = [models.Index(fields=["cluster", "queue", "-priority", "position"], name="queue_order")]


class Reservation(ClusterRow):
    """Room held for a pod on a node. Any binding worker can finish or undo it from this row."""

    class Stage(models.TextChoices):
        PERMIT = "permit"
        PRE_BIND = "pre-bind"
        BIND = "bind"
        CANCELLED = "cancelled"
        # In a managed cluster: ready for the API server, accepted by it, or given up on.
        SEND = "send"
        SENT = "sent"
        REFUSED = "refused"

    pod = models.TextField(help_text="namespace/name")
    node = models.TextField()
    record = models.JSONField(help_text="The engine's reservation, with each plugin's notes.")
    gang = models.TextField(blank=True, default="", help_text="Shared by rows that are bound together.")
    revision = models.BigIntegerField(help_text="The revision that placed the pod.")
    attempts = models.IntegerField(help_text="The pod's attempts so far, kept in case it is queued again.")
    rejections = models.IntegerField(default=0)
    errors = models.IntegerField(default=0, help_text="Likewise, its faults in a row.")
    stage = models.CharField(max_length=16, choices=Stage, default=Stage.PERMIT)
    retries = models.IntegerField(default=0)
    refusal = models.TextField(blank=True, db_default="", help_text="Why it was refused.")
    claim = models.TextField(blank=True, help_text="Names the task that is working on it.")
    due_at = models.DateTimeField(help_text="When a task may next take it.")
    deadline = models.DateTimeField(null=True, help_text="When its present wait, or its retries, must end.")

    class Meta:
        default_related_name = "reservations"
        indexes = [
            models.Index(fields=["cluster", "pod"], name="reservation_pod"),
            models.Index(fields=["cluster", "due_at"], name="reservation_due"),
        ]


class Worker(models.Model):
    """A worker process's heartbeat."""

    name = models.TextField(primary_key=True)
    roles = models.JSONField()
    seen_at = models.DateTimeField(help_text="By the database's clock.")

    def __str__(self) -> str:
        return self.name
