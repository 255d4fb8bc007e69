apiVersion: v1
kind: ServiceAccount
metadata: {name: stowage-scheduler, namespace: stowage}
---
# What a scheduler needs beyond the mirror's role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: stowage-scheduler}
rules:
  - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # To settle a lost reply, and to preempt.
  - {apiGroups: [""], resources: [pods], verbs: [get, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [patch]}
  # To copy a driver's config, which is never stored, into an allocation.
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims], verbs: [get]}
  # The finalizer, and the allocation and reservation. From 1.36 those two need `binding` beside `status`.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
  # Only for extended resources that a DeviceClass provides.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [create, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stowage-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-scheduler}
subjects:
  - {kind: ServiceAccount, name: stowage-scheduler, namespace: stowage}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: stowage-scheduler-mirror}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-mirror}
subjects:
  - {kind: ServiceAccount, name: stowage-scheduler, namespace: stowage}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: stowage-election, namespace: stowage}
rules:
  # RBAC cannot limit create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [stowage-scheduler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: stowage-election, namespace: stowage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stowage-election}
subjects:
  - {kind: ServiceAccount, name: stowage-scheduler, namespace: stowage}
