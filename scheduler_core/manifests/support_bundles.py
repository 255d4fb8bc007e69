"""Picks out the cluster's objects in a troubleshoot support bundle or an OpenShift must-gather folder.

Both also hold logs, metrics and copies of objects. A file's path tells which kind it holds.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import msgspec

from scheduler_core.manifests.declarations import served_kinds
from scheduler_core.manifests.documents import documents, plain
from scheduler_core.manifests.files import InputFile, as_utf8
from scheduler_core.manifests.source import SourceText, printable
from scheduler_core.objects.custom import UnlistedKind, UnlistedKindSpec, stored_name
from scheduler_core.objects.errors import Findings, InputError
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import KubeObject, ObjectMeta, api_group, plural_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import Namespace, PodDisruptionBudget

Gaps = dict[str, UnlistedKind]
"""By kind: the record that a bundle lacks some of its objects."""

# Git repositories have folders with these names too, so each needs a file that only the tool writes.
_SUPPORT_BUNDLE = re.compile(
    r"(.*/)cluster-resources/(?:groups|resources|[\w-]+-errors|(?:auth-cani-list|pods)/[^/]+)\.json"
)
_MUST_GATHER = re.compile(
    r"(.*/)(?:cluster-scoped-resources/(?:core/nodes|[^/]+\.openshift\.io/).*|namespaces/[^/]+/core/pods\.yaml)"
)
_ONLY_IN_CLUSTER_INFO = {"replication-controllers.json", "replication-controllers.yaml"}
_EXTENSION = re.compile(r"\.(?:json|yaml)(?:\.gz)?$")
_ERRORS = re.compile(r"-errors$|(?<=^pod-disruption-budgets)-info$|(?<=^pdb)-info$")
_SHORT_NAMES = {
    "pdb": "poddisruptionbudgets",
    "pvcs": "persistentvolumeclaims",
    "pvs": "persistentvolumes",
    "resourcequota": "resourcequotas",
    "storage": "storageclasses",
}
# These make up most of a bundle's size, and no answer depends on them.
_UNRELATED_GROUP = re.compile(r"(?!apps\.|quota\.).*\.openshift\.io|operators\.coreos\.com|k8s\.ovn\.org")
_RELATED_GROUP = re.compile(r"(?:resource|scheduling|autoscaling)\.k8s\.io")
_NOT_SERVED = "could not find the requested resource"
_NO_PODS_THERE = {"kube-node-lease", "kube-public"}
_TOP_KIND = re.compile(rb"""^([ \t]*(?:- )?)["']?kind["']?[ \t]*:[ \t]*["']?([^\s"',]*)""", re.M)
_UID = re.compile(rb"""\buid["']?[ \t]*:""")


def arranged(files: Sequence[InputFile], gaps: Gaps) -> Iterator[InputFile]:
    """The files to read. Those in a bundle get their kind, and what a bundle lacks goes to `gaps`."""
    layouts = {
        match[1]: layout
        for pattern, layout in ((_MUST_GATHER, _must_gather), (_SUPPORT_BUNDLE, _support_bundle))
        for file in files
        if (match := pattern.fullmatch(file.path))
    }
    if _is_cluster_info_dump(files):
        note_unlisted(PodDisruptionBudget, "`kubectl cluster-info dump` leaves it out", gaps)
    roots = sorted(layouts, key=len, reverse=True)
    by_root = grouped((next(filter(file.path.startswith, roots), ""), file) for file in files)
    for root, members in by_root.items():
        if not root:
            yield from members
            continue
        named: dict[tuple[str, ...], InputFile] = {}
        for file in members:
            # Each custom resource is saved as JSON and as YAML. The JSON comes first, and reads faster.
            stem, count = _EXTENSION.subn("", file.path.removeprefix(root))
            if count:
                named.setdefault(tuple(stem.split("/")), file)
        yield from layouts[root](named, gaps)


def _is_cluster_info_dump(files: Sequence[InputFile]) -> bool:
    """Only that command spells the name so. Someone may have saved the budgets beside it."""
    names = {each.path.rpartition("/")[2] for each in files}
    has_budgets = any("pdb" in each or "budget" in each for each in names)
    return not (names.isdisjoint(_ONLY_IN_CLUSTER_INFO) or has_budgets)


def has_bundle(files: Sequence[InputFile]) -> bool:
    return any(_SUPPORT_BUNDLE.fullmatch(each.path) or _MUST_GATHER.fullmatch(each.path) for each in files)


def _support_bundle(files: dict[tuple[str, ...], InputFile], gaps: Gaps) -> Iterator[InputFile]:
    """Other collectors' output lies beside cluster-resources, and shows pods that ran only to collect it."""
    resources = {path[1:]: file for path, file in files.items() if path[0] == "cluster-resources"}
    if version := files.get(("cluster-info", "cluster_version")):
        yield replace(version, in_bundle=True)
    for path, file in resources.items():
        match path:
            case ("custom-resources-errors",) | ("custom-resources", "custom-resources-errors"):
                for name, error in _errors_in(file).items():
                    plural, _, group = name.partition("/")[0].partition(".")
                    _note_error(_kind_named(plural, group), file, error, gaps)
            case ("custom-resources", name, *_):
                plural, _, group = name.partition(".")
                yield from _holding(file, plural, group)
            case (name,) if _ERRORS.search(name):
                for error in _errors_in(file).values():
                    _note_error(_kind_named(_ERRORS.sub("", name)), file, error, gaps)
            case (name,) | (name, _):
                yield from _holding(file, name, "")
    # It writes down its rights in every namespace, and then passes over those where they are too few.
    tried = {path[1] for path in resources if path[0] == "auth-cani-list" and path[1:]}
    _note_missing_pods(sorted(each for each in tried if ("pods", each) not in resources), gaps)
    if (namespaces := resources.get(("namespaces",))) and _is_a_selection(namespaces):
        note_unlisted(Pod, "the bundle covers only some namespaces", gaps)


def _must_gather(files: dict[tuple[str, ...], InputFile], gaps: Gaps) -> Iterator[InputFile]:
    seen, inspected = set[str](), set[str]()
    for path, file in files.items():
        match path:
            case ("cluster-scoped-resources", group, plural, *_):
                yield from _holding(file, plural, group)
            case ("namespaces", namespace, name) if name == namespace:
                inspected.add(namespace)
                yield replace(file, in_bundle=True, kind=Namespace)
            case ("namespaces", namespace, "pods", folder, name) if name == folder:
                inspected.add(namespace)
                yield replace(file, in_bundle=True, kind=Pod, copy_of=(namespace, name))
            case ("namespaces", namespace, group, plural, *_) if group != "pods":
                (inspected if (group, plural) == ("core", "pods") else seen).add(namespace)
                yield from _holding(file, plural, group)
    # By default it inspects only the platform's namespaces, but takes leases and the like from all.
    _note_missing_pods(sorted(seen - inspected), gaps)


@lru_cache(maxsize=1024)
def _kind_named(name: str, group: str = "") -> type[KubeObject] | None:
    """The kind that is read, for a resource's name. Built-in kinds have moved between groups."""
    plural = name.replace("-", "")
    plural = _SHORT_NAMES.get(plural, plural)
    for kind in served_kinds():
        in_group = group == api_group(kind.api_version) or "." not in group + kind.kind_id
        if in_group and plural == plural_of(kind.kind):
            return kind
    return None


def _holding(file: InputFile, plural: str, group: str) -> Iterator[InputFile]:
    kind = _kind_named(plural, group)
    is_custom = "." in group and (not group.endswith(".k8s.io") or _RELATED_GROUP.fullmatch(group))
    if kind or (is_custom and not _UNRELATED_GROUP.fullmatch(group)):
        yield replace(file, in_bundle=True, kind=kind)


def _document_in(file: InputFile) -> object:
    """None if the file is empty or broken."""
    with suppress(InputError):
        for document in documents(SourceText(file.name, as_utf8(file.load(), file.name)), Findings()):
            return plain(document.json, file.name)
    return None


def _errors_in(file: InputFile) -> dict[str, str]:
    """An errors file is a list, or a mapping by namespace or resource. Older releases write it empty too."""
    errors = _document_in(file)
    if isinstance(errors, list):
        errors = dict(enumerate(errors))
    if isinstance(errors, dict):
        return {str(key): str(each) for key, each in errors.items()}
    return {} if file.load().strip() in (b"", b"null") else {"": "it cannot be read"}


def _is_a_selection(namespaces: InputFile) -> bool:
    """Namespaces that were asked for by name are saved one by one, and not as the server's list of all."""
    saved = _document_in(namespaces)
    if saved is None or (isinstance(saved, dict) and "items" in saved):
        return False
    # Early releases saved every namespace in that form too.
    return not (b'"kube-system"' in (text := msgspec.json.encode(saved)) and b'"kube-public"' in text)


def _note_error(kind: type[KubeObject] | None, file: InputFile, error: str, gaps: Gaps) -> None:
    if kind and _NOT_SERVED not in error:
        note_unlisted(kind, f"{file.name.rpartition('/')[2]} says: {printable(error, 200)}", gaps)


def _note_missing_pods(namespaces: list[str], gaps: Gaps) -> None:
    if missing := [each for each in namespaces if each not in _NO_PODS_THERE]:
        more = f" and {len(missing) - 1:,} more" if missing[1:] else ""
        note_unlisted(Pod, f"the bundle lacks the namespace {printable(missing[0])}{more}", gaps)


def note_unlisted(kind: type[KubeObject], why: str, gaps: Gaps) -> None:
    reason = f"was not collected in full ({why}); take a `stowage snapshot` of the cluster instead"
    metadata = ObjectMeta(name=stored_name(kind.kind_id, ""))
    gaps.setdefault(kind.kind_id, UnlistedKind(metadata, UnlistedKindSpec(kind.kind_id, "", reason)))


def is_unrelated(file: InputFile, text: bytes) -> bool:
    """Whether a file that cannot be parsed is sure to hold no object of a kind that is read."""
    if file.in_bundle:
        return file.kind is None
    # A manifest keeps its error. So does an array that is cut short, as anything could have followed.
    if not (file.in_folder and _UID.search(text)) or text.lstrip().startswith(b"["):
        return False
    found = _TOP_KIND.findall(text)
    by_indent = grouped((len(indent), kind.decode()) for indent, kind in found)
    levels = [by_indent[indent] for indent in sorted(by_indent)]
    # kubectl writes a List's own kind after its items, so none of those is cut off.
    if levels[:1] == [["List"]] and found[-1][1] == b"List":
        del levels[0]
    kinds = {each.removesuffix("List") for each in levels[0]} if levels else {""}
    return all(each.isalnum() for each in kinds) and kinds.isdisjoint(each.kind for each in served_kinds())
