"""Starting and stopping the service's processes, and the commands that need its settings."""

import os

import click

GRACE_SECONDS = 5
"""How long a web process that is stopping goes on with the requests under way."""
ORPHAN_SECONDS = GRACE_SECONDS + 2
"""How long a process may outlive a `stowage up` that was killed. Gunicorn needs time to kill its workers."""


def load_django() -> None:
    """Sets Django up. It is called late, so that other commands start quickly and make no files."""
    import django
    from django.core.exceptions import ImproperlyConfigured

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "web.settings")
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise click.UsageError(str(error)) from error


def open_database() -> None:
    """Sets Django up for a command that needs the database of a service that has run before."""
    load_django()
    from django.db import DatabaseError

    from api.accounts.models import User

    try:
        User.objects.exists()
    except DatabaseError as error:
        raise click.UsageError(
            f"Cannot read the service's database ({error}). "
            "Use the STOWAGE_DATA_DIR, or the DATABASE_URL and REDIS_URL, that `stowage up` ran with."
        ) from error
