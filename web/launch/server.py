"""The web role: gunicorn, on a socket that is listening already."""

from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.urls import get_resolver
from gunicorn.app.base import BaseApplication

from scheduler_core.store import warm
from tasks.chores import repeating

THREADS = 8
REFRESH_SECONDS = 0.5


class _GunicornServer(BaseApplication):  # type: ignore[misc]
    """Gunicorn, configured from a dict instead of its command line."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._until_exit = ExitStack()
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from web.wsgi import application

        get_resolver().check()  # Imports every view now, and not during the first request.
        self._until_exit.enter_context(repeating(warm.refresh, REFRESH_SECONDS))
        return application


def serve(listener: int) -> None:
    options = {
        "bind": f"fd://{listener}",
        # Threads share one warm state for each cluster, where every process would need its own.
        "worker_class": "gthread",
        "workers": settings.WEB_WORKERS,
        "threads": THREADS,
        # Decoding a very large dump holds the interpreter, and with it the worker's sign of life.
        "timeout": 300,
        "graceful_timeout": 5,
        "loglevel": "warning",
        "control_socket_disable": True,
    }
    _GunicornServer(options).run()
