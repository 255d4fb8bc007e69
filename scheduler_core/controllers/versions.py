"""Works out the version that an input is admitted under, before any of its objects is."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from scheduler_core.controllers.transaction import CatalogTransaction, Plan
from scheduler_core.objects import cluster_version as records
from scheduler_core.objects.catalog import Catalog, Change
from scheduler_core.objects.cluster_version import KubernetesVersion, KubernetesVersionSpec
from scheduler_core.objects.errors import InputError, Problem
from scheduler_core.objects.gate_evidence import with_evidence
from scheduler_core.objects.meta import KubeObject, ObjectMeta
from scheduler_core.objects.node import Node
from scheduler_core.objects.releases import Release

_NAMES = (records.SETTING, records.API_SERVER, records.EVIDENCE)


def begin(
    catalog: Catalog,
    given: Sequence[KubeObject],
    now: datetime,
    *,
    staying: Iterable[KubeObject] | None = None,
    asked: KubernetesVersionSpec = records.UNSTATED,
) -> CatalogTransaction:
    """A transaction for applying these objects. Its base has the release that the cluster will then have.

    If they replace the cluster's objects, `staying` has the real ones that they leave. Raises InputError.
    """
    if catalog.get(KubernetesVersion, records.PINNED):
        return CatalogTransaction(catalog, now)
    before = {each.name: each for each in catalog.all(KubernetesVersion)}
    stated = {each.name: _checked(each) for each in given if type(each) is KubernetesVersion}
    nodes = {each.name: each for each in given if type(each) is Node}
    observed = _observed(before, given, nodes, staying)
    kubelet = records.kubelet_of(catalog)
    if nodes:
        others = [each for each in catalog.all(Node) if each.name not in nodes] if staying is None else ()
        kubelet = records.newest_kubelet([*others, *nodes.values()])
    after = list(filter(None, (before | observed | stated).values()))
    if setting := stated.get(records.SETTING):
        own = records.resolve(after, kubelet)
        _refuse(setting, "spec.featureGates", *own.problems_with(setting.spec.feature_gates))
    txn = CatalogTransaction(catalog.fork(), now)
    txn.base.put(records.resolve(after, kubelet, asked).pin)
    for name, record in observed.items():
        if record:
            txn.put(record)
        elif name in before:
            txn.delete(before[name])
    return txn


def plan_setting(catalog: Catalog, setting: KubernetesVersionSpec, now: datetime) -> Plan:
    """Replaces the user's setting, or deletes it if the new one states nothing. Raises InputError."""
    txn, old = CatalogTransaction(catalog, now), catalog.get(KubernetesVersion, records.SETTING)
    if setting != records.UNSTATED:
        new = KubernetesVersion(old.metadata if old else ObjectMeta(name=records.SETTING), setting)
        version = records.resolve([*catalog.all(KubernetesVersion), new], records.kubelet_of(catalog))
        if problems := version.problems_with(setting.feature_gates):
            raise InputError(*(Problem(each, field="feature_gates") for each in problems))
        (txn.put if old else txn.create)(new)
    elif old:
        txn.delete(old)
    return txn.plan()


def release_after(catalog: Catalog, changes: Iterable[Change]) -> Release:
    after = catalog.fork()
    after.apply(each for each in changes if isinstance(each.subject, KubernetesVersion | Node))
    return records.release_of(after)


def _observed(
    before: dict[str, KubernetesVersion],
    given: Sequence[KubeObject],
    nodes: dict[str, Node],
    staying: Iterable[KubeObject] | None,
) -> dict[str, KubernetesVersion | None]:
    """The records that are not a user's, as they will be."""
    # A cluster that is written by hand is taken at its word. Otherwise only what an API server stored counts.
    is_by_hand = bool(nodes) and not any(each.metadata.uid for each in nodes.values())
    facts = given if is_by_hand else [each for each in given if each.metadata.uid]
    if staying is None:
        evidence = with_evidence(before.get(records.EVIDENCE), facts)
    else:
        evidence = with_evidence(None, [*facts, *staying])
    server = before.get(records.API_SERVER)
    # No kubelet may be newer than its API server, so that one has been upgraded since.
    if server and records.is_newer(records.newest_kubelet(nodes.values()), server.spec.version):
        server = None
    return {records.EVIDENCE: evidence, records.API_SERVER: server}


def _checked(record: KubernetesVersion) -> KubernetesVersion:
    if record.name not in _NAMES:
        _refuse(record, "metadata.name", f"must be {records.SETTING}")
    if record.spec.version:
        try:
            records.parse_version(record.spec.version)
        except ValueError as error:
            _refuse(record, "spec.version", str(error))
    return record


def _refuse(record: KubernetesVersion, field: str, *messages: str) -> None:
    if messages:
        raise InputError(*(Problem(each, object=str(record.ref), field=field) for each in messages))
