"""The files that options name. "-" stands for standard input."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import msgspec

from scheduler_core.manifests import read_document
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import KubeObject


def stdin_only_once(ctx: click.Context, _: click.Parameter, value: Any) -> Any:
    """The callback of every parameter that names files to read."""
    uses = ctx.meta.get(__name__, 0) + (value if isinstance(value, tuple) else (value,)).count("-")
    if uses > 1:
        raise click.UsageError("Standard input (-) can be read only once.")
    ctx.meta[__name__] = uses
    return value


def document_in(file: str) -> Any:
    """The file's one JSON or YAML document."""
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise InputError(Problem(f"cannot be read: {error.strerror}", file)) from error
    return read_document(data, file)


def dump_of(objects: Iterable[KubeObject]) -> bytes:
    """A Kubernetes List in JSON, with one object on each line."""
    items = b",\n".join(msgspec.json.encode(to_manifest(each)) for each in objects)
    return b'{"apiVersion": "v1", "kind": "List", "items": [\n%b\n]}\n' % items


def write_file(file: str, data: bytes) -> None:
    try:
        Path(file).write_bytes(data)
    except OSError as error:
        raise InputError(Problem(f"cannot be written: {error.strerror}", file)) from error
