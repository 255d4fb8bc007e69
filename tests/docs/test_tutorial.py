"""Types the tutorial's commands into bash, and compares what they print with the page.

A command must exit 0 unless the page shows its status with `echo $?`. `...` matches any text.
"""

import doctest
import os
import re
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import httpx

from tests.docs.pages import ROOT, tokens
from tests.support.service import Service, until

PAGE = ROOT / "docs/tutorial.md"
FOLDER = ROOT / "examples/tutorial"
ADDRESS = "http://127.0.0.1:8000"
SHOW_STATUS = "echo $?"


def steps():
    """Each command of the page, with the output shown under it."""
    blocks = [token.content for token in tokens(PAGE) if token.info == "console"]
    entries = re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    return [tuple(entry.split("\n", 1)) for entry in entries]


def around_the_server():
    """The steps before `stowage up`, what that prints, and the steps after it."""
    found = steps()
    at = [command for command, _ in found].index("stowage up")
    return found[:at], found[at][1], found[at + 1 :]


def assert_shown(shown, printed, command):
    shown, printed = shown.strip(), printed.strip()
    matches = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert matches, f"$ {command}\n{printed}\n\nThe page shows:\n{shown}"


def follow(steps, environment, address=ADDRESS):
    """Runs the steps in one shell, so that variables and functions last as they do in a terminal."""
    # After each command: print its status between NULs, and restore it for an `echo $?`.
    report = r"""status=$?; printf '\0%s\0' $status; (exit $status)"""
    script = "".join(f"{command}\n{report}\n" for command, _ in steps).replace(ADDRESS, address)
    path = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment = {**environment, "PATH": path, "no_proxy": "127.0.0.1"}
    shell = subprocess.run(
        ["bash", "-c", script], cwd=FOLDER, env=environment, capture_output=True, text=True, timeout=300
    )
    parts = shell.stdout.split("\0")
    results = zip(steps, parts[:-1:2], parts[1::2], strict=True)
    for ((command, shown), printed, status), following in zip_longest(results, steps[1:]):
        assert status == "0" or (following and following[0] == SHOW_STATUS), f"$ {command}\n{shell.stderr}"
        assert_shown(shown, printed, command)


def test_the_questions_give_the_answers_shown():
    before, _, _ = around_the_server()
    assert f"cd {FOLDER.relative_to(ROOT)}\n" in PAGE.read_text()
    assert len(before) > 10
    follow(before, os.environ)


def test_the_server_and_its_pages_are_as_shown(tmp_path):
    _, welcome, after = around_the_server()
    with Service(tmp_path, STOWAGE_ADMIN_TOKEN="", STOWAGE_DEMO="") as server:
        link = until(lambda: re.search(r"\S+/sign-in/\S+", server.output()))[0]
        assert_shown(f"...{welcome.replace(ADDRESS, server.url).strip()}", server.output(), "stowage up")
        follow(after, server.environment, server.url)

        pages = re.findall(rf"\]\({ADDRESS}(\S+)\) \|.*?`(.+?)`", PAGE.read_text())
        assert len(pages) == PAGE.read_text().count(f"]({ADDRESS}") > 0
        with httpx.Client(base_url=server.url, follow_redirects=True, timeout=60, trust_env=False) as browser:
            browser.get(link).raise_for_status()
            for path, words in pages:
                until(
                    lambda path=path, words=words: words in browser.get(path).raise_for_status().text,
                    pause=0.2,
                )
