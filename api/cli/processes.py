"""Answering a split question's parts in child processes, which start in the platform's own way."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from multiprocessing.connection import Connection, wait
from typing import Any

import click

from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import InputError
from scheduler_core.planning.question import Progress
from scheduler_core.planning.splitting import MAX_TRIES, SplitQuestion

Work = SplitQuestion[Any, Any, Any]
OpenWork = Callable[[], AbstractContextManager[Work]]
"""Sets the question up in a child. Where there is no fork, it is pickled."""


class ProcessesDiedError(click.ClickException):
    """One part has killed every process that tried it."""

    # Not 1, which says that the answer is no.
    exit_code = 2


class PartPool:
    """Gives each child one part at a time. If a child dies, a new one takes its part."""

    def __init__(self, open_work: OpenWork, size: int) -> None:
        self._open_work, self._size = open_work, size
        self._children: dict[Connection, multiprocessing.Process] = {}
        self._in_hand: dict[Connection, range] = {}

    def answer(self, parts: Sequence[range], progress: Progress) -> list[bytes]:
        """The parts' answers, in order. No child outlives the call."""
        waiting, deaths, answers = deque(parts), Counter[range](), dict[range, bytes]()
        try:
            while waiting or self._in_hand:
                progress(sum(map(len, answers)), parts[-1].stop)
                self._start(min(self._size, len(waiting) + len(self._in_hand)) - len(self._children))
                for pipe in [each for each in self._children if each not in self._in_hand][: len(waiting)]:
                    self._in_hand[pipe] = waiting.popleft()
                    _send(pipe, pickle.dumps(self._in_hand[pipe]))
                ready = wait(self._in_hand)
                for pipe in [each for each in self._in_hand if each in ready]:
                    part = self._in_hand.pop(pipe)
                    if (answer := self._receive(pipe)) is not None:
                        answers[part] = answer
                        continue
                    waiting.appendleft(part)
                    deaths[part] += 1
                    if deaths[part] == MAX_TRIES:
                        raise ProcessesDiedError(
                            f"{MAX_TRIES} processes died on the same part of the question, "
                            "perhaps for lack of memory. Try --processes 1."
                        )
        finally:
            for pipe in list(self._children):
                self._end(pipe)
        return [answers[part] for part in parts]

    def _start(self, count: int) -> None:
        # A forked child has the work already. Others are sent it afterwards, so that they start together.
        inherited = self._open_work if multiprocessing.get_start_method() == "fork" else None
        for pipe in [self._new_child(inherited) for _ in range(count)]:
            if not inherited:
                _send(pipe, self._pickled_work)

    @cached_property
    def _pickled_work(self) -> bytes:
        return pickle.dumps(self._open_work)

    def _new_child(self, open_work: OpenWork | None) -> Connection:
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.Process(target=_serve, args=(theirs, open_work), daemon=True)
        # Ctrl-C reaches the whole process group. Children start out ignoring it, and the parent ends them.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            child.start()
            self._children[ours] = child
        finally:
            signal.signal(signal.SIGINT, handler)
            theirs.close()
        return ours

    def _receive(self, pipe: Connection) -> bytes | None:
        """None if the child has died."""
        try:
            reply: bytes | Exception = pipe.recv()
        except (EOFError, OSError):
            self._end(pipe)
            return None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _end(self, pipe: Connection) -> None:
        child = self._children.pop(pipe)
        child.kill()
        child.join()
        pipe.close()


def _send(pipe: Connection, pickled: bytes) -> None:
    with suppress(OSError):  # The child is dead, which reading from it will show.
        pipe.send_bytes(pickled)


def _serve(pipe: Connection, open_work: OpenWork | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The parent's progress bar may have been holding the stream's lock when it forked.
    sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        with collector_paused():
            opening = (open_work or pipe.recv())()
        with opening as work:
            gc.freeze()
            while True:
                pipe.send(work.answer_part(pipe.recv()))
    except InputError as error:
        pipe.send(error)
    except (EOFError, ConnectionError):
        pass  # The parent is gone.
    except Exception:
        pipe.send(RuntimeError(f"A child process failed.\n{traceback.format_exc()}"))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
