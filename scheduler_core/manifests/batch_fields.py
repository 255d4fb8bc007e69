"""Fields of gang, queue and quota objects that Stowage does not keep: harmless ones, and ones to warn of."""

from scheduler_core.objects import kueue, pod, pod_groups, volcano

HARMLESS: dict[type, str] = {
    pod.WorkloadReference: "",
    pod.SchedulingGroup: "",
    pod_groups.CoschedulingSpec: "",
    pod_groups.GangPolicy: "",
    pod_groups.GroupPolicy: "basic",
    pod_groups.UpstreamWorkloadSpec: "controllerRef podGroupTemplates",
    pod_groups.UpstreamGroupSpec: "podGroupTemplateRef workloadRef",
    volcano.TierBound: "",
    volcano.VolcanoGroupSpec: "",
    volcano.VolcanoQueueSpec: "type",
    volcano.Guarantee: "",
    volcano.Task: "maxRetry policies topologyPolicy",
    volcano.VolcanoJobSpec: "maxRetry minSuccess plugins policies runningEstimate ttlSecondsAfterFinished",
    kueue.Allotment: "",
    kueue.BorrowWithinCohort: "",
    kueue.ClusterQueueSpec: "",
    kueue.CohortSpec: "",
    kueue.FlavorQuotas: "",
    kueue.FlavorSpec: "",
    kueue.Fungibility: "",
    kueue.LocalQueueSpec: "",
    kueue.QueuePreemption: "",
    kueue.ResourceGroup: "",
    kueue.WorkloadPriorityClass: "description",
}

_FAIR_SHARING = {
    "fairSharing": "is not honoured: jobs go by priority and age, those within their quota first"
}
_CHECKS = "is not honoured: a job is admitted as soon as it has quota"

NOT_HONOURED: dict[type, dict[str, str]] = {
    pod_groups.UpstreamGroupSpec: {
        "disruptionMode": "is not honoured: a gang is evicted whole when it would fall below its minimum",
        "parentCompositePodGroupName": "is not honoured: each group is scheduled on its own",
        "preemptionPolicy": "is not honoured: each pod's own policy applies",
        "resourceClaims": "dynamic resource allocation is not modelled",
    },
    volcano.VolcanoGroupSpec: {"subGroupPolicy": "is not honoured: the group is placed as one gang"},
    volcano.VolcanoQueueSpec: {
        "affinity": "is not honoured: the queue's jobs may use any node",
        "extendClusters": "is not honoured: jobs stay in this cluster",
    },
    volcano.Task: {
        "dependsOn": "is not honoured: all tasks start together",
        "partitionPolicy": "is not honoured: the job is placed as one gang",
    },
    volcano.VolcanoJobSpec: {"volumes": "is not honoured: only volumes in a task's template are checked"},
    kueue.ClusterQueueSpec: {
        **_FAIR_SHARING,
        **dict.fromkeys(("admissionChecks", "admissionChecksStrategy"), _CHECKS),
        "admissionScope": _FAIR_SHARING["fairSharing"],
        "concurrentAdmissionPolicy": "is not honoured: flavors are tried in order",
    },
    kueue.CohortSpec: _FAIR_SHARING,
    kueue.LocalQueueSpec: _FAIR_SHARING,
    kueue.Fungibility: {"preference": "is not honoured: borrowing is preferred to preemption"},
}
