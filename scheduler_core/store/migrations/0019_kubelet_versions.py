"""Each node's row gets its kubelet's version, from which the cluster's own is told."""

import json
from collections import defaultdict
from typing import Any

from django.db import migrations, models

_BATCH = 500


def _copy_versions(apps: Any, schema_editor: Any) -> None:
    nodes, by_version = apps.get_model("store", "Node").objects, defaultdict(list)
    for pk, document in nodes.values_list("pk", "document").iterator():
        if version := json.loads(document).get("status", {}).get("nodeInfo", {}).get("kubeletVersion"):
            by_version[version].append(pk)
    for version, ids in by_version.items():
        for start in range(0, len(ids), _BATCH):
            nodes.filter(pk__in=ids[start : start + _BATCH]).update(kubelet_version=version)


class Migration(migrations.Migration):
    dependencies = [
        ("store", "0018_device_writes"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="kubelet_version",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddIndex(
            model_name="node",
            index=models.Index(fields=["cluster", "kubelet_version"], name="node_kubelet"),
        ),
        migrations.RunPython(_copy_versions, migrations.RunPython.noop),
    ]
