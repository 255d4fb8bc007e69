from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0007_saved_what_ifs_become_analyses"),
    ]

    operations = [
        migrations.AddField(
            model_name="analysis",
            name="form_inputs",
            field=models.JSONField(
                default=dict, help_text="What was typed, if it was asked on the dashboard."
            ),
        ),
    ]
