import pytest
import yaml
from click.testing import CliRunner

from web.main import main


@pytest.fixture
def run(request, tmp_path, monkeypatch):
    """Runs a command in a folder that has the test module's FILES, on the file `cluster`."""
    monkeypatch.chdir(tmp_path)
    for name, documents in request.module.FILES.items():
        (tmp_path / name).write_text(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))

    def invoke(command, source="-c cluster", **env):
        return CliRunner().invoke(main, f"{command} {source}", env=env, catch_exceptions=False)

    return invoke
