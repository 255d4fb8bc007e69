apiVersion: v1
kind: List
items:
  - apiVersion: stowage.dev/v1alpha1
    kind: KindDeclaration
    metadata: {name: virtualmachineinstances.kubevirt.io}
    spec:
      apiVersion: kubevirt.io/v1
      kind: VirtualMachineInstance
      scale: none
      uses:
        vm: {kind: VirtualMachine.kubevirt.io, name: metadata.owners.VirtualMachine}
      let:
        guest: spec
        migratable: status.conditions[type='LiveMigratable'].status
      workloads:
        - kind: ReplicaSet
          metadata: &name {name: "virt-launcher-${metadata.name}"}
          spec: &launcher
            replicas: 1
            selector:
              matchLabels: &labels {kubevirt.io: virt-launcher, vm.kubevirt.io/name: "${metadata.name}"}
            template:
              metadata: {labels: *labels}
              spec:
                containers:
                  - name: compute
                    resources:
                      requests:
                        cpu: ${guest.domain.resources.requests.cpu | guest.domain.resources.limits.cpu | '100m'}
                        memory: ${guest.domain.resources.requests.memory | guest.domain.memory.guest}
                nodeSelector: ${guest.nodeSelector}
                affinity: ${guest.affinity}
                tolerations: ${guest.tolerations}
                topologySpreadConstraints: ${guest.topologySpreadConstraints}
                resourceClaims: ${guest.resourceClaims}
                priorityClassName: ${guest.priorityClassName}
                schedulerName: ${guest.schedulerName}
      unknown:
        - message: &overhead
            KubeVirt adds memory, devices and volumes to the pod that was tried; give the virt-launcher pod of
            a like machine in its place
      eviction:
        - when: [pod.evicted, "spec.evictionStrategy in LiveMigrate, LiveMigrateIfPossible", migratable in True]
          outcome: recreated
          liftsBudget: true
        - when: [pod.evicted, "spec.evictionStrategy in LiveMigrate, LiveMigrateIfPossible", not migratable]
          outcome: unknown
          reason: it has no LiveMigratable condition; give the VirtualMachineInstance with its status
          liftsBudget: true
        - when: [pod.evicted, spec.evictionStrategy in LiveMigrate]
          outcome: lost
          reason: &stuck its evictionStrategy is LiveMigrate, but the machine cannot be migrated
          refusal: *stuck
        - when: [pod.evicted, spec.evictionStrategy in External]
          outcome: unknown
          reason: its evictionStrategy is External, so another controller decides what becomes of it
          liftsBudget: true
        - when: ["vm.spec.runStrategy | vm.spec.running in Always, RerunOnFailure, true"]
          outcome: recreated
        - when: [metadata.owners.VirtualMachineInstanceReplicaSet]
          outcome: recreated
        - when: [metadata.owners.VirtualMachine, not vm]
          outcome: unknown
          reason: whether it starts again depends on its VirtualMachine; add that to the cluster's input
        - outcome: lost
          reason: the machine is shut down, and no runStrategy starts it again

  - apiVersion: stowage.dev/v1alpha1
    kind: KindDeclaration
    metadata: {name: virtualmachines.kubevirt.io}
    spec:
      apiVersion: kubevirt.io/v1
      kind: VirtualMachine
      scale: none
      let:
        guest: spec.template.spec
      workloads:
        - kind: ReplicaSet
          when: [&runs "spec.runStrategy | spec.running in Always, RerunOnFailure, Once, true"]
          metadata: *name
          spec: *launcher
          patches:
            - spec: {template: {metadata: {labels: "${spec.template.metadata.labels}"}}}
      unknown:
        - when: [*runs]
          message: *overhead
      eviction:
        - when: [pod.evicted, guest.evictionStrategy, not guest.evictionStrategy in None]
          outcome: unknown
          reason: whether it can be migrated shows only in a running VirtualMachineInstance
        - when: [spec.runStrategy in Once]
          outcome: lost
          reason: its runStrategy is Once
        - outcome: recreated
