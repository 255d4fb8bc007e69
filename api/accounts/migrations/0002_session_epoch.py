from typing import Any

from django.db import migrations, models
from django.utils import timezone


def end_access_of_inactive_users(apps: Any, _: Any) -> None:
    tokens = apps.get_model("accounts", "Token").objects.filter(user__is_active=False, revoked_at=None)
    tokens.update(revoked_at=timezone.now())
    apps.get_model("accounts", "SignInLink").objects.filter(user__is_active=False).delete()
    apps.get_model("accounts", "User").objects.filter(is_active=False).update(session_epoch=1)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="user",
            name="session_epoch",
            field=models.PositiveIntegerField(
                default=0,
                editable=False,
                help_text="A session ends when this differs from its value at sign-in.",
            ),
        ),
        migrations.RunPython(end_access_of_inactive_users, migrations.RunPython.noop),
    ]
