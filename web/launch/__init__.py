"""Starting and stopping the service's processes, and the commands that need its settings."""

import os

import click


def load_django() -> None:
    """Sets Django up. It is called late, so that other commands start quickly and make no files."""
    import django
    from django.core.exceptions import ImproperlyConfigured

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "web.settings")
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise click.UsageError(str(error)) from error
