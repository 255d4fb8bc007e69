"""`rediss://`, against a real Redis whose certificate is self-signed and names only 127.0.0.1."""

import subprocess
from contextlib import suppress

import httpx
import pytest

from tests.support.builders import node, pod
from tests.support.servers import postgresql, redis_server
from tests.support.service import Service, until

pytestmark = pytest.mark.tools


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1 -keyout -"
    (folder / "redis.pem").write_bytes(
        subprocess.run(command.split(), capture_output=True, check=True).stdout
    )
    return str(folder / "redis.pem")


@pytest.fixture(scope="module")
def servers(certificate):
    with postgresql() as database, redis_server(certificate) as broker:
        yield database, broker


def readiness(service):
    with suppress(httpx.TransportError):
        return service.client.get("/readyz").status_code


@pytest.mark.parametrize(
    ("host", "query", "complaint"),
    [
        ("127.0.0.1", "", "self-signed certificate"),
        ("localhost", "ssl_ca_certs={}", "Hostname mismatch"),
        ("localhost", "ssl_ca_certs={}&ssl_check_hostname=false", None),
        ("localhost", "ssl_cert_reqs=none", None),
    ],
)
def test_the_certificate_and_its_name_are_verified(tmp_path, servers, certificate, host, query, complaint):
    database, broker = servers
    url = f"{broker.url.replace('127.0.0.1', host)}?{query.format(certificate)}"
    with Service(tmp_path, up=False, DATABASE_URL=database.url, REDIS_URL=url) as service:
        service.spawn("run", "web", "--port", str(service.port))
        assert until(lambda: readiness(service), 60) == (503 if complaint else 200)
        if complaint:
            assert complaint in service.output()
            service.spawn("run", "scheduling")
            until(
                lambda: any(complaint in line and "celery" in line for line in service.output().splitlines())
            )


def test_pods_are_scheduled_through_a_verified_connection(tmp_path, servers, certificate):
    database, broker = servers
    url = f"{broker.url}?ssl_ca_certs={certificate}"
    with Service(tmp_path, DATABASE_URL=database.url, REDIS_URL=url) as service:
        assert until(service.cluster("prod", node("n1"), pod("a")).placements, 60) == {"default/a": "n1"}
