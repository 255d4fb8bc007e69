"""A real cluster: how well it is followed, what its own scheduler did, and what was written to it."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from scheduler_core.store.models.clusters import Cluster, ClusterRow


class Connection(models.Model):
    """What `stowage connect` reports. It holds no credentials."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="connection")
    server = models.TextField(blank=True, help_text="The API server's address.")
    holder = models.TextField(blank=True, help_text="The replica that follows the cluster.")
    epoch = models.BigIntegerField(default=0, help_text="Rises at each takeover, which voids older holders.")
    expires_at = models.DateTimeField(null=True, help_text="By the database's clock.")
    synced_at = models.DateTimeField(null=True, help_text="When the objects were last known to be current.")
    stale_seconds = models.FloatField(default=30, help_text="The age at which they count as stale.")
    gaps = models.JSONField(default=list, help_text="Kinds and objects that could not be read, in words.")
    error = models.TextField(blank=True, db_default="", help_text="Why the API server cannot be read now.")
    config_known = models.BooleanField(default=False, help_text="Whether its scheduler's config was given.")
    paused = models.BooleanField(default=False, help_text="While true, nothing is written to the cluster.")
    dry_run = models.BooleanField(default=False, help_text="Writes are logged and not sent.")
    evictions_per_minute = models.IntegerField(default=0, help_text="The cap on evictions.")

    def __str__(self) -> str:
        return self.server

    @property
    def age_seconds(self) -> float | None:
        return None if self.synced_at is None else max(0, (timezone.now() - self.synced_at).total_seconds())

    @property
    def stale(self) -> bool:
        return self.age_seconds is None or self.age_seconds > self.stale_seconds

    @property
    def connected(self) -> bool:
        return self.expires_at is not None and self.expires_at > timezone.now()

    @property
    def following(self) -> bool:
        """Whether a change to the real cluster would be seen now."""
        return self.connected and not (self.stale or self.error)

    @property
    def warnings(self) -> list[str]:
        """Warnings for every answer about the cluster."""
        faults = [f"the connection fails: {self.error}", *self.gaps] if self.error else list(self.gaps)
        if self.age_seconds is None:
            return ["the cluster has not been read from its API server yet", *faults]
        age = timedelta(seconds=int(self.age_seconds))
        return [f"the data is stale: the API server was last heard {age} ago"] * self.stale + faults


class Check(ClusterRow):
    """One decision of the cluster's own scheduler, beside Stowage's on the state just before."""

    class Verdict(models.TextChoices):
        AGREED = "agreed"
        DISAGREED = "disagreed"
        INCONCLUSIVE = "inconclusive"

    class Action(models.TextChoices):
        BOUND = "bound"
        FAILED = "failed"
        PREEMPTED = "preempted"

    pod = models.TextField(help_text="namespace/name")
    uid = models.TextField(blank=True)
    action = models.CharField(max_length=16, choices=Action, help_text="What that scheduler did.")
    node = models.TextField(blank=True, help_text="The node that it chose.")
    message = models.TextField(blank=True, help_text="What it said.")
    verdict = models.CharField(max_length=16, choices=Verdict)
    reason = models.TextField(help_text="Why the verdict is what it is.")
    ours = models.JSONField(help_text="Stowage's outcome and node, and unless both agreed, its diagnosis.")
    revision = models.BigIntegerField(help_text="The last revision before it.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "checks"
        indexes = [
            models.Index(fields=["cluster", "verdict", "id"], name="check_verdict"),
            models.Index(fields=["cluster", "id"], name="check_order"),
            models.Index(fields=["cluster", "pod"], name="check_pod"),
        ]


class Write(ClusterRow):
    """A write to the API server. While pending it is work to do, and then a line of the audit log."""

    class Action(models.TextChoices):
        BIND = "bind"
        EVICT = "evict"
        STATUS = "status"
        EVENT = "event"
        CLAIM_VOLUME = "claim-volume"
        SELECT_NODE = "select-node"
        CLAIM_DEVICES = "claim-devices"
        RELEASE_DEVICES = "release-devices"
        PAUSE = "pause"
        RESUME = "resume"

    class Result(models.TextChoices):
        PENDING = "pending"
        DONE = "done"
        FAILED = "failed"
        DROPPED = "dropped"
        DRY_RUN = "dry-run"
        UNKNOWN = "unknown"

    action = models.CharField(max_length=16, choices=Action)
    subject = models.TextField(blank=True, help_text="The object, as namespace/name.")
    uid = models.TextField(blank=True)
    detail = models.JSONField(default=dict, help_text="What is written.")
    result = models.CharField(max_length=16, choices=Result, default=Result.PENDING)
    message = models.TextField(blank=True, help_text="Why it failed or was dropped.")
    tries = models.IntegerField(default=0)
    actor = models.TextField(blank=True, help_text="The replica that sent it, or the user who paused.")
    epoch = models.BigIntegerField(default=0)
    at = models.DateTimeField(default=timezone.now, help_text="When it was sent; if pending, when it is due.")

    class Meta:
        default_related_name = "writes"
        indexes = [
            models.Index(fields=["cluster", "result", "action", "at"], name="write_due"),
            models.Index(fields=["cluster", "id"], name="write_order"),
            models.Index(fields=["cluster", "subject"], name="write_subject"),
        ]
