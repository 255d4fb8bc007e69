"""The folders that capture.py has written, and how to compare one with the working tree."""

import gzip
import json
from pathlib import Path

RELEASES = sorted(path for path in Path(__file__).parent.glob("[!_]*") if path.is_dir())
REQUIRED = " is required"


def text(path):
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def lines(path):
    return set(text(path).splitlines())


def unpacked(path):
    return json.loads(text(path))


def differences(released, current, path="$"):
    """Where the current JSON does not hold the released JSON. It may have more keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        for key, value in released.items():
            yield from differences(value, current.get(key, "<gone>"), f"{path}.{key}")
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        for index, pair in enumerate(zip(released, current, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif released != current:
        yield f"{path} was {released!r:.300} and is {current!r:.300}"


def broken(released, current, owner=lambda fact: None):
    """The facts that are gone, and the inputs that a program written for the release would not know to give.

    `owner` names the thing that a required input belongs to. A new thing may require what it likes.
    """
    gone = {f"gone: {fact}" for fact in released - current if not fact.endswith(REQUIRED)}
    demanded = {fact for fact in current - released if fact.endswith(REQUIRED) and owner(fact) in released}
    return sorted(gone | {f"new: {fact}" for fact in demanded})
