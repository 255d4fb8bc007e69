"""Pending pods get the code of their cause, and pods that leave get a record."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0012_config_text_and_revision"),
    ]

    operations = [
        migrations.AddField(
            model_name="pod",
            name="cause",
            field=models.TextField(
                blank=True, db_default="", help_text="For a pending pod, why, as a stable code."
            ),
        ),
        migrations.AddField(
            model_name="queueentry",
            name="cause",
            field=models.TextField(blank=True, db_default="", help_text="The message as a code."),
        ),
        migrations.CreateModel(
            name="Departure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("pod", models.TextField(help_text="namespace/name")),
                ("uid", models.TextField(blank=True)),
                ("node", models.TextField(blank=True)),
                ("owner", models.TextField(blank=True, help_text="Its controller, as Kind/name.")),
                (
                    "slot",
                    models.TextField(blank=True, help_text="Shared with the pods that could replace it."),
                ),
                ("finished", models.BooleanField(default=False, help_text="Whether its run had ended.")),
                ("preempted", models.BooleanField(default=False)),
                (
                    "replacement",
                    models.TextField(blank=True, help_text="namespace/name. Once set, it never changes."),
                ),
                (
                    "guessed",
                    models.BooleanField(
                        default=False, help_text="Whether only its time suggests the replacement."
                    ),
                ),
                ("revision", models.BigIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "cluster",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.CASCADE, to="store.cluster"
                    ),
                ),
            ],
            options={
                "default_related_name": "departures",
                "indexes": [
                    models.Index(fields=["cluster", "id"], name="departure_order"),
                    models.Index(fields=["cluster", "pod"], name="departure_pod"),
                    models.Index(fields=["cluster", "slot"], name="departure_slot"),
                ],
            },
        ),
    ]
