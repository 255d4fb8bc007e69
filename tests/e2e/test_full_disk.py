"""The service on a small filesystem that really fills."""

import shutil
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.builders import listing, node, pod
from tests.support.servers import postgresql, redis_server
from tests.support.service import Service, until

pytestmark = pytest.mark.tools


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory(prefix="stowage-disk-") as folder:
        mount = subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], capture_output=True
        )
        if mount.returncode:
            pytest.skip(f"Cannot mount a small filesystem: {mount.stderr.decode()}")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture(params=["embedded", "postgresql"])
def service(request, disk, tmp_path):
    with ExitStack() as running:
        settings = {"DATABASE_URL": "", "REDIS_URL": "", "STOWAGE_DATA_DIR": disk}
        if request.param == "postgresql":
            database, broker = running.enter_context(postgresql()), running.enter_context(redis_server())
            (tables := disk / "tables").mkdir()
            shutil.chown(tables, "postgres")
            with psycopg.connect(database.url, autocommit=True) as connection:
                connection.execute(f"CREATE TABLESPACE small LOCATION '{tables}'")
                connection.execute("ALTER SYSTEM SET default_tablespace = small")
                connection.execute("SELECT pg_reload_conf()")
            settings = {"DATABASE_URL": database.url, "REDIS_URL": broker.url}
        yield running.enter_context(Service(tmp_path, STOWAGE_SWEEP_SECONDS=0.2, **settings))


def test_a_full_disk_is_named_and_the_service_recovers_when_there_is_room(service, disk):
    prod = service.cluster("prod", node("n1"), pod("a")).settled()
    more = [pod("b"), *(node(f"m{number}", cpu="100m") for number in range(3000))]
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total))
    until(lambda: service.client.get("/readyz").status_code == 503, 60, pause=0.5)

    write = service.client.post(f"{prod.path}/objects/", json=listing(*more))
    for refused in (write, service.client.get("/readyz"), service.client.get("/readyz")):
        assert (refused.status_code, "The disk is full" in refused.text) == (503, True), refused.text
    assert service.client.get("/healthz").is_success
    assert (len(prod.rows("nodes")), prod.placements()) == (1, {"default/a": "n1"})

    (disk / "filler").unlink()
    assert service.client.get("/readyz").is_success
    prod.apply(*more)
    until(lambda: prod.placements() == {"default/a": "n1", "default/b": "n1"}, 60)
    assert not any(each in service.output() for each in ("Traceback", "starting another")), service.output()
