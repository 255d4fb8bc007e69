"""Keeps the processes of `stowage up` running, and stops them together."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import click

logger = logging.getLogger(__name__)

STOP_SECONDS = 20
SETTLED_SECONDS = 10
MAX_FALSE_STARTS = 5


class _ChildProcess:
    """One process of the service, which is started again when it dies."""

    def __init__(self, arguments: Sequence[str], descriptor: int | None) -> None:
        self.name = arguments[0]
        self.false_starts = 0
        self._arguments = arguments
        self._descriptors = [] if descriptor is None else [descriptor]
        self._start()

    def _start(self) -> None:
        self._started_at = time.monotonic()
        # A session of its own keeps Ctrl-C from it, so that it is told to stop just once. -P keeps the
        # current folder's modules from shadowing ours.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "web.launch.child", *self._arguments],
            stdin=subprocess.PIPE,
            pass_fds=self._descriptors,
            start_new_session=True,
        )

    def restart_if_dead(self) -> None:
        if self.process.poll() is not None:
            logger.warning(
                "The %s process ended with status %d; starting another", self.name, self.process.returncode
            )
            self.false_starts = (
                self.false_starts + 1 if time.monotonic() - self._started_at < SETTLED_SECONDS else 0
            )
            self.kill()
            self._start()

    def kill(self) -> None:
        """Ends it at once, with whatever it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()


def supervise(
    listener: socket.socket, workers: Sequence[Sequence[str]], lock: int | None, welcome: list[str]
) -> int:
    """Returns an exit status after SIGTERM, SIGINT or SIGHUP. A second signal cuts the clean stop short."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda received, _: signals.append(received))
    children = [_ChildProcess(["web", str(listener.fileno())], listener.fileno())]
    try:
        children += [_ChildProcess(roles, lock) for roles in workers]
        click.echo("\n".join(welcome))
        while not signals:
            for child in children:
                child.restart_if_dead()
                if child.false_starts >= MAX_FALSE_STARTS:
                    logger.error("The %s process keeps ending; giving up", child.name)
                    return 1
            time.sleep(0.1)
        return 0
    finally:
        listener.close()
        _stop(children, signals)


def _stop(children: list[_ChildProcess], signals: list[int]) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    while len(signals) < 2 and time.monotonic() < deadline:
        if all(child.process.poll() is not None for child in children):
            break
        time.sleep(0.02)
    for child in children:
        child.kill()
