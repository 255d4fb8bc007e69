"""The fields that Stowage does not keep. Knowing them tells a typo from a field that is merely not needed."""

from scheduler_core.objects import (
    autoscalers,
    devices,
    kueue,
    links,
    node,
    pod,
    pod_groups,
    policy,
    selectors,
    storage,
    volcano,
    workloads,
)
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import Model, ObjectMeta

_FAIR_SHARING = {
    "fairSharing": "is not honoured: jobs go by priority and age, those within their quota first"
}
_CHECKS = "is not honoured: a job is admitted as soon as it has quota"

NOT_MODELLED: dict[type, dict[str, str]] = {
    pod_groups.UpstreamGroupSpec: {
        "disruptionMode": "is not honoured: a gang is evicted whole when it would fall below its minimum",
        "parentCompositePodGroupName": "is not honoured: each group is scheduled on its own",
        "preemptionPolicy": "is not honoured: each pod's own policy applies",
        "resourceClaims": "is not honoured: each pod gets claims of its own",
    },
    volcano.VolcanoGroupSpec: {"subGroupPolicy": "is not honoured: the group is placed as one gang"},
    volcano.VolcanoQueueSpec: {
        "affinity": "is not honoured: the queue's jobs may use any node",
        "extendClusters": "is not honoured: jobs stay in this cluster",
    },
    volcano.VolcanoTask: {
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
    kueue.FlavorFungibility: {"preference": "is not honoured: borrowing is preferred to preemption"},
}
_SHARED_SOURCES = (
    "azureFile cephfs flexVolume flocker glusterfs nfs photonPersistentDisk quobyte scaleIO storageos"
)

_BY_TYPE: dict[type[Model], str] = {
    pod_groups.GroupPolicy: "basic",
    pod_groups.UpstreamWorkloadSpec: "controllerRef podGroupTemplates",
    pod_groups.UpstreamGroupSpec: "podGroupTemplateRef workloadRef",
    volcano.VolcanoQueueSpec: "type",
    volcano.VolcanoTask: "maxRetry policies topologyPolicy",
    volcano.VolcanoJobSpec: "maxRetry minSuccess plugins policies runningEstimate ttlSecondsAfterFinished",
    kueue.WorkloadPriorityClass: "description",
    autoscalers.HorizontalPodAutoscalerSpec: "behavior metrics targetCPUUtilizationPercentage",
    autoscalers.ScaledObjectSpec: (
        "advanced cooldownPeriod fallback idleReplicaCount initialCooldownPeriod pollingInterval triggers"
    ),
    autoscalers.ScaleTarget: "envSourceContainerName",
    ObjectMeta: "resourceVersion selfLink managedFields deletionGracePeriodSeconds clusterName",
    pod.PodSpec: (
        "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks "
        "ephemeralContainers hostAliases hostIPC hostPID hostname hostnameOverride "
        "imagePullSecrets os readinessGates securityContext serviceAccount serviceAccountName "
        "setHostnameAsFQDN shareProcessNamespace subdomain"
    ),
    pod.Container: (
        "args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy "
        "securityContext startupProbe stdin stdinOnce terminationMessagePath "
        "terminationMessagePolicy tty volumeDevices volumeMounts workingDir"
    ),
    devices.DeviceClaim: "config",
    devices.DeviceClassSpec: "config",
    devices.DeviceTaint: "timeAdded",
    pod.ContainerPort: "name",
    pod.Resources: "claims",
    node.NodeSpec: "configSource externalID podCIDR podCIDRs providerID",
    node.NodeStatus: (
        "addresses config daemonEndpoints features phase runtimeHandlers volumesAttached volumesInUse"
    ),
    node.Taint: "timeAdded",
    policy.Namespace: "spec",
    policy.RuntimeClass: "handler",
    policy.ServiceSpec: (
        "allocateLoadBalancerNodePorts clusterIP clusterIPs externalIPs externalName externalTrafficPolicy "
        "healthCheckNodePort internalTrafficPolicy ipFamilies ipFamilyPolicy loadBalancerClass "
        "loadBalancerIP loadBalancerSourceRanges ports publishNotReadyAddresses sessionAffinity "
        "sessionAffinityConfig trafficDistribution type"
    ),
    storage.Volume: f"{_SHARED_SOURCES} configMap downwardAPI fc gitRepo projected secret vsphereVolume",
    storage.PersistentVolumeSpec: f"{_SHARED_SOURCES} mountOptions",
    storage.ClaimSource: "readOnly",
    storage.ClaimSpec: "dataSource dataSourceRef",
    storage.ClaimResources: "limits",
    storage.ClaimTemplate: "apiVersion kind status",
    storage.StorageClass: "allowVolumeExpansion mountOptions parameters",
    storage.NodeDriver: "nodeID",
    workloads.ReplicaSetSpec: "minReadySeconds",
    workloads.DeploymentSpec: "minReadySeconds progressDeadlineSeconds revisionHistoryLimit",
    workloads.ReplicationControllerSpec: "minReadySeconds",
    workloads.StatefulSetSpec: "minReadySeconds revisionHistoryLimit serviceName",
    workloads.DaemonSetSpec: "minReadySeconds revisionHistoryLimit",
    workloads.JobSpec: (
        "activeDeadlineSeconds managedBy manualSelector "
        "podReplacementPolicy selector successPolicy ttlSecondsAfterFinished"
    ),
    workloads.FailureRule: "name",
    workloads.JobTemplate: "metadata",
    workloads.CronJobSpec: (
        "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds "
        "successfulJobsHistoryLimit timeZone"
    ),
}

_DECLARED_IN_FULL = (
    pod.WorkloadReference,
    pod.SchedulingGroup,
    pod_groups.CoschedulingSpec,
    pod_groups.GangPolicy,
    volcano.VolcanoNetworkTopology,
    volcano.VolcanoGroupSpec,
    volcano.Guarantee,
    kueue.FlavorResourceQuota,
    kueue.BorrowWithinCohort,
    kueue.ClusterQueueSpec,
    kueue.CohortSpec,
    kueue.FlavorQuotas,
    kueue.FlavorSpec,
    kueue.FlavorFungibility,
    kueue.LocalQueueSpec,
    kueue.QueuePreemption,
    kueue.ResourceGroup,
    devices.CapacityPolicy,
    devices.CapacityRange,
    devices.CapacityRequirements,
    devices.CelSelector,
    devices.CounterConsumption,
    devices.CounterSet,
    devices.Device,
    devices.DeviceAttribute,
    devices.DeviceCapacity,
    devices.DeviceConstraint,
    devices.DeviceCounter,
    devices.DeviceRequest,
    devices.DeviceSelector,
    devices.DeviceTaintRuleSpec,
    devices.DeviceToleration,
    devices.ExactRequest,
    devices.PoolReference,
    devices.ResourceClaimSpec,
    devices.ResourceClaimTemplateSpec,
    devices.ResourceSliceSpec,
    devices.TaintedDevices,
    links.LinkEnd,
    links.LinkSpec,
    pod.Affinity,
    pod.NodeAffinity,
    pod.PodAffinity,
    pod.PodAffinityTerm,
    pod.PodResourceClaim,
    pod.PodTemplate,
    pod.PreferredNodeTerm,
    pod.PreferredPodTerm,
    pod.SpreadConstraint,
    pod.Toleration,
    policy.BudgetSpec,
    policy.LimitItem,
    policy.LimitRangeSpec,
    policy.Overhead,
    policy.QuotaSpec,
    policy.RuntimeScheduling,
    policy.ScopeRequirement,
    policy.ScopeSelector,
    selectors.LabelSelector,
    selectors.LabelSelectorRequirement,
    selectors.NodeSelector,
    selectors.NodeSelectorRequirement,
    selectors.NodeSelectorTerm,
    storage.CSINodeSpec,
    storage.EphemeralSource,
    storage.TopologyRequirement,
    storage.TopologyTerm,
    storage.VolumeLimit,
    storage.VolumeNodeAffinity,
    workloads.DeploymentStrategy,
    workloads.ExitCodeRequirement,
    workloads.PodFailurePolicy,
    workloads.RollingUpdate,
    workloads.UpdateStrategy,
)

IGNORED: dict[type, frozenset[str]] = {
    **dict.fromkeys(_DECLARED_IN_FULL, frozenset()),
    **{model: frozenset(names.split()) for model, names in _BY_TYPE.items()},
    **{
        kind: frozenset(f"apiVersion kind status {_BY_TYPE.get(kind, '')}".split()) for kind in KINDS.values()
    },
}
"""In a type that is not here, such as a status, unknown fields pass without a word."""
