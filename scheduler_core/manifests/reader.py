"""Finds the objects in documents, whatever wraps them, and gathers them into a bundle."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize
from zlib import crc32

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from scheduler_core.manifests import device_versions, dispatch, support_bundles, version_files
from scheduler_core.manifests.building import ObjectBuilder
from scheduler_core.manifests.documents import documents, plain, too_deep, too_many_objects
from scheduler_core.manifests.files import InputFile, as_utf8, files_in_archive, too_large
from scheduler_core.manifests.link_tables import link_entries
from scheduler_core.manifests.other_kinds import OtherKinds
from scheduler_core.manifests.repeated_keys import SETTINGS_KINDS, refuse_repeated_keys
from scheduler_core.manifests.schema import decoder
from scheduler_core.manifests.source import RawDocument, Report, SourceText
from scheduler_core.objects.errors import Findings, InputError, Problem
from scheduler_core.objects.interrupts import check_interrupt
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.limits import MAX_INPUT_BYTES, MAX_OBJECTS
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace
from scheduler_core.objects.unknowns import Unknown
from scheduler_core.objects.unmodelled import REDACTED

_TypeName = tuple[str, str]
_UNTYPED = ("", "")
_CONFIG = "KubeSchedulerConfiguration"
_SIMULATOR_KEYS = {
    "namespaces": "Namespace",
    "priorityClasses": "PriorityClass",
    "storageClasses": "StorageClass",
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "nodes": "Node",
    "pods": "Pod",
}
_BUILT_IN_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_ALSO_SERVED = ("autoscaling/v1", *device_versions.API_VERSIONS)
_MAX_LIST_DEPTH = 10
_NOT_AN_OBJECT = "expected a Kubernetes object with apiVersion and kind, as `kubectl get -o yaml` prints"
_MORE_PAGES = re.compile(rb'"continue":\s*"[^"]')
_BY_SPELLING = {(each.api_version, each.kind.lower()): each.kind for each in KINDS.values()}


def _letters_of(kind: str) -> str:
    return "".join(filter(str.isalpha, normalize("NFKC", kind[:100]))).lower()


@dataclass
class Bundle:
    """The objects read from some input, with the warnings about them."""

    objects: list[KubeObject] = field(default_factory=list)
    """Typed, validated and free of secrets, in the order given."""
    warnings: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects of each kind were left out."""
    config: dict[str, Any] | None = None
    """A KubeSchedulerConfiguration found among the objects, unchecked."""
    sources: list[str] = field(default_factory=list)
    """The file of each object, for messages. Empty when the objects came from no file."""
    unknowns: list[Unknown] = field(default_factory=list)
    """The objects that would make pods, and that are not modelled."""


class _DocumentHead(msgspec.Struct, rename="camel"):
    """The top-level fields that tell what a document is."""

    api_version: str | None = None
    kind: str | None = None
    metadata: Raw = Raw(b"null")
    items: list[Raw] | dict[str, Raw] | str | None = ""


class ManifestReader:
    """Collects the objects of one or more files into a Bundle."""

    def __init__(self, hash_key: bytes, namespace: str = "default") -> None:
        self.findings = Findings()
        self._builder = ObjectBuilder(self.findings, hash_key, namespace)
        self._bundle = Bundle()
        self._positions: dict[tuple[type, str, str], int] = {}
        self._bytes = 0
        self._documents = 0
        self._entries = 0
        self._file = InputFile("", bytes)
        self._empty_files: list[str] = []
        self._gaps: support_bundles.Gaps = {}
        self._other_kinds = OtherKinds(self.findings, hash_key, namespace)

    def read_files(self, files: Sequence[InputFile]) -> None:
        """Reads the files of one folder or archive, or a single file."""
        for file in support_bundles.arranged(files, self._gaps):
            if file.kind and file.copy_of and (file.kind, *file.copy_of) in self._positions:
                continue
            try:
                self._read_file(file)
            except InputError as error:
                raise InputError(*dict.fromkeys((*self.findings.problems, *error.problems))) from None

    def read_entry(self, source: SourceText, entry: RawDocument, implied: _TypeName = _UNTYPED) -> None:
        self._documents += 1
        try:
            self._read(source, entry, implied, 0)
        except RecursionError:
            raise too_deep(source.name) from None

    def _read_file(self, file: InputFile) -> None:
        data = file.load()
        if not file.in_folder and support_bundles.has_bundle(members := files_in_archive(data, file.name)):
            return self.read_files(members)
        self._file = file
        source = SourceText(file.name, as_utf8(data, file.name))
        self._bytes += len(source.text)
        if self._bytes > MAX_INPUT_BYTES:
            raise too_large(file.name)
        documents_before = self._documents
        for entry in self._entries_in(source):
            self.read_entry(source, entry, (file.kind.api_version, file.kind.kind) if file.kind else _UNTYPED)
        if self._documents == documents_before and not file.in_folder:
            self._empty_files.append(file.name)
        elif file.kind and not source.text.strip():
            support_bundles.note_unlisted(file.kind, f"{file.name} is empty", self._gaps)
        return None

    def _entries_in(self, source: SourceText) -> Iterable[RawDocument]:
        file = self._file
        if not file.in_bundle and (links := link_entries(source, self.findings, file.in_folder)) is not None:
            return links
        if not file.in_folder:
            return documents(source, self.findings)
        try:
            return list(documents(source, self.findings))
        except InputError as error:
            if not support_bundles.is_unrelated(file, source.text):
                raise
            message = f"passed over, as it holds no kind that scheduling reads: {error.problems[0]}"
            self.findings.warn(message, "passed over")
            return []

    def finish(self, name: str) -> Bundle:
        for obj, source in self._other_kinds.finish(self._bundle.objects):
            self._add(obj, source)
        for gap in self._gaps.values():
            self._add(gap, SourceText(name))
        self.findings.raise_problems()
        if name and not (self._documents or self._gaps):
            raise InputError(Problem("holds no JSON or YAML documents", name))
        for file in self._empty_files:
            self.findings.warn(f"{file}: is empty")
        self._bundle.skipped += self._other_kinds.skipped
        self._bundle.warnings, self._bundle.unknowns = self.findings.warnings, self.findings.unknowns
        return self._bundle

    def _read(self, source: SourceText, entry: RawDocument, implied: _TypeName, depth: int) -> None:
        check_interrupt()
        self._entries += 1
        if self._entries > MAX_OBJECTS:
            raise too_many_objects(source.name, MAX_OBJECTS)
        if depth and (pod := self._builder.plain_pod(source, entry, implied[1])):
            return self._add(pod, source)
        if depth > _MAX_LIST_DEPTH:
            raise InputError(
                Problem(f"lists are nested deeper than the limit of {_MAX_LIST_DEPTH}", source.name)
            )
        try:
            head = decoder(_DocumentHead)(entry.json)
        except msgspec.ValidationError:
            return self._read_other(source, entry, implied, depth)
        api_version, kind = head.api_version or implied[0], head.kind or implied[1]
        # A support bundle may leave out a list's kind, and writes `null` for one that has no items.
        if kind.endswith("List") or (not head.kind and (isinstance(head.items, list) or head.items is None)):
            return self._read_list(source, entry, head, implied, depth)
        if not kind:
            return self._read_untyped(source, entry, depth)
        report, model = Report(self.findings, source, entry, kind), dispatch.model_for(api_version, kind)
        if model:
            return self._read_object(model, api_version, report)
        if isinstance(head.items, list) and "/" not in api_version:
            return report.refuse(("kind",), "must be List, as it has items")
        return self._read_other_kind(api_version, report)

    def _read_other(self, source: SourceText, entry: RawDocument, implied: _TypeName, depth: int) -> None:
        try:
            members = decoder(list[Raw])(entry.json)
        except msgspec.ValidationError:
            if bytes(entry.json) != b"null":
                self._not_an_object(source, entry, _NOT_AN_OBJECT)
            return
        for index, member in enumerate(members):
            self._read(source, entry.child(member, index), implied, depth + 1)

    def _read_list(
        self, source: SourceText, entry: RawDocument, head: _DocumentHead, implied: _TypeName, depth: int
    ) -> None:
        report = Report(self.findings, source, entry, head.kind or "List")
        if not isinstance(members := head.items or [], list):
            return report.refuse(("items",), "expected a list")
        if _MORE_PAGES.search(bytes(head.metadata)):
            report.warn((), "this is one page of a longer list, so objects are missing")
        kind = (head.kind or "").removesuffix("List")
        implied = (head.api_version or "", kind) if kind else implied
        for item in entry.items:
            self._read(source, item, implied, depth + 1)
        for index, member in enumerate(members):
            self._read(source, entry.child(member, "items", index), implied, depth + 1)
        return None

    def _read_untyped(self, source: SourceText, entry: RawDocument, depth: int) -> None:
        fields = decoder(dict[str, Raw])(entry.json)
        if "nodes" in fields and "pods" in fields:
            self._read_simulator_export(source, entry, fields, depth)
        elif "apiVersion" not in fields and (server := self._version_in(source, entry, fields)):
            self._add(server, source)
        elif "clientVersion" in fields:
            self.findings.warn(f"{source.name}: has kubectl's version, but not the API server's")
        elif "apiVersion" in fields and ("metadata" in fields or not self._file.in_folder):
            Report(self.findings, source, entry).refuse(("kind",), "is required")
        elif fields:
            self._not_an_object(source, entry, "expected a Kubernetes object, but it has no kind")

    def _version_in(
        self, source: SourceText, entry: RawDocument, fields: dict[str, Raw]
    ) -> KubeObject | None:
        if version_files.MARKS.isdisjoint(fields):
            return None
        return version_files.server_version_in(plain(entry.json, source.name))

    def _read_simulator_export(
        self, source: SourceText, entry: RawDocument, fields: dict[str, Raw], depth: int
    ) -> None:
        for key, kind in _SIMULATOR_KEYS.items():
            if key in fields:
                self._read_other(source, entry.child(fields[key], key), ("", kind), depth + 1)
        for name in _BUILT_IN_NAMESPACES:
            if (Namespace, "", name) not in self._positions:
                self._add(Namespace(ObjectMeta(name=name)), source)
        if isinstance(config := plain(fields.get("schedulerConfig", b"null"), source.name), dict):
            self._set_config(
                {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": _CONFIG} | config, source
            )

    def _not_an_object(self, source: SourceText, entry: RawDocument, message: str) -> None:
        if self._file.in_folder and not self._file.kind:
            self.findings.warn(f"{source.name}: skipped what is not a Kubernetes object", "not an object")
        else:
            if not entry.path:  # A request with a repeated key was no request, and so it has ended up here.
                refuse_repeated_keys(source, entry)
            Report(self.findings, source, entry).refuse((), message)

    def _read_object(self, model: type[KubeObject], api_version: str, report: Report) -> None:
        if obj := self._builder.build(model, report):
            self._add(obj, report.source)
            built_in = model.kind_id == model.kind
            if built_in and api_version not in ("", model.api_version, *_ALSO_SERVED) and not report.stored:
                report.warn(("apiVersion",), f"is read as {model.api_version}, which Kubernetes serves")
        elif not report.refusals:
            by_argo = b"argocd.argoproj.io/hook" in bytes(report.entry.json)
            self._bundle.skipped["Argo CD hook" if by_argo else "Helm hook"] += 1

    def _read_other_kind(self, api_version: str, report: Report) -> None:
        kind, json = report.kind, report.entry.json
        if kind in SETTINGS_KINDS and not self._file.in_bundle:
            refuse_repeated_keys(report.source, report.entry)
        if kind == _CONFIG:
            self._set_config(plain(json, report.source.name), report.source)
        elif kind == "Status" and api_version == "v1":
            report.refuse((), "this is an API server's error reply, not a manifest")
        else:
            self._other_kinds.read(api_version, report)
            # No API server wrote this, so it is an edited export. Without it, its room would not be counted.
            if report.stored and (meant := _BY_SPELLING.get((api_version, _letters_of(kind)))):
                report.refuse(("kind",), f"is not a kind; did you mean {meant}?")

    def _set_config(self, config: dict[str, Any], source: SourceText) -> None:
        if self._bundle.config not in (None, config):
            self.findings.warn(f"{source.name}: more than one {_CONFIG} is given; the last is used")
        self._bundle.config = config

    def _add(self, obj: KubeObject, source: SourceText) -> None:
        objects, metadata = self._bundle.objects, obj.metadata
        position = count = len(objects)
        if metadata.name:
            position = self._positions.setdefault((type(obj), metadata.namespace, metadata.name), count)
        if position == count:
            objects.append(obj)
            self._bundle.sources.append(source.name)
        elif REDACTED in metadata.name and objects[position].metadata.uid != metadata.uid:
            self._add_namesake(obj, source)
        elif objects[position] != obj:
            if not self._file.in_bundle:  # There, the copies differ only as they were taken moments apart.
                first = self._bundle.sources[position]
                text = f"{source.name}: {obj.ref} is given twice (first in {first}); the last is used"
                self.findings.warn(text, "given twice")
            objects[position], self._bundle.sources[position] = obj, source.name

    def _add_namesake(self, obj: KubeObject, source: SourceText) -> None:
        """Redaction gave two objects one name. Nothing refers to a pod by name, so it can take another."""
        if isinstance(obj, Pod):
            name = f"{obj.name[:240].rstrip('.')}-{crc32(obj.metadata.uid.encode()):08x}"
            self._add(replace(obj, metadata=replace(obj.metadata, name=name)), source)
        else:
            message = "is redacted, and so is the same as another's; collect the bundle with --redact=false"
            self.findings.refuse(Problem(message, source.name, str(obj.ref), "metadata.name"))
