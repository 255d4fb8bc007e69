from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("store", "0005_dashboard")]

    operations = [
        migrations.AddField(
            model_name="analysis",
            name="code",
            field=models.CharField(
                blank=True,
                help_text="Names a result that was saved to be shared by a link. A job has none.",
                max_length=16,
                null=True,
                unique=True,
            ),
        ),
        migrations.AddField(
            model_name="analysis",
            name="form_inputs",
            field=models.JSONField(
                default=dict, help_text="What was typed, if it was asked on the dashboard."
            ),
        ),
    ]
