apiVersion: v1
kind: ServiceAccount
metadata: {name: stowage-mirror}
---
# The kinds that scheduling reads. Secrets and ConfigMaps are not among them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stowage-mirror}
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [scheduling.k8s.io], resources: [podgroups, priorityclasses, workloads], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Custom resources. A cluster need not have any of them.
  - {apiGroups: [stowage.dev], resources: [topologylinks], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [appgroup.diktyo.x-k8s.io], resources: [appgroups], verbs: [list, watch]}
  - {apiGroups: [networktopology.diktyo.x-k8s.io], resources: [networktopologies], verbs: [list, watch]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [podgroups], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [list, watch]
  # Operators' kinds that have a built-in declaration.
  - {apiGroups: [apps.openshift.io], resources: [deploymentconfigs], verbs: [list, watch]}
  - {apiGroups: [argoproj.io], resources: [rollouts, workflows], verbs: [list, watch]}
  - {apiGroups: [kafka.strimzi.io], resources: [kafkanodepools, kafkas], verbs: [list, watch]}
  - {apiGroups: [kubevirt.io], resources: [virtualmachineinstances, virtualmachines], verbs: [list, watch]}
  - apiGroups: [monitoring.coreos.com]
    resources: [alertmanagers, prometheuses, thanosrulers]
    verbs: [list, watch]
  - {apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stowage-mirror}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-mirror}
subjects:
  - {kind: ServiceAccount, name: stowage-mirror, namespace: stowage}
