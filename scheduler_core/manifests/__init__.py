"""From the files that people have to typed, validated objects that hold no secrets."""

from collections.abc import Sequence
from typing import Any

from scheduler_core.manifests.documents import HAND_WRITTEN_BYTES, documents, plain, to_json
from scheduler_core.manifests.files import InputFile, as_utf8, files_at
from scheduler_core.manifests.reader import Bundle, ManifestReader
from scheduler_core.manifests.repeated_keys import refuse_repeated_keys
from scheduler_core.manifests.source import RawDocument, SourceText
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.errors import Findings, InputError, Problem

__all__ = ["Bundle", "read_bytes", "read_document", "read_manifests", "read_paths"]


def read_paths(paths: Sequence[str], *, hash_key: bytes = b"", namespace: str = "default") -> Bundle:
    """Files, folders, and "-" for standard input. `namespace` is for the objects that name none."""
    reader = ManifestReader(hash_key, namespace or "default")
    with collector_paused():
        for path in dict.fromkeys(paths):
            reader.read_files(files_at(path))
        return reader.finish(", ".join(paths))


def read_bytes(data: bytes, source: str, *, hash_key: bytes = b"") -> Bundle:
    reader = ManifestReader(hash_key)
    with collector_paused():
        reader.read_files([InputFile(source, lambda: data)])
        return reader.finish(source)


def read_manifests(items: list[Any], source: str, *, hash_key: bytes = b"", edited: bool = False) -> Bundle:
    """Reads manifests that are parsed already. If a person has `edited` them, no value counts as newer."""
    reader = ManifestReader(hash_key)
    with collector_paused():
        reader.read_entry(SourceText(source, edited=edited), RawDocument(to_json(items, source)))
        return reader.finish(source)


def read_document(data: bytes, source: str) -> Any:
    """One JSON or YAML document as plain data. A number that would not read back as written stays text.

    A key with two different values is an error, except in a Kubernetes object.
    """
    text, findings = SourceText(source, as_utf8(data, source)), Findings()
    found = list(documents(text, findings, split_items=False))
    if len(found) != 1:
        raise InputError(Problem(f"expected one document, found {len(found) or 'none'}", source))
    document = plain(found[0].json, source)
    if findings.warnings or len(text.text) <= HAND_WRITTEN_BYTES:
        refuse_repeated_keys(text, found[0])
    return document
