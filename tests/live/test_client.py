"""Where the client sends its requests."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tasks.live.client import ApiClient, Credentials


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.path.encode())


@pytest.mark.parametrize("prefix", ["", "/", "/k8s/clusters/c-1"])
def test_a_path_in_the_servers_address_goes_before_every_request(tmp_path, prefix):
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}{prefix}"}}
            ],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        asked = ApiClient(Credentials(str(tmp_path / "config"))).get("/api/v1/pods", {"limit": 1})
    assert asked.decode() == f"{prefix.rstrip('/')}/api/v1/pods?limit=1"
