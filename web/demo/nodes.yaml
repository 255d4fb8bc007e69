# Three zones with two racks each, as a cloud's kubelets report them. Every zone has one GPU node, and one node is cordoned.
apiVersion: v1
kind: NodeList
items:
  - metadata:
      name: node-a1
      labels:
        <<:
          - &cloud {kubernetes.io/os: linux, kubernetes.io/arch: amd64, topology.kubernetes.io/region: region-1}
          - &general {example.com/pool: general, node.kubernetes.io/instance-type: standard-8}
          - &rack-a1 {topology.kubernetes.io/zone: zone-a, topology.kubernetes.io/rack: rack-a1}
        kubernetes.io/hostname: node-a1
    # Allocatable is what is left after the kubelet's reservations and eviction thresholds.
    status: &8-cores
      capacity: {cpu: 8, memory: 32386524Ki, ephemeral-storage: 104779756Ki, hugepages-2Mi: 0, pods: 110}
      allocatable: {cpu: 7910m, memory: 30783964Ki, ephemeral-storage: 95491281146, hugepages-2Mi: 0, pods: 110}
      nodeInfo: {kubeletVersion: v1.34.3}
      conditions:
        - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory}
        - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure}
        - {type: PIDPressure, status: "False", reason: KubeletHasSufficientPID}
        - {type: Ready, status: "True", reason: KubeletReady}
  - metadata:
      name: node-a2
      labels: {<<: [*cloud, *general, *rack-a1], kubernetes.io/hostname: node-a2}
    status: *8-cores
  - metadata:
      name: node-a3
      labels:
        <<:
          - *cloud
          - *general
          - &rack-a2 {topology.kubernetes.io/zone: zone-a, topology.kubernetes.io/rack: rack-a2}
        kubernetes.io/hostname: node-a3
    status: *8-cores
  - metadata:
      name: gpu-a1
      labels:
        <<:
          - *cloud
          - &gpu {example.com/pool: gpu, node.kubernetes.io/instance-type: a10g-32, nvidia.com/gpu.product: NVIDIA-A10G}
          - *rack-a2
        kubernetes.io/hostname: gpu-a1
    spec: &gpu-only
      taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    status: &32-cores
      <<: *8-cores
      capacity: {cpu: 32, memory: 129917188Ki, ephemeral-storage: 209702892Ki, nvidia.com/gpu: 4, pods: 110}
      allocatable: {cpu: 31850m, memory: 128314628Ki, ephemeral-storage: 192188443124, nvidia.com/gpu: 4, pods: 110}
  - metadata:
      name: node-b1
      labels:
        <<:
          - *cloud
          - *general
          - &rack-b1 {topology.kubernetes.io/zone: zone-b, topology.kubernetes.io/rack: rack-b1}
        kubernetes.io/hostname: node-b1
    status: *8-cores
  - metadata:
      name: node-b2
      labels: {<<: [*cloud, *general, *rack-b1], kubernetes.io/hostname: node-b2}
    status: *8-cores
  - metadata:
      name: node-b3
      labels:
        <<:
          - *cloud
          - *general
          - &rack-b2 {topology.kubernetes.io/zone: zone-b, topology.kubernetes.io/rack: rack-b2}
        kubernetes.io/hostname: node-b3
    status: *8-cores
  - metadata:
      name: gpu-b1
      labels: {<<: [*cloud, *gpu, *rack-b2], kubernetes.io/hostname: gpu-b1}
    spec: *gpu-only
    status: *32-cores
  - metadata:
      name: node-c1
      labels:
        <<:
          - *cloud
          - *general
          - &rack-c1 {topology.kubernetes.io/zone: zone-c, topology.kubernetes.io/rack: rack-c1}
        kubernetes.io/hostname: node-c1
    status: *8-cores
  - metadata:
      name: node-c2
      labels: {<<: [*cloud, *general, *rack-c1], kubernetes.io/hostname: node-c2}
    status: *8-cores
  - metadata:
      name: node-c3
      labels:
        <<:
          - *cloud
          - *general
          - &rack-c2 {topology.kubernetes.io/zone: zone-c, topology.kubernetes.io/rack: rack-c2}
        kubernetes.io/hostname: node-c3
    spec:
      unschedulable: true
      taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]
    status: *8-cores
  - metadata:
      name: gpu-c1
      labels: {<<: [*cloud, *gpu, *rack-c2], kubernetes.io/hostname: gpu-c1}
    spec: *gpu-only
    status: *32-cores
  # The pool for batch.yaml.
  - metadata:
      name: batch-a1
      labels:
        <<:
          - *cloud
          - &batch
            example.com/pool: batch
            node.kubernetes.io/instance-type: l40s-32
            nvidia.com/gpu.product: NVIDIA-L40S
            nvidia.com/gpu.memory: "46068"
          - *rack-a1
        kubernetes.io/hostname: batch-a1
    spec: &batch-only
      taints: [{key: example.com/pool, value: batch, effect: NoSchedule}]
    status: *32-cores
  - metadata:
      name: batch-b1
      labels: {<<: [*cloud, *batch, *rack-b1], kubernetes.io/hostname: batch-b1}
    spec: *batch-only
    status: *32-cores
  # The pool for devices.yaml. Its nodes report no nvidia.com/gpu.
  - metadata:
      name: infer-a1
      labels:
        <<: [*cloud, *rack-a2]
        example.com/pool: inference
        node.kubernetes.io/instance-type: h100-32
        kubernetes.io/hostname: infer-a1
    spec: *gpu-only
    status: &no-device-plugin
      <<: *8-cores
      capacity: {cpu: 32, memory: 129917188Ki, ephemeral-storage: 209702892Ki, pods: 110}
      allocatable: {cpu: 31850m, memory: 128314628Ki, ephemeral-storage: 192188443124, pods: 110}
  - metadata:
      name: infer-b1
      labels:
        <<: [*cloud, *rack-b2]
        example.com/pool: inference
        node.kubernetes.io/instance-type: l4-32
        kubernetes.io/hostname: infer-b1
    spec: *gpu-only
    status: *no-device-plugin
