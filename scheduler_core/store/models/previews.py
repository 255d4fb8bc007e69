"""Imports and restores that were planned, and wait to be confirmed."""

from django.db import models
from django.utils import timezone

from scheduler_core.store.models.clusters import ClusterRow


class Preview(ClusterRow):
    """What an import or a restore would do. Once applied, it records which revision did it."""

    class Mode(models.TextChoices):
        ADD = "add"
        REFRESH = "refresh"
        REFRESH_ALL = "refresh-all"
        PRUNE = "prune"
        RESTORE = "restore"

    mode = models.CharField(max_length=16, choices=Mode)
    suggested_mode = models.CharField(max_length=16, choices=Mode, help_text="The mode that suits the file.")
    has_dump = models.BooleanField(
        default=False, help_text="Whether the file holds a real cluster's objects."
    )
    revision = models.BigIntegerField(help_text="The revision that it was planned on.")
    target_revision = models.BigIntegerField(null=True, help_text="The revision that a restore goes back to.")
    applied_revision = models.BigIntegerField(
        null=True, help_text="The cluster's revision after it was applied. Null until then."
    )
    undo_revision = models.BigIntegerField(
        null=True, help_text="Restore this revision to undo it. Null if it has changed nothing."
    )
    counts = models.JSONField(help_text="For each group of objects, how many there are of each kind.")
    skipped = models.JSONField(default=dict)
    changes_config = models.BooleanField(help_text="Whether it replaces the scheduler config.")
    warnings = models.JSONField()
    digest = models.CharField(max_length=64, help_text="Of the changes. They must be the same when applied.")
    names = models.BinaryField(help_text="The objects of each group, as compressed JSON.")
    bundle = models.BinaryField(help_text="The file as it was read, which is without secrets, until applied.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_related_name = "previews"
        indexes = [models.Index(fields=["cluster", "id"], name="preview_order")]

    def __str__(self) -> str:
        return f"preview {self.pk}"
