"""The versions page has exactly the rows of the table of releases."""

from scheduler_core.objects.releases import CHANGES, GATES, NEWEST, OLDEST, Release
from tests.docs.pages import ROOT

PAGE = (ROOT / "docs/reference/versions.md").read_text()
MINORS = range(OLDEST, NEWEST + 1)


def table_under(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def default_of(gate, minor):
    if not Release(minor).knows(gate):
        return ""
    return "always" if not GATES[gate].can_be_set(minor) else "on" if Release(minor).has(gate) else "off"


def test_each_gate_is_listed_with_its_defaults():
    header, *rows = table_under("Feature gates")
    assert header[1:-1] == [f"1.{minor}" for minor in MINORS]
    assert [row[:-1] for row in rows] == [
        [gate, *(default_of(gate, each) for each in MINORS)] for gate in GATES
    ]
    assert [row[0] for row in rows if "Unknown if" in row[-1]] == [
        name for name, gate in GATES.items() if gate.unmodelled
    ]


def test_each_change_is_listed_with_its_first_version():
    _, *rows = table_under("Changes without a gate")
    assert {name: first for first, name, _ in rows} == {name: f"1.{minor}" for name, minor in CHANGES.items()}
