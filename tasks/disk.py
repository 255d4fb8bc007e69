"""Whether the disk under the database is full."""

import errno
import shutil
import sqlite3
import threading
from time import monotonic

from django.conf import settings
from django.db import DatabaseError, OperationalError, connection, transaction

LEAST_FREE_BYTES = 2**20

_POSTGRESQL_DISK_FULL = "53100"
_TRIAL_SECONDS = 20
_write_refused = threading.Event()
_next_trial = 0.0


def note_refused_write(error: BaseException | None) -> bool:
    """Whether a full disk caused the error. If so, `is_full` looks into it."""
    # The cause is often buried, as when the rollback fails too.
    while error is not None:
        if (
            getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(error, "sqlstate", None) == _POSTGRESQL_DISK_FULL
            or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        ):
            _write_refused.set()
            return True
        error = error.__cause__ or error.__context__
    return False


def is_full() -> bool:
    """PostgreSQL does not tell its free space, so there it takes a trial write to find out."""
    global _next_trial
    if settings.EMBEDDED:
        return shutil.disk_usage(settings.DATA_DIR).free < LEAST_FREE_BYTES
    if _write_refused.is_set() or monotonic() >= _next_trial:
        _next_trial = monotonic() + _TRIAL_SECONDS
        if _postgresql_has_room():
            _write_refused.clear()
    return _write_refused.is_set()


def _postgresql_has_room() -> bool:
    """Fills a table, and rolls that back. It is unlogged, because PostgreSQL stops if its log cannot grow."""
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(
                "CREATE UNLOGGED TABLE stowage_disk_probe AS "
                f"SELECT repeat('x', 1024) FROM generate_series(1, {LEAST_FREE_BYTES // 1024})"
            )
            transaction.set_rollback(True)
    except OperationalError as error:
        if note_refused_write(error):
            return False
        raise
    except DatabaseError:
        pass  # This role may not create tables, which says nothing about the disk.
    return True
