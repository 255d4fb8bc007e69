"""`stowage backup` copies the embedded database, which holds all that a restore needs."""

import os
import tempfile
from pathlib import Path

import click

from api.cli.text import examples
from web.launch import load_django, open_database

_SERVICE_FILES = ("stowage.sqlite3", "secret-key", "service.lock")
_USE_PG_DUMP = (
    "The data is in PostgreSQL, so back it up with PostgreSQL's own tool:\n"
    '  (umask 077; pg_dump --format custom --file stowage.backup "$DATABASE_URL")'
)


@click.command(
    epilog=examples(
        "stowage backup stowage.backup",
        "install -d -m 700 restored && cp stowage.backup restored/stowage.sqlite3",
        "STOWAGE_DATA_DIR=restored stowage up",
    )
)
@click.argument("file", type=click.Path(dir_okay=False, resolve_path=True, path_type=Path))
def backup(file: Path) -> None:
    """Save the embedded database in FILE, whether or not the service is running.

    FILE is replaced only by a whole backup, and only you can read it. To restore it, copy it into a new
    data folder, as the examples do.
    """
    load_django()
    from django.conf import settings
    from django.db import DatabaseError

    if not settings.EMBEDDED:
        raise click.UsageError(_USE_PG_DUMP)
    if file.parent == settings.DATA_DIR and file.name.startswith(_SERVICE_FILES):
        raise click.UsageError(f"{file} is one of the service's own files. Choose another name.")
    if file.name == "-" or (file.exists() and not file.is_file()):
        raise click.UsageError("The backup must be a regular file, not a device or a pipe.")
    open_database()
    try:
        _save(file)
    except (OSError, DatabaseError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise click.ClickException(f"Cannot back up to {file}: {cause}.") from None
    click.echo(f"Backed up {settings.DATA_DIR} to {file} ({file.stat().st_size / 2**20:,.1f} MiB).")


def _save(file: Path) -> None:
    from django.db import connection

    with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.touch(0o600)
        # It reads in one transaction, so the copy is of one moment, and writers do not wait for it.
        with connection.cursor() as cursor:
            cursor.execute("VACUUM INTO %s", [str(draft)])
        _sync(draft)
        draft.replace(file)
    _sync(file.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
