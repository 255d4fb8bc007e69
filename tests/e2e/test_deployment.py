"""The Dockerfile and the compose file, as far as they can be tried without a container engine."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest

from tests.support.service import ROOT, Sandbox, Service, until

pytestmark = pytest.mark.tools

SECRETS = {"POSTGRES_PASSWORD": secrets.token_hex(16), "STOWAGE_SECRET_KEY": secrets.token_hex(32)}


def compose_config(variables):
    client = Path(os.environ["KUBE_BIN"]) / "docker-compose"
    command = [client, "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    result = compose_config(SECRETS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.fixture
def image_bin(tmp_path):
    """Runs the Dockerfile's install step on the files that .dockerignore lets through."""
    source = tmp_path / "source"
    source.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    step = re.search(r"^RUN (.+)", (ROOT / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)[1]
    step = step.replace("/source", str(source)).replace("/opt/stowage", str(tmp_path / "venv"))
    subprocess.run(step.replace("python -m", f"{sys.executable} -m"), shell=True, check=True)
    shutil.rmtree(source)
    return tmp_path / "venv" / "bin"


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(missing):
    result = compose_config(SECRETS | {missing: ""})
    assert result.returncode != 0
    assert missing in result.stderr


def test_every_service_has_a_health_check_and_only_web_is_published(services):
    assert services.keys() == {"web", "scheduling", "binding", "beat", "analysis", "postgres", "redis"}
    assert all(each["healthcheck"]["test"] for each in services.values())
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("web", "127.0.0.1")]


@pytest.mark.parametrize(
    ("url", "is_clean"),
    [("", True), ("https://stowage.example.com", True), ("http://stowage.example.com", False)],
)
def test_the_deployment_check_objects_only_to_plain_http_beyond_this_machine(url, is_clean, tmp_path):
    web = json.loads(compose_config(SECRETS | {"STOWAGE_URL": url}).stdout)["services"]["web"]
    command = [sys.executable, ROOT / "manage.py", "check", "--deploy", "--fail-level", "WARNING"]
    environment = web["environment"] | {"STOWAGE_DATA_DIR": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0, "security.W008" not in result.stderr) == (is_clean, is_clean), (
        result.stderr
    )


def test_connect_is_optional_and_alone_gets_the_kubeconfig():
    result = compose_config(
        SECRETS | {"COMPOSE_PROFILES": "live", "STOWAGE_CONNECT_FLAGS": "--manage --dry-run"}
    )
    services = json.loads(result.stdout)["services"]
    assert [name for name, each in services.items() if "secrets" in each] == ["connect"]
    assert services["connect"]["command"][-3:] == ["/run/secrets/kubeconfig", "--manage", "--dry-run"]


def test_the_compose_commands_schedule_the_demo_from_an_installed_package(services, image_bin, tmp_path):
    roles = {name: each for name, each in services.items() if "build" in each}
    with Service(tmp_path, up=False) as service:

        def natively(role, words):
            """The command and its environment, with this machine's addresses for the containers'."""
            kept = ("DATABASE_URL", "REDIS_URL", "STOWAGE_DATA_DIR", "STOWAGE_ADMIN_TOKEN")
            environment = roles[role]["environment"] | {name: service.environment[name] for name in kept}
            words = [
                each.replace("8000", str(service.port)).replace("0.0.0.0", "127.0.0.1") for each in words
            ]
            return {"args": words, "env": environment | {"PATH": str(image_bin)}, "cwd": tmp_path}

        def is_healthy(role):
            return subprocess.run(**natively(role, roles[role]["healthcheck"]["test"][1:])).returncode == 0

        assert not any(map(is_healthy, roles))
        with ExitStack() as running:
            for role, definition in roles.items():
                process = running.enter_context(subprocess.Popen(**natively(role, definition["command"])))
                running.callback(process.terminate)
            for role in roles:
                until(partial(is_healthy, role), 90, pause=1)
            demo = Sandbox(service.client, "demo")
            until(lambda: demo.count("bound") == 96)
            assert demo.settled().count("bound") == 96
            assert {each["node"] for each in demo.rows("pods", labels="app=train")} == {"gpu-a1", "gpu-b1"}
            assert "gpu-c1" in service.client.get("/clusters/demo/nodes/gpu-c1/").raise_for_status().text
            assert service.client.get("/static/web/site.css").status_code == 200
