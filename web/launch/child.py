"""A process of `stowage up`: `web DESCRIPTOR`, or a worker's roles."""

import os
import signal
import sys
import threading
import time

from web.launch import ORPHAN_SECONDS, load_django


def _stop_with_parent() -> None:
    """Stops this process when standard input closes, which it does even if the parent is killed."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    # Nobody else is left to cut a slow stop short, and the next start waits for our port and lock.
    time.sleep(ORPHAN_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def run_roles(arguments: list[str]) -> None:
    """Runs until the process is told to stop. Each role imports only what it needs."""
    if arguments[0] == "web":
        from web.launch.server import GunicornServer

        GunicornServer(int(arguments[1])).run()
    elif arguments[0] == "analysis":
        from tasks.analyses.worker import run

        sys.exit(run())
    else:
        from tasks import worker

        sys.exit(worker.run(arguments))


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    load_django()
    run_roles(sys.argv[1:])
