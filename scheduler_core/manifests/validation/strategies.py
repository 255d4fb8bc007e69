"""How workloads say that they are to be rolled out."""

import re

from scheduler_core.manifests.report import Report
from scheduler_core.manifests.validation import basics
from scheduler_core.objects.workloads import DaemonSet, Deployment, StatefulSet

_PERCENTAGE = re.compile(r"\d{1,9}%", re.ASCII)


def check_strategy(workload: Deployment | StatefulSet | DaemonSet, report: Report) -> None:
    if isinstance(workload, Deployment):
        at, limits = ("spec", "strategy", "rollingUpdate"), workload.spec.strategy.rolling_update
    else:
        at, limits = ("spec", "updateStrategy", "rollingUpdate"), workload.spec.update_strategy.rolling_update
    basics.check_range(limits.partition, (*at, "partition"), report)
    for field, value in (("maxSurge", limits.max_surge), ("maxUnavailable", limits.max_unavailable)):
        if not isinstance(value, str):
            basics.check_range(value, (*at, field), report)
        elif not _PERCENTAGE.fullmatch(value):
            report.refuse((*at, field), "must be a whole number without quotes, or a percentage")
    if limits.max_surge in (0, "0%") and limits.max_unavailable in (0, "0%"):
        report.refuse_manifest((*at, "maxUnavailable"), "may not be 0 when maxSurge is 0")
