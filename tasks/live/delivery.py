"""What becomes of a row of the outbox: one try to send it, and storing the outcome."""

import logging
from collections.abc import Callable, Sequence
from datetime import timedelta
from http import HTTPStatus

from django.utils import timezone

from scheduler_core.store import bulk
from scheduler_core.store.models import Write
from tasks.live.client import ApiError
from tasks.live.gate import GateClosedError, WriteGate

logger = logging.getLogger(__name__)

MAX_TRIES = 8
NOT_NEEDED = ""
"""The result of a write that leaves no line in the audit log."""

Result = Write.Result
_OUTCOME = ("id", "result", "message", "tries", "at")


class NothingToWriteError(Exception):
    """There is nothing to write, and so nothing to log."""


class TargetGoneError(Exception):
    """The object that the write was meant for is gone or taken."""


def deliver(write: Write, send: Callable[[Write], object], result: str, max_tries: float = MAX_TRIES) -> None:
    """Tries once, and notes the outcome on the write. It gets `result` if the server accepts it."""
    try:
        send(write)
    except GateClosedError:
        return
    except NothingToWriteError:
        write.result = NOT_NEEDED
    except TargetGoneError as error:
        write.result, write.message = Result.DROPPED, str(error)
    except ApiError as error:
        _note_failure(write, error, max_tries)
        return
    else:
        write.result, write.message, write.tries = result, "", write.tries + 1
    write.at = timezone.now()


def _note_failure(write: Write, error: ApiError, max_tries: float) -> None:
    write.tries, write.message, write.at = write.tries + 1, str(error), timezone.now()
    if (error.transient or error.status == HTTPStatus.CONFLICT) and write.tries < max_tries:
        write.at += timedelta(seconds=error.pause(write.tries - 1))
    elif error.status == HTTPStatus.NOT_FOUND:
        write.result = Result.DROPPED
    else:
        write.result = Result.FAILED
        logger.warning("Cannot write %s for %s: %s", write.action, write.subject, error)


def store_outcomes(gate: WriteGate, writes: Sequence[Write]) -> None:
    """Call it under the cluster's lock."""
    kept = (each for each in writes if each.result != NOT_NEEDED)
    rows = [{name: getattr(each, name) for name in _OUTCOME} | gate.sender for each in kept]
    bulk.update(Write, rows, ["id"])
    bulk.delete(Write.objects.all(), "id", [each.pk for each in writes if each.result == NOT_NEEDED])
