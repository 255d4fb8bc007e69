"""Earlier releases kept every field that Kubernetes 1.34 has, whatever the kubelets' version.

A cluster with older kubelets gets a record of the gates that its objects use, as an import now gives it.
Otherwise its pods' own requests and their claims would stop counting.
"""

from typing import Any

from django.db import migrations
from msgspec import UNSET

from scheduler_core.objects.catalog import Change
from scheduler_core.objects.cluster_version import KubernetesVersion, newest_of, resolve
from scheduler_core.objects.gate_evidence import with_evidence
from scheduler_core.objects.kinds import from_stored
from scheduler_core.objects.releases import DEFAULT_RELEASE
from scheduler_core.store import log
from scheduler_core.store.columns import row_of


def _missing_evidence(cluster: Any) -> KubernetesVersion | None:
    kubelet = newest_of(cluster.nodes.values_list("kubelet_version", flat=True))
    plain, others = resolve([], kubelet).release, cluster.other_objects
    if plain == DEFAULT_RELEASE or others.filter(kind=KubernetesVersion.kind_id).exists():
        return None
    pods = (from_stored("Pod", each) for each in cluster.pods.values_list("document", flat=True).iterator())
    evidence = with_evidence(None, pods)
    evidence = with_evidence(
        evidence, (from_stored(*each) for each in others.values_list("kind", "document"))
    )
    return evidence if evidence and resolve([evidence], kubelet).release != plain else None


def _record_evidence(apps: Any, schema_editor: Any) -> None:
    for cluster in apps.get_model("store", "Cluster").objects.all():
        if evidence := _missing_evidence(cluster):
            cluster.revision += 1
            cluster.save(update_fields=["revision"])
            cluster.other_objects.create(**row_of(evidence, cluster.pk, cluster.revision))
            cluster.log.create(
                revision=cluster.revision,
                base_revision=cluster.revision - 1,
                author="scheduler",  # It is nobody's edit, so saved plans can still be applied.
                size=1,
                payload=log.pack([Change(None, evidence)], UNSET),
            )


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0019_kubelet_versions"),
    ]

    operations = [
        migrations.RunPython(_record_evidence, migrations.RunPython.noop),
    ]
