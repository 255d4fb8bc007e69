"""Apart from 0006, because PostgreSQL cannot index a table in the transaction that has added rows to it."""

import json
import re
import zlib
from typing import Any

from django.db import migrations

Json = dict[str, Any]

_HEAD = ("revision", "ok", "warnings", "summary", "blocked", "lost", "stuck", "rollouts")


def _placement(row: Json) -> Json:
    placement = {field: row[field] for field in ("pod", "outcome", "node", "message", "victims")}
    placement |= {field: row[field] for field in ("evicted_from", "fixes") if row.get(field)}
    return placement | ({"diagnosis": {"cause": row["cause"], "nearest": []}} if row["cause"] else {})


def _result(saved: Json) -> Json:
    """A node's counts were kept only in its mark: "+3 pods", or "+3, evicts 2"."""
    overlay, rows = saved["overlay"], saved["placements"]
    counts = {
        node: list(map(int, re.findall(r"\d+", each["text"]))) for node, each in overlay["marks"].items()
    }
    details = {
        "arrivals": {node: numbers[0] for node, numbers in counts.items()},
        "evictions": {node: numbers[1] for node, numbers in counts.items() if len(numbers) > 1},
        "requests": {each["pod"]: each["requests"] for each in overlay["arriving"]},
        "preemptions": {
            row["pod"]: {"rule": row["rule"], "breaks": row["breaks"]} for row in rows if row["rule"]
        },
    }
    head = {field: saved[field] for field in _HEAD}
    return head | {"placements": list(map(_placement, rows)), "saved_details": details}


def move_saved_what_ifs(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    analyses = apps.get_model("store", "Analysis").objects.using(database)
    for saved in apps.get_model("store", "SavedWhatIf").objects.using(database).order_by("id").iterator(20):
        request = {"manifests": json.loads(saved.manifests)}
        with_fixes = any(row.get("fixes") for row in saved.result["placements"])
        analyses.create(
            cluster_id=saved.cluster_id,
            code=saved.code,
            question="what-if",
            request=request | ({"fixes": True} if with_fixes else {}),
            revision=saved.result["revision"],
            asked_by=saved.asker,
            state="done",
            ok=saved.result["ok"],
            result=zlib.compress(json.dumps(_result(saved.result)).encode(), 1),
            **dict.fromkeys(("created_at", "started_at", "finished_at"), saved.created_at),
        )


class Migration(migrations.Migration):
    dependencies = [("store", "0006_analysis_code_and_form_inputs")]

    operations = [
        migrations.RunPython(move_saved_what_ifs, migrations.RunPython.noop),
        migrations.DeleteModel(name="SavedWhatIf"),
    ]
