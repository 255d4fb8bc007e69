"""With --server, a command waits for a server that says it is busy."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from api.cli import remote
from scheduler_core.objects.errors import InputError


@pytest.fixture
def call(monkeypatch):
    """Calls a server that first refuses with each of these `Retry-After` values."""
    refusals, pauses = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(429 if refusals else 200)
            self.send_header("Retry-After", refusals.pop(0) if refusals else "")
            self.end_headers()
            self.wfile.write(b'{"detail": "as it is"}')

    def call(*retry_after):
        refusals[:] = retry_after
        return remote.call(f"http://127.0.0.1:{server.server_port}/prod", "what-if/", {}), pauses

    monkeypatch.setenv("STOWAGE_TOKEN", "token")
    monkeypatch.setattr(remote.time, "sleep", pauses.append)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield call
        server.shutdown()


def test_it_waits_as_long_as_it_is_told_and_says_so_once(call, capsys):
    assert call("5", "7") == ({"detail": "as it is"}, [5, 7])
    assert capsys.readouterr().err.count("the server is busy") == 1


@pytest.mark.parametrize("retry_after", ["601", "soon"])
def test_it_gives_up_on_a_wait_that_is_too_long_or_not_a_number(call, retry_after):
    with pytest.raises(InputError, match="answered 429: as it is"):
        call(retry_after)
