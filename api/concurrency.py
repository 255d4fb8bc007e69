"""Sharing a web process between requests: short ones go first, and only so many heavy questions run at once.

Python runs one thread at a time, so a busy thread slows all the others. A request that has worked for long
therefore pauses, at `check_interrupt`, while one that has worked less is running. Nobody needs to know in
advance how heavy a question is: it shows by what it creates and by the processor time that it takes.
"""

import socket
import threading
from contextvars import ContextVar
from itertools import count
from math import ceil
from time import monotonic, sleep, thread_time

from django.conf import settings

from scheduler_core.objects.interrupts import Interrupted

SHORT_SECONDS = 0.02
"""Of processor time. Until then a request never pauses. It falls back in line each time that this doubles."""
HEAVY_SECONDS = 0.25
HEAVY_OBJECTS = 1000
"""With more processor time, or more new objects, a question needs a seat."""
OBJECTS_PER_SEAT = 100_000
SEAT_WAIT_SECONDS = 2.0
RETRY_SECONDS = 5

_SLOW_SECONDS = 10
"""A question that mostly waits, as for an extender, still holds a thread. After this it needs a seat too."""
_CHECK_SECONDS = 0.0005
_HANG_UP_SECONDS = 0.05
_POLL_SECONDS = 0.003
_SILENT_SECONDS = 0.1
"""A request that has not checked for this long may be waiting for something, so nobody pauses for it."""
_PAUSE_SECONDS, _TURN_SECONDS = 0.1, 0.01
"""The paused requests together get one turn after each such pause, so none is starved."""

_running: list["RunningRequest"] = []
_lock = threading.Lock()
_arrivals = count()
_expected_until = 0.0

current: ContextVar["RunningRequest | None"] = ContextVar("current_request", default=None)


class ServerBusy(Interrupted):
    """There is no seat for a heavy question: HTTP 429."""

    headers = {"Retry-After": str(RETRY_SECONDS)}


class CallerGone(Interrupted):
    """The caller has closed the connection, so nobody would read the answer."""


def most_threads() -> int:
    """How many threads long questions can hold: one for each seat, and as many without a seat."""
    return 2 * settings.QUESTIONS_AT_ONCE


class RunningRequest:
    """A request that this thread is answering, until `close`."""

    def __init__(self, connection: socket.socket | None = None) -> None:
        self.asker: str | None = None
        """The user's name, once the request is known to be a question."""
        self.seats = 0
        self._connection = connection
        self._created = 0
        self._level, self._arrival = 0, next(_arrivals)
        self._is_standing = self._is_paused = False
        self._started = self._seen = self._next_check = self._next_peek = monotonic()
        self._cpu_before = thread_time()
        with _lock:
            _running.append(self)

    def close(self) -> None:
        with _lock:
            if self in _running:
                _running.remove(self)

    def check(self, creating: int = 0) -> None:
        """The request's watch. It may pause, and raises ServerBusy or CallerGone."""
        if not creating and monotonic() < self._next_check:
            return
        self._created += creating
        worked = self._measure()
        is_heavy = worked > HEAVY_SECONDS or self._created > HEAVY_OBJECTS
        is_heavy |= self._seen - self._started > _SLOW_SECONDS
        if is_heavy or self._level:
            self._stop_if_abandoned()
            if self.asker is not None:
                self._admit(is_heavy)
        self.give_way()

    def give_way(self) -> None:
        """Pauses while a request that has worked less is running. It raises nothing."""
        if monotonic() < self._next_check:
            return
        self._measure()
        since, turn = self._seen, _CHECK_SECONDS
        while self._level and (ahead := self._ahead()) and not self._is_abandoned():
            self._is_paused = True
            if self._seen - since > _PAUSE_SECONDS * sum(each._is_paused for each in list(_running)):
                turn = _TURN_SECONDS
                break
            sleep(_POLL_SECONDS * ahead)
            self._seen = monotonic()
        self._is_paused, self._next_check = False, self._seen + turn

    def _measure(self) -> float:
        worked = thread_time() - self._cpu_before
        self._level, self._seen = int(worked / SHORT_SECONDS).bit_length(), monotonic()
        return worked

    def _ahead(self) -> int:
        rank, lately = (self._level, self._arrival), self._seen - _SILENT_SECONDS
        ahead = sum((each._level, each._arrival) < rank and each._seen > lately for each in list(_running))
        return ahead + (self._seen < _expected_until)

    def _admit(self, is_heavy: bool) -> None:
        """A heavy question needs seats, and may stand and wait for them. A lighter one may just stand."""
        needed = min(max(ceil(self._created / OBJECTS_PER_SEAT), 1), _seats_per_user())
        if self.seats >= needed or (not is_heavy and self._stand()):
            return
        deadline = monotonic() + SEAT_WAIT_SECONDS
        while refusal := self._sit(needed):
            if not self._stand() or monotonic() >= deadline:
                raise ServerBusy(f"{refusal} Try again in {RETRY_SECONDS} s, or ask it as an analysis.")
            self._seen = 0  # Nobody pauses for a question that waits.
            sleep(_HANG_UP_SECONDS)
            self._stop_if_abandoned()

    def _stand(self) -> bool:
        with _lock:
            askers = [each.asker for each in _running if each._is_standing]
            has_room = len(askers) < settings.QUESTIONS_AT_ONCE
            self._is_standing |= has_room and askers.count(self.asker) < _seats_per_user()
            return self._is_standing

    def _sit(self, seats: int) -> str:
        """Takes the seats, or says why it cannot."""
        with _lock:
            others = [each for each in _running if each is not self]
            if seats + sum(each.seats for each in others if each.asker == self.asker) > _seats_per_user():
                return "Too many of your heavy questions are running (half of STOWAGE_QUESTIONS_AT_ONCE)."
            if seats + sum(each.seats for each in others) > settings.QUESTIONS_AT_ONCE:
                return "Too many heavy questions are running (STOWAGE_QUESTIONS_AT_ONCE)."
            self.seats, self._is_standing = seats, False
            return ""

    def _stop_if_abandoned(self) -> None:
        if self._is_abandoned():
            raise CallerGone

    def _is_abandoned(self) -> bool:
        if self._connection is None or (now := monotonic()) < self._next_peek:
            return False
        try:
            is_open = bool(self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError as error:
            is_open = isinstance(error, BlockingIOError)
        if is_open:
            self._next_peek = now + _HANG_UP_SECONDS
        return not is_open


def expect_request() -> None:
    """Makes long requests pause for a moment, for one that has arrived and is not yet running."""
    global _expected_until
    _expected_until = monotonic() + _POLL_SECONDS


def count_as_question(asker: str) -> None:
    """Puts this thread's request, if it has one, under the limits on questions at once."""
    if request := current.get():
        request.asker = asker


def _seats_per_user() -> int:
    return max(settings.QUESTIONS_AT_ONCE // 2, 1)
