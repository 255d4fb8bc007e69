"""A program written for a release still gets its statuses and JSON fields, and its files still read."""

import json

import pytest
from click.testing import CliRunner

from tests.released import database, offered
from tests.released.releases import broken, lines
from tests.released.tour import Tour


@pytest.fixture(scope="module")
def tour(tmp_path_factory):
    with database.new_service(tmp_path_factory.mktemp("tour")) as service:
        return Tour(service.start()).run()


def test_no_status_changes_and_no_field_is_gone(release, tour):
    problems = broken(lines(release / "fields.txt.gz"), tour.facts)
    assert not problems, "\n".join(problems[:100])


def test_a_snapshot_file_still_reads(release):
    arguments = ["whatif", "--cluster", str(release / "snapshot.json"), "-o", "json"]
    done = CliRunner().invoke(offered.programs()["stowage"], arguments)
    (placement,) = json.loads(done.stdout)["placements"]
    assert (done.exit_code, placement["pod"], placement["outcome"]) == (1, "default/pending", "unschedulable")
    assert placement["message"].startswith(
        "0/2 nodes are available: 1 Insufficient cpu, 2 Insufficient memory."
    )
