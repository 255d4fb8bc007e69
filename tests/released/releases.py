"""The folders that capture.py has written, and how to compare one with the working tree."""

import gzip
import json
from pathlib import Path

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/openapi.json.gz"))
REQUIRED = " is required"


def lines(path):
    return set(path.read_text().splitlines())


def unpacked(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def broken(released, current, owner=lambda fact: None):
    """The facts that are gone, and the inputs that a program written for the release would not know to give.

    `owner` names the thing that a required input belongs to. A new thing may require what it likes.
    """
    gone = {f"gone: {fact}" for fact in released - current if not fact.endswith(REQUIRED)}
    demanded = {fact for fact in current - released if fact.endswith(REQUIRED) and owner(fact) in released}
    return sorted(gone | {f"new: {fact}" for fact in demanded})
