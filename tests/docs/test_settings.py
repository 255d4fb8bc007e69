"""The settings page lists exactly the variables that are read, each with its real default."""

import ast
import re

from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference/settings.md"
READER = re.compile(r"environment\.\w+|os\.environ\.get|os\.getenv")


def listed(text):
    rows = re.findall(r"^\| `([A-Z_]+)` \|(.*?)\|", text, re.MULTILINE)
    assert len(rows) == len(dict(rows)), "A variable is listed twice."
    return {name: default.strip(" `") for name, default in rows}


def reads_in(source):
    """Each variable's name and default. The default is a call's last argument, or follows an `or`."""
    nodes = list(ast.walk(ast.parse(source)))
    fallbacks = {
        node.values[0]: node.values[1]
        for node in nodes
        if isinstance(node, ast.BoolOp) and isinstance(node.values[1], ast.Constant)
    }
    for node in nodes:
        match node:
            case ast.Call(func, [ast.Constant(str(name)), *rest]) if READER.fullmatch(ast.unparse(func)):
                default = rest[-1] if rest else fallbacks.get(node, ast.Constant(""))
                yield name, str(ast.literal_eval(default)).lower()
            case ast.Subscript(value, ast.Constant(name), ast.Load()) if ast.unparse(value) == "os.environ":
                yield name, ""


def read_by_the_code():
    packages = ("scheduler_core", "tasks", "api", "web")
    sources = [file.read_text() for package in packages for file in (ROOT / package).rglob("*.py")]
    return dict(
        read for source in sources if re.search("environ|getenv", source) for read in reads_in(source)
    )


def test_the_page_lists_what_the_code_reads():
    assert listed(PAGE.read_text().partition("## Docker Compose")[0]) == read_by_the_code()


def test_the_page_lists_what_compose_reads():
    section = PAGE.read_text().partition("## Docker Compose")[2]
    compose = (ROOT / "docker-compose.yml").read_text()
    used = dict(re.findall(r"\$\{([A-Z_]+)(?=(?::-([^}]*))?)", compose))
    passed_on = used.keys() & read_by_the_code().keys()
    assert listed(section) == {name: default for name, default in used.items() if name not in passed_on}
    assert set(re.findall(r"`([A-Z_]+)`", section)) == used.keys()
