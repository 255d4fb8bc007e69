"""The web role: gunicorn, on a socket that is listening already."""

import sys
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication
from gunicorn.workers.gthread import ThreadWorker

from api import concurrency
from scheduler_core.store import warm
from tasks.chores import repeating
from web.launch import GRACE_SECONDS

SPARE_THREADS = 8
"""Besides those that long questions can hold."""
REFRESH_SECONDS = 0.5
SWITCH_SECONDS = 0.0003
"""How long a thread waits for a busy one after each read or write. Python's 5 ms add up in a request."""


class AnnouncingWorker(ThreadWorker):  # type: ignore[misc]
    """Makes long requests pause as soon as another arrives. Reading it takes a dozen system calls."""

    def accept(self, *args: Any) -> None:
        concurrency.expect_request()
        super().accept(*args)

    def enqueue_req(self, conn: Any) -> None:
        concurrency.expect_request()
        super().enqueue_req(conn)


class GunicornServer(BaseApplication):  # type: ignore[misc]
    """Gunicorn, configured here instead of from its command line."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        self._until_exit = ExitStack()
        super().__init__()

    def load_config(self) -> None:
        self.cfg.set("bind", f"fd://{self._listener}")
        # Threads share one warm state for each cluster, where every process would need its own.
        self.cfg.set("worker_class", f"{__name__}.AnnouncingWorker")
        self.cfg.set("workers", settings.WEB_WORKERS)
        self.cfg.set("threads", concurrency.most_threads() + SPARE_THREADS)
        # Decoding a very large dump holds the interpreter, and with it the worker's sign of life.
        self.cfg.set("timeout", 300)
        self.cfg.set("graceful_timeout", GRACE_SECONDS)
        self.cfg.set("loglevel", "warning")
        self.cfg.set("control_socket_disable", True)

    def load(self) -> Any:
        from web.wsgi import application

        get_resolver().check()  # Imports every view now, and not during the first request.
        self._until_exit.enter_context(repeating(warm.refresh, REFRESH_SECONDS))
        sys.setswitchinterval(SWITCH_SECONDS)
        return application
