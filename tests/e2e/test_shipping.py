"""The package as users install it, run far from the checkout."""

import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.support.builders import pod
from tests.support.service import ROOT, Sandbox, Service, until

pytestmark = pytest.mark.tools

PACKAGES = ("scheduler_core/", "tasks/", "api/", "web/")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A clone of the work tree as it stands, uncommitted changes included."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", "--quiet", folder)
    git = ("git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "--work-tree", ROOT, "add", "--all")
    run(*git, "commit", "--quiet", "--message", "All")
    run(*git, "restore", ".")
    return folder


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(repository, programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(programs / "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, repository)
    [built] = folder.iterdir()
    return built


def test_the_wheel_holds_every_file_of_the_packages_and_nothing_else(repository, wheel):
    tracked = {
        each for each in run("git", "ls-files", cwd=repository).splitlines() if each.startswith(PACKAGES)
    }
    assert {each for each in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in each} == tracked


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_answers_and_serves(source, repository, wheel, programs, tmp_path):
    run(programs / "pip", "uninstall", "--quiet", "--yes", "stowage-scheduler")
    package = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    run(
        programs / "pip",
        "install",
        "--quiet",
        "--constraint",
        ROOT / "constraints.txt",
        package,
    )

    (tmp_path / "pod.json").write_text(json.dumps(pod("trial")))
    [demo] = programs.parent.glob("lib/*/site-packages/web/demo")
    question = ("whatif", "--cluster", demo, "pod.json", "-o", "json")
    answer = json.loads(run(programs / "stowage", *question, cwd=tmp_path, env={}))
    assert answer["summary"]["scheduled"] == 1

    with Service(tmp_path, up=False, STOWAGE_DEMO="true", PYTHONPATH="") as service:
        service.program = [programs / "stowage"]
        service.start()
        until(lambda: Sandbox(service.client, "demo").count("bound"))
        overview = service.client.get("/clusters/demo/").raise_for_status().text
        for address in {
            "/api/docs/",
            "/graphql/",
            *re.findall(r'href="(/clusters/demo/[a-z-]+/)"', overview),
        }:
            page = service.client.get(address, headers={"Accept": "text/html"}).raise_for_status().text
            assert (assets := re.findall(r'"(/static/[^"]+)"', page))
            assert all(service.client.get(each).status_code == 200 for each in assets)
        assert service.stop() == 0
        assert "Traceback" not in service.output()
