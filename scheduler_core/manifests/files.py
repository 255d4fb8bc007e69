"""Loads input files, and undoes how they were saved: compression, encoding, and text that tools add."""

import codecs
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from scheduler_core.manifests.source import printable
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.limits import GZIP_ALLOWANCE_BYTES, MAX_GZIP_RATIO, MAX_INPUT_BYTES

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
_CHUNK_BYTES = 2**24
GZIP_MAGIC = b"\x1f\x8b"
# By escaped byte. The five that the code page leaves undefined stay different from each other.
_WINDOWS_1252 = {0xDC00 + n: bytes([n]).decode("cp1252", "ignore") or chr(0x100 + n) for n in range(128, 256)}
_ARCHIVES = (
    (0, b"PK\x03\x04", "zip"),
    (0, b"\xfd7zXZ", "xz"),
    (0, b"\x28\xb5\x2f\xfd", "zstd"),
    (4, b"1AY&SY", "bzip2"),
    (257, b"ustar\x00", "tar"),
    (257, b"ustar  \x00", "tar"),
)
_LOG_START = b"\n==== START logs for "
_BANNERS = re.compile(
    rb"(?:(?:Pulled: |Digest: sha256:|Warning: |WARNING: |No resources found"
    rb"|Release \"|[IWE]\d{4} \d\d:)[^\n]*\n)+"
)
_HELM_HEADER = re.compile(rb"\s*NAME: [^\n]*\nLAST DEPLOYED: .*?^(?=HOOKS:|MANIFEST:)", re.S | re.M)
_HELM_SECTIONS = re.compile(rb"^(?:HOOKS|MANIFEST):\r?$|^NOTES:\r?$.*", re.S | re.M)
_HELM_NOTES = re.compile(rb"^# Source: [^\n]*/NOTES\.txt\r?$.*?(?=^---\r?\n# Source: |\Z)", re.S | re.M)
_CODE_FENCE = re.compile(rb"\s*```\w*\r?(\n.*\n)```\s*", re.S)


def files_of(paths: Sequence[str], findings: Findings) -> Iterator[tuple[bytes, str, bool]]:
    """Each file's content, its name, and whether it was found in a folder."""
    for path in dict.fromkeys(paths):
        try:
            if path == "-":
                yield _drain(sys.stdin.buffer, "standard input"), "standard input", False
            else:
                in_folder = bool(path) and Path(path).is_dir()
                for file in _manifests_in(Path(path)) if in_folder else [Path(path)]:
                    yield _load(file), _name(file), in_folder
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


def _load(path: Path) -> bytes:
    name = _name(path)
    if path.stat().st_size > MAX_INPUT_BYTES:
        raise too_large(name)
    with path.open("rb") as stream:
        return stream.read() if path.is_file() else _drain(stream, name)


def _drain(stream: BinaryIO, name: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        chunks.append(chunk)
        size += len(chunk)
        if size > MAX_INPUT_BYTES:
            raise too_large(name)
    return b"".join(chunks)


def too_large(source: str, limit: int = MAX_INPUT_BYTES) -> InputError:
    size = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
    return InputError(Problem(f"the input is larger than the limit of {size}", source))


def as_utf8(data: bytes, source: str) -> bytes:
    """The documents alone, as UTF-8, each on the line where it was."""
    if data.startswith(GZIP_MAGIC):
        data = unpacked(data, source)
    if len(data) > MAX_INPUT_BYTES:
        raise too_large(source)
    for offset, magic, name in _ARCHIVES:
        if data.startswith(magic, offset):
            raise InputError(Problem(f"this is a {name} archive; unpack it first", source))
    data = _transcode(data, source).removesuffix(b"\x1a")  # Windows tools can end a file with Ctrl-Z.
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    return _without_chatter(_without_logs(data))


def unpacked(data: bytes, source: str, limit: int = MAX_INPUT_BYTES) -> bytes:
    packed, result = io.BytesIO(data), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while chunk := stream.read(2**22):
                result.write(chunk)
                if result.tell() > limit:
                    raise too_large(source, limit)
                if result.tell() > GZIP_ALLOWANCE_BYTES + MAX_GZIP_RATIO * packed.tell():
                    message = (
                        f"the gzip data unpacks to more than the limit of {MAX_GZIP_RATIO} times its size"
                    )
                    raise InputError(Problem(message, source))
    except (OSError, EOFError, zlib.error):
        raise InputError(Problem("the gzip data is damaged or cut short", source)) from None
    return result.getvalue()


def _transcode(data: bytes, source: str) -> bytes:
    encoding = json.detect_encoding(data)
    if encoding == "utf-8" and data.isascii():  # Most large dumps: do not copy them.
        return data
    try:
        # Joining files leaves BOMs in the middle.
        return data.decode(encoding, errors="windows-bytes").replace("\ufeff", "").encode()
    except UnicodeDecodeError:
        raise InputError(Problem(f"the {encoding} text is damaged or cut short", source)) from None


def _windows_bytes(error: UnicodeError) -> tuple[str, int]:
    """Spreadsheets save Windows-1252. Python's own handlers would lose the µ of `5µs`, or change a name."""
    if not isinstance(error, UnicodeDecodeError) or error.encoding != "utf-8":
        raise error
    block = error.object[error.start : error.start + 4096]  # A call for each byte would be slow.
    text, length = codecs.utf_8_decode(block, "surrogateescape", len(block) < 4096)
    return text.translate(_WINDOWS_1252), error.start + length


codecs.register_error("windows-bytes", _windows_bytes)


def _without_logs(data: bytes) -> bytes:
    """`kubectl cluster-info dump` prints containers' logs between its documents."""
    parts, position = [], 0
    while (start := data.find(_LOG_START, position)) >= 0:
        title = data[start + len(_LOG_START) : start + 1024].partition(b" ====")[0]
        closing = b"==== END logs for " + title + b" ===="
        end = data.find(closing, start)
        end = len(data) if end < 0 else end + len(closing)
        parts += [data[position:start], b"\n" * data.count(b"\n", start, end)]
        position = end
    return b"".join([*parts, data[position:]]) if parts else data


def _blank(match: re.Match[bytes]) -> bytes:
    return b"\n" * match[0].count(b"\n")


def _without_chatter(data: bytes) -> bytes:
    if banners := _BANNERS.match(data):
        data = _blank(banners) + data[banners.end() :]
    if fenced := _CODE_FENCE.fullmatch(data):
        data = fenced[1]
    if header := _HELM_HEADER.match(data):
        data = _blank(header) + _HELM_SECTIONS.sub(_blank, data[header.end() :])
    if not data.startswith(b"{") and b"/NOTES.txt" in data:
        data = _HELM_NOTES.sub(_blank, data)
    return data
