"""Undoes how a file was saved: compression, encoding, and the text that tools print around manifests."""

import codecs
import gzip
import io
import re
import zlib

from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.limits import GZIP_ALLOWANCE_BYTES, MAX_GZIP_RATIO, MAX_INPUT_BYTES

GZIP_MAGIC = b"\x1f\x8b"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Manifests begin with ASCII, so without a BOM the zeros among the first four bytes give the encoding.
_ZERO_PATTERNS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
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
    data = _transcode(data, source)
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    data = _without_chatter(_without_logs(data))
    return data if data.isascii() else _repair(data)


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
    zeros = "".join("x" if byte else "0" for byte in data[:4])
    encoding = next((name for bom, name in _BOMS if data.startswith(bom)), _ZERO_PATTERNS.get(zeros))
    try:
        data = data.decode(encoding).encode() if encoding else data
    except UnicodeError:
        raise InputError(Problem(f"the {encoding} text is damaged or cut short", source)) from None
    # Windows tools can end a file with Ctrl-Z.
    return data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a")


def _repair(data: bytes) -> bytes:
    # Joining files leaves BOMs in the middle.
    data = data.replace(codecs.BOM_UTF8, b"")
    try:
        data.decode()
    except UnicodeDecodeError:
        # Names and labels are ASCII, so a Windows code page can only affect comments and free text.
        return data.decode("cp1252", errors="replace").encode()
    return data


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
