"""Fields that Kubernetes has and scheduling does not need. Knowing them tells typos from the ordinary."""

from scheduler_core.manifests.batch_fields import HARMLESS, NOT_HONOURED
from scheduler_core.objects import links, node, pod, policy, selectors, storage, workloads
from scheduler_core.objects.kinds import KINDS
from scheduler_core.objects.meta import Model, ObjectMeta

_SHARED_SOURCES = (
    "azureFile cephfs fc flexVolume flocker glusterfs nfs photonPersistentDisk quobyte scaleIO storageos "
    "vsphereVolume"
)

_BY_TYPE: dict[type[Model], str] = {
    **HARMLESS,
    ObjectMeta: "resourceVersion selfLink managedFields finalizers deletionGracePeriodSeconds clusterName",
    pod.PodSpec: (
        "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks "
        "ephemeralContainers hostAliases hostIPC hostPID hostUsers hostname hostnameOverride "
        "imagePullSecrets os readinessGates securityContext serviceAccount serviceAccountName "
        "setHostnameAsFQDN shareProcessNamespace subdomain"
    ),
    pod.Container: (
        "args command env envFrom imagePullPolicy lifecycle livenessProbe readinessProbe resizePolicy "
        "restartPolicyRules securityContext startupProbe stdin stdinOnce terminationMessagePath "
        "terminationMessagePolicy tty volumeDevices volumeMounts workingDir"
    ),
    pod.ContainerPort: "name",
    pod.Resources: "claims",
    node.NodeSpec: "configSource externalID podCIDR podCIDRs providerID",
    node.NodeStatus: (
        "addresses config daemonEndpoints declaredFeatures features phase runtimeHandlers volumesAttached "
        "volumesInUse"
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
    storage.Volume: f"{_SHARED_SOURCES} configMap downwardAPI gitRepo image projected secret",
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
        "activeDeadlineSeconds backoffLimitPerIndex managedBy manualSelector maxFailedIndexes "
        "podFailurePolicy podReplacementPolicy selector successPolicy ttlSecondsAfterFinished"
    ),
    workloads.JobTemplate: "metadata",
    workloads.CronJobSpec: (
        "concurrencyPolicy failedJobsHistoryLimit schedule startingDeadlineSeconds "
        "successfulJobsHistoryLimit timeZone"
    ),
}

_DECLARED_IN_FULL = (
    links.LinkEnd,
    links.LinkSpec,
    pod.Affinity,
    pod.NodeAffinity,
    pod.PodAffinity,
    pod.PodAffinityTerm,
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

NOT_MODELLED: dict[type, dict[str, str]] = NOT_HONOURED
