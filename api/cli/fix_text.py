"""Fixes as text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def fix_lines(fixes: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    if not fixes:
        yield "No fix was found."
        return
    yield "Fixes, each tried and least disruptive first:"
    for number, fix in enumerate(fixes, 1):
        yield f"  {number}. {fix['summary']}." + (
            f" It then goes to {fix['node']}." if fix.get("node") else ""
        )
        if template := fix.get("template"):
            yield f"     patch for {template['workload']}: {json.dumps(template['patch'])}"
        elif patch := fix.get("patch"):
            yield f"     patch: {json.dumps(patch)}"
    if any("scenario" in fix for fix in fixes):
        yield "  With -o json, a change to the cluster comes as a scenario for --scenario."
