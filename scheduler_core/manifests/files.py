"""Finds and loads the files that a list of paths refers to."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from scheduler_core.manifests.source import printable
from scheduler_core.manifests.text import too_large
from scheduler_core.objects.errors import Findings, Problem
from scheduler_core.objects.limits import MAX_INPUT_BYTES

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
_CHUNK_BYTES = 2**24


class InputFile(NamedTuple):
    """One file's name and content."""

    name: str
    data: bytes
    in_folder: bool = False


def files_of(paths: Sequence[str], findings: Findings) -> Iterator[InputFile]:
    for path in dict.fromkeys(paths):
        try:
            if path == "-":
                yield InputFile("standard input", _drain(sys.stdin.buffer, "standard input"))
            elif path and Path(path).is_dir():
                yield from (_load(each, in_folder=True) for each in _manifests_in(Path(path)))
            else:
                yield _load(Path(path))
        except OSError as error:
            findings.refuse(Problem(f"cannot be read: {error.strerror}", _name(error.filename or path)))


def _name(path: Path | str) -> str:
    return printable(str(path), limit=1024)


def _manifests_in(folder: Path) -> Iterator[Path]:
    """A folder's manifests in name order, without hidden files or the logs of `cluster-info dump`."""

    def stop(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=stop):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and name.lower().removesuffix(".gz").endswith(_SUFFIXES):
                yield Path(parent, name)


def _load(path: Path, in_folder: bool = False) -> InputFile:
    name = _name(path)
    if path.stat().st_size > MAX_INPUT_BYTES:
        raise too_large(name)
    with path.open("rb") as stream:
        return InputFile(name, stream.read() if path.is_file() else _drain(stream, name), in_folder)


def _drain(stream: BinaryIO, name: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_INPUT_BYTES:
            raise too_large(name)
    return b"".join(chunks)
