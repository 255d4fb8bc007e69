"""What happened. These rows name pods by key, so they outlive them."""

from django.db import models
from django.utils import timezone

from scheduler_core.store.models.clusters import ClusterRow


class Attempt(ClusterRow):
    """One decision, stored small. Its state was `revision` plus the first `position` changes of its batch."""

    class Outcome(models.TextChoices):
        SCHEDULED = "scheduled"
        PREEMPTS = "preempts"
        UNSCHEDULABLE = "unschedulable"
        ERROR = "error"

    pod = models.TextField(help_text="namespace/name")
    uid = models.TextField(blank=True)
    number = models.IntegerField(help_text="1 for the pod's first attempt.")
    profile = models.TextField(blank=True)
    outcome = models.CharField(max_length=16, choices=Outcome)
    node = models.TextField(blank=True)
    message = models.TextField(blank=True)
    summary = models.JSONField(help_text="Nodes evaluated and feasible, reason counts, and the top nodes.")
    revision = models.BigIntegerField()
    position = models.IntegerField()
    seed = models.BigIntegerField()
    engine_version = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "attempts"
        indexes = [
            models.Index(fields=["cluster", "id"], name="attempt_order"),
            models.Index(fields=["cluster", "pod"], name="attempt_pod"),
        ]


class Preemption(ClusterRow):
    """A record of one preemption: the pod, its node and its victims."""

    preemptor = models.TextField(help_text="namespace/name")
    uid = models.TextField(blank=True)
    priority = models.IntegerField()
    node = models.TextField()
    victims = models.JSONField(help_text="Each as namespace/name.")
    report = models.JSONField(null=True, help_text="The candidates, and why this node won.")
    revision = models.BigIntegerField(help_text="The revision that evicted the victims.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "preemptions"
        indexes = [
            models.Index(fields=["cluster", "id"], name="preemption_order"),
            models.Index(fields=["cluster", "preemptor"], name="preemption_preemptor"),
        ]


class Departure(ClusterRow):
    """A pod that was deleted or evicted, and the pod that replaced it. Its time is when it began to leave."""

    pod = models.TextField(help_text="namespace/name")
    uid = models.TextField(blank=True)
    node = models.TextField(blank=True)
    owner = models.TextField(blank=True, help_text="Its controller, as Kind/name.")
    slot = models.TextField(blank=True, help_text="Shared with the pods that could replace it.")
    finished = models.BooleanField(default=False, help_text="Whether its run had ended.")
    preempted = models.BooleanField(default=False)
    replacement = models.TextField(blank=True, help_text="namespace/name. Once set, it never changes.")
    guessed = models.BooleanField(default=False, help_text="Whether only its time suggests the replacement.")
    revision = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "departures"
        indexes = [
            models.Index(fields=["cluster", "id"], name="departure_order"),
            models.Index(fields=["cluster", "pod"], name="departure_pod"),
            models.Index(fields=["cluster", "slot"], name="departure_slot"),
        ]


class Event(ClusterRow):
    """What kube-scheduler would have reported as a Kubernetes event."""

    class Type(models.TextChoices):
        NORMAL = "Normal"
        WARNING = "Warning"

    pod = models.TextField(help_text="namespace/name")
    uid = models.TextField(blank=True)
    type = models.CharField(max_length=16, choices=Type)
    reason = models.TextField(help_text="Scheduled, FailedScheduling or Preempted.")
    message = models.TextField()
    count = models.IntegerField(db_default=1, help_text="How often it happened. The time is the last one's.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "events"
        indexes = [
            models.Index(fields=["cluster", "id"], name="event_order"),
            models.Index(fields=["cluster", "pod"], name="event_pod"),
        ]


class Tally(ClusterRow):
    """A running total, which trimming the history leaves alone."""

    name = models.TextField(help_text="An attempt's outcome, or victims.")
    profile = models.TextField(blank=True)
    value = models.BigIntegerField(default=0)

    class Meta:
        default_related_name = "tallies"
        constraints = [models.UniqueConstraint(fields=["cluster", "name", "profile"], name="tally_name")]


class Histogram(ClusterRow):
    """One series of a Prometheus histogram, summed over every process."""

    name = models.TextField()
    labels = models.TextField(help_text="The labels' values, as a JSON list.")
    counts = models.JSONField(help_text="For each bucket, and for what lies beyond the last.")
    total = models.FloatField()

    class Meta:
        default_related_name = "histograms"
        constraints = [models.UniqueConstraint(fields=["cluster", "name", "labels"], name="histogram_series")]
