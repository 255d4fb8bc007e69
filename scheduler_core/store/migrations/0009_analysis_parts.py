"""A long analysis can be split into parts, for several workers to answer."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0008_verdicts"),
    ]

    operations = [
        migrations.AddField(
            model_name="analysis",
            name="asked_at",
            field=models.DateTimeField(help_text="Set when it is split: the time in every part.", null=True),
        ),
        migrations.AddField(
            model_name="analysis",
            name="cautions",
            field=models.JSONField(help_text="The cluster's warnings when it was split.", null=True),
        ),
        migrations.AddField(
            model_name="analysis",
            name="seconds",
            field=models.FloatField(
                db_default=0, default=0, help_text="For how long its parts have been worked on."
            ),
        ),
        migrations.CreateModel(
            name="AnalysisPart",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.IntegerField(help_text="Its first piece.")),
                ("stop", models.IntegerField(help_text="The piece after its last.")),
                ("done", models.BigIntegerField(default=0, help_text="Steps taken.")),
                ("answer", models.BinaryField(help_text="Compressed JSON.", null=True)),
                ("claim", models.TextField(blank=True, help_text="Names the task that is working on it.")),
                ("claimed_until", models.DateTimeField(help_text="By the database's clock.", null=True)),
                ("tries", models.IntegerField(default=0)),
                (
                    "analysis",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="parts",
                        to="store.analysis",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("analysis", "start"), name="analysis_part_start")
                ],
            },
        ),
    ]
