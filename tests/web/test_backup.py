"""`stowage backup`, and the restore that the docs describe."""

import os
import sqlite3
import subprocess
from contextlib import closing
from itertools import count

import pytest
from click.testing import CliRunner
from django.conf import settings as site
from django.db import OperationalError, connection

from tasks import clusters
from tests.support.builders import deployment, node, pod
from tests.support.service import Sandbox, Service
from web.main import main


def backup(file):
    return CliRunner().invoke(main, ["backup", str(file)])


def clusters_in(file):
    with closing(sqlite3.connect(file)) as copy:
        return [name for (name,) in copy.execute("SELECT name FROM store_cluster ORDER BY name")]


@pytest.mark.embedded
@pytest.mark.django_db(transaction=True)
def test_a_backup_is_private_can_be_repeated_and_survives_a_later_one_that_fails(tmp_path):
    file = tmp_path / "it's a backup"
    file.write_text("an older one")
    file.chmod(0o644)
    for name in ("a", "b"):
        clusters.create(name)
        assert backup(file).exit_code == 0
    assert file.stat().st_mode & 0o777 == 0o600

    def fail_at_the_end(execute, sql, *rest):
        result = execute(sql, *rest)
        if sql.startswith("VACUUM"):
            raise OperationalError("database or disk is full")
        return result

    clusters.create("c")
    with connection.execute_wrapper(fail_at_the_end):
        failed = backup(file)
    assert (failed.exit_code, "disk is full" in failed.output) == (1, True)
    assert (clusters_in(file), list(tmp_path.iterdir())) == (["a", "b"], [file])


@pytest.mark.embedded
@pytest.mark.django_db
def test_a_bad_destination_is_named_and_left_alone(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to(site.DATA_DIR / "secret-key")
    for name, cause in {
        ".": "is a directory",
        "pipe": "regular file",
        "link": "own files",
        "missing/backup": "No such file or directory",
    }.items():
        refused = backup(tmp_path / name)
        assert (refused.exit_code != 0, cause in refused.output) == (True, True), refused.output
    assert (tmp_path / "pipe").is_fifo()


def test_on_postgresql_it_gives_the_command_to_use(settings, tmp_path):
    settings.EMBEDDED = False
    refused = backup(tmp_path / "backup")
    assert (refused.exit_code, "pg_dump" in refused.output, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.tools
def test_a_backup_made_during_writes_restores_to_a_service_that_carries_on(tmp_path):
    embedded = {"DATABASE_URL": "", "REDIS_URL": ""}
    with Service(tmp_path, up=False, **embedded) as old:
        assert old.spawn("backup", "stowage.backup").wait(60) == 2, "There is no database yet."
        prod = old.start().cluster("prod", node("n1"), deployment("web", 2), pod("large", cpu="9")).settled()
        placed, busy = prod.placements(), old.cluster("busy")
        saving = old.spawn("backup", "stowage.backup")
        for number in count():
            busy.apply(node(f"a{number}"), node(f"b{number}"))
            if saving.poll() is not None:
                break
        assert saving.returncode == 0, old.output()

    restore = "install -d -m 700 restored && cp stowage.backup restored/stowage.sqlite3"
    subprocess.run(restore, shell=True, cwd=tmp_path, check=True)
    with Service(tmp_path, STOWAGE_DATA_DIR="restored", STOWAGE_ADMIN_TOKEN="", **embedded) as new:
        new.client.headers["Authorization"] = f"Bearer {old.token}"
        prod, busy = Sandbox(new.client, "prod"), Sandbox(new.client, "busy")
        assert len(busy.rows("nodes")) == 2 * new.client.get(f"{busy.path}/").json()["revision"] > 0
        # The same template must not look changed, which would start a rollout.
        assert prod.apply(deployment("web", 2)).settled().placements() == placed
        assert prod.apply(node("n2", cpu="10")).settled().placements() == placed | {"default/large": "n2"}
