"""Questions that a worker answers: once, or again whenever the cluster changes."""

from django.db import models
from django.utils import timezone

from scheduler_core.store.models.clusters import Cluster, ClusterRow


def _verdict_field() -> "models.CharField[str, str]":
    return models.CharField(
        max_length=8,
        blank=True,
        default="",
        db_default="",
        help_text="yes, no or unknown. Empty if unanswered.",
    )


class Analysis(ClusterRow):
    """A question and its saved result: a job for a worker, or an answer that was given at once."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    UNFINISHED = (State.WAITING, State.RUNNING)

    code = models.CharField(
        max_length=16,
        blank=True,
        null=True,
        unique=True,
        help_text="Names a result that was saved to be shared by a link. A job has none.",
    )
    question = models.CharField(max_length=32)
    request = models.JSONField(help_text="As checked, without secrets.")
    config = models.JSONField(null=True, help_text="In place of the cluster's scheduler config.")
    revision = models.BigIntegerField(null=True, help_text="The one asked for, or else the one answered.")
    form_inputs = models.JSONField(
        default=dict, help_text="What was typed, if it was asked on the dashboard."
    )
    asked_by = models.TextField()
    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    done = models.BigIntegerField(default=0, help_text="Steps taken.")
    total = models.BigIntegerField(default=0, help_text="Steps in all, or 0 if that is not known.")
    ok = models.BooleanField(null=True, help_text="Whether the command line would exit 0.")
    verdict = _verdict_field()
    result = models.BinaryField(null=True, help_text="Compressed JSON.")
    nodes = models.BinaryField(null=True, help_text="The nodes afterwards, for its map. Compressed JSON.")
    error = models.TextField(blank=True)
    claim = models.TextField(blank=True, help_text="Names the task that is working on it.")
    claimed_until = models.DateTimeField(null=True, help_text="By the database's clock.")
    tries = models.IntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    asked_at = models.DateTimeField(null=True, help_text="Set when it is split: the time in every part.")
    cautions = models.JSONField(null=True, help_text="The cluster's warnings when it was split.")
    seconds = models.FloatField(
        default=0, db_default=0, help_text="For how long its parts have been worked on."
    )

    class Meta:
        default_related_name = "analyses"
        indexes = [
            models.Index(fields=["cluster", "id"], name="analysis_order"),
            models.Index(fields=["state"], name="analysis_state"),
        ]

    @property
    def finished(self) -> bool:
        return self.state not in self.UNFINISHED


class AppliedAnalysis(models.Model):
    """Records that an answer was carried out in a sandbox: a plan applied, or a what-if submitted."""

    analysis = models.ForeignKey(Analysis, models.CASCADE, related_name="applications")
    target = models.ForeignKey(Cluster, models.SET_NULL, null=True, related_name="+")
    name = models.CharField(max_length=63, help_text="The sandbox's name at the time.")
    revision = models.BigIntegerField(help_text="The sandbox's revision that holds the changes.")
    applied_by = models.TextField()
    applied_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"analysis {self.analysis_id} in revision {self.revision} of {self.cluster_name}"

    @property
    def cluster_name(self) -> str:
        """The sandbox may have been renamed or deleted since."""
        return self.target.name if self.target else self.name


class AnalysisPart(models.Model):
    """A run of a split analysis's pieces, for one worker to answer. It is deleted when the analysis ends."""

    analysis = models.ForeignKey(Analysis, models.CASCADE, related_name="parts", db_index=False)
    start = models.IntegerField(help_text="Its first piece.")
    stop = models.IntegerField(help_text="The piece after its last.")
    done = models.BigIntegerField(default=0, help_text="Steps taken.")
    answer = models.BinaryField(null=True, help_text="Compressed JSON.")
    claim = models.TextField(blank=True, help_text="Names the task that is working on it.")
    claimed_until = models.DateTimeField(null=True, help_text="By the database's clock.")
    tries = models.IntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["analysis", "start"], name="analysis_part_start")]

    def __str__(self) -> str:
        return f"pieces {self.start} to {self.stop - 1} of analysis {self.analysis_id}"


class SavedHeadroom(ClusterRow):
    """A capacity question that is kept up to date, and its last answer."""

    name = models.CharField(max_length=63)
    request = models.JSONField(help_text="As checked, without secrets.")
    saved_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now, help_text="It is not measured again before this.")
    revision = models.BigIntegerField(null=True, help_text="The one last measured.")
    measured_at = models.DateTimeField(null=True)
    count = models.BigIntegerField(null=True, help_text="Replicas, or sets of a mix, that fit.")
    exact = models.BooleanField(null=True, help_text="False if more may fit than were tried.")
    ok = models.BooleanField(null=True, help_text="Whether the count reaches `atLeast`.")
    verdict = _verdict_field()
    unknowns = models.JSONField(null=True, help_text="What bears on the count and is not known.")
    bottleneck = models.TextField(blank=True)
    error = models.TextField(blank=True)

    class Meta:
        default_related_name = "saved_headroom"
        verbose_name = "saved headroom question"
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="saved_headroom_name")]
