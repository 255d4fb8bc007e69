import re

from tests.docs.pages import ROOT


def test_the_classes_that_the_glossary_names_exist():
    section = (ROOT / "docs/glossary.md").read_text().partition("## In the code")[2]
    named = set(re.findall(r"`(\w+)`", section))
    files = [file for package in ("scheduler_core", "tasks") for file in (ROOT / package).rglob("*.py")]
    classes = {name for file in files for name in re.findall(r"^class (\w+)", file.read_text(), re.MULTILINE)}
    assert named
    assert named - classes == set()
