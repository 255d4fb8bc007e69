"""The samples that the dashboard's charts are drawn from."""

import secrets

from django.db import models

from scheduler_core.store.models.clusters import ClusterRow


def new_code() -> str:
    """For `Analysis.code`. Migration 0005 imports it from here."""
    return secrets.token_hex(8)


class Sample(ClusterRow):
    """A cluster's running totals and queue depths. They hold until the next sample."""

    time = models.DateTimeField()
    scheduled = models.BigIntegerField(help_text="Attempts so far that found a node.")
    failed = models.BigIntegerField(help_text="Attempts so far that did not.")
    active = models.IntegerField()
    backoff = models.IntegerField()
    unschedulable = models.IntegerField()
    gated = models.IntegerField()

    class Meta:
        default_related_name = "samples"
        indexes = [models.Index(fields=["cluster", "time"], name="sample_time")]
