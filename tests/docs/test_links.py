"""Every relative link leads to a file, and every anchor to a heading."""

import re
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, tokens


def links(page):
    inline = [child for token in tokens(page) for child in token.children or ()]
    addresses = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [address for address in addresses if address and not urlsplit(address).scheme]


def target(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def anchors(page):
    titles = [title for opening, title in pairwise(tokens(page)) if opening.type == "heading_open"]
    texts = ["".join(child.content for child in title.children) for title in titles]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def broken(page):
    def works(link):
        file, anchor = target(page, link), urlsplit(link).fragment
        return file.exists() and (not anchor or anchor in anchors(file))

    return [link for link in links(page) if not works(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert broken(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `top`, here\n[a](#the-top-here) [b](page.md#end) ![c](gone.png) `[d](code.md)`")
    assert broken(page) == ["page.md#end", "gone.png"]


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {target(readme, link) for link in links(readme)} == set()


def test_pages_named_in_code_exist():
    folders = ("scheduler_core", "tasks", "api", "web", "benchmarks", "tests")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    files += [*(ROOT / "deploy").rglob("*.yaml"), ROOT / "Makefile", ROOT / "docker-compose.yml"]
    named = {name for file in files for name in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
