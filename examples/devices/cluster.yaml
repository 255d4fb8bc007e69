# A cluster whose GPUs are given out by claims, as NVIDIA's DRA driver publishes them. It has two nodes with
# four H100s each, one with two L4s, and two storage accelerators that the nodes of zone a reach over the network.
apiVersion: v1
kind: NodeList
items:
  - metadata:
      name: h100-a
      labels: {kubernetes.io/hostname: h100-a, topology.kubernetes.io/zone: a, node.kubernetes.io/instance-type: h100-4}
    status: &large
      allocatable: {cpu: 96, memory: 900Gi, pods: 110}
      nodeInfo: {kubeletVersion: v1.34.3}
  - metadata:
      name: h100-b
      labels: {kubernetes.io/hostname: h100-b, topology.kubernetes.io/zone: b, node.kubernetes.io/instance-type: h100-4}
    status: *large
  - metadata:
      name: l4-a
      labels: {kubernetes.io/hostname: l4-a, topology.kubernetes.io/zone: a, node.kubernetes.io/instance-type: l4-2}
    status:
      allocatable: {cpu: 24, memory: 96Gi, pods: 110}
      nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClassList
items:
  - metadata: {name: gpu.nvidia.com}
    spec:
      selectors:
        - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
  - metadata: {name: cache.example.com}
    spec:
      selectors:
        - cel: {expression: "device.driver == 'cache.example.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSliceList
items:
  - metadata: {name: h100-a-gpu.nvidia.com}
    spec:
      driver: gpu.nvidia.com
      nodeName: h100-a
      pool: {name: h100-a, generation: 1, resourceSliceCount: 1}
      devices: &four-h100s
        - name: gpu-0
          attributes: &first-root
            type: {string: gpu}
            productName: {string: NVIDIA H100 80GB HBM3}
            architecture: {string: Hopper}
            cudaComputeCapability: {version: 9.0.0}
            resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}
          capacity: &80Gi {memory: {value: 80Gi}}
        - {name: gpu-1, attributes: *first-root, capacity: *80Gi}
        - name: gpu-2
          attributes: &second-root {<<: *first-root, resource.kubernetes.io/pcieRoot: {string: "pci0000:80"}}
          capacity: *80Gi
        - {name: gpu-3, attributes: *second-root, capacity: *80Gi}
  - metadata: {name: h100-b-gpu.nvidia.com}
    spec:
      driver: gpu.nvidia.com
      nodeName: h100-b
      pool: {name: h100-b, generation: 1, resourceSliceCount: 1}
      devices: *four-h100s
  - metadata: {name: l4-a-gpu.nvidia.com}
    spec:
      driver: gpu.nvidia.com
      nodeName: l4-a
      pool: {name: l4-a, generation: 1, resourceSliceCount: 1}
      devices:
        - name: gpu-0
          attributes: &l4
            type: {string: gpu}
            productName: {string: NVIDIA L4}
            architecture: {string: Ada Lovelace}
            cudaComputeCapability: {version: 8.9.0}
            resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}
          capacity: &24Gi {memory: {value: 23034Mi}}
        - {name: gpu-1, attributes: *l4, capacity: *24Gi}
  - metadata: {name: zone-a-cache.example.com}
    spec:
      driver: cache.example.com
      nodeSelector:
        nodeSelectorTerms:
          - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [a]}]
      pool: {name: zone-a, generation: 1, resourceSliceCount: 1}
      devices:
        - {name: cache-0, attributes: &cache {model: {string: NVMe cache}}, capacity: &2Ti {size: {value: 2Ti}}}
        - {name: cache-1, attributes: *cache, capacity: *2Ti}
---
# Two jobs hold five of the H100s, and two replicas share one L4. No node has four H100s free, so `pretrain` waits.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimList
items:
  - metadata: {name: finetune-gpus, namespace: ml}
    spec:
      devices:
        requests:
          - name: gpus
            exactly:
              deviceClassName: gpu.nvidia.com
              count: 4
    status:
      allocation:
        devices:
          results:
            - {request: gpus, driver: gpu.nvidia.com, pool: h100-a, device: gpu-0}
            - {request: gpus, driver: gpu.nvidia.com, pool: h100-a, device: gpu-1}
            - {request: gpus, driver: gpu.nvidia.com, pool: h100-a, device: gpu-2}
            - {request: gpus, driver: gpu.nvidia.com, pool: h100-a, device: gpu-3}
        nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [h100-a]}]}]}
      reservedFor:
        - {resource: pods, name: finetune, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000001}
  - metadata: {name: evaluate-gpus, namespace: ml}
    spec:
      devices:
        requests:
          - name: gpus
            exactly:
              deviceClassName: gpu.nvidia.com
              count: 1
    status:
      allocation:
        devices:
          results:
            - {request: gpus, driver: gpu.nvidia.com, pool: h100-b, device: gpu-0}
        nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [h100-b]}]}]}
      reservedFor:
        - {resource: pods, name: evaluate, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000002}
  - metadata: {name: ranker-gpus, namespace: shop}
    spec:
      devices:
        requests:
          - name: gpus
            exactly:
              deviceClassName: gpu.nvidia.com
              count: 1
    status:
      allocation:
        devices:
          results:
            - {request: gpus, driver: gpu.nvidia.com, pool: l4-a, device: gpu-0}
        nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [l4-a]}]}]}
      reservedFor:
        - {resource: pods, name: ranker-0, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000003}
        - {resource: pods, name: ranker-1, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000004}
  - metadata: {name: pretrain-gpus, namespace: ml}
    spec:
      devices:
        requests:
          - name: gpus
            exactly:
              deviceClassName: gpu.nvidia.com
              count: 4
              selectors:
                - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0"}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: finetune, namespace: ml, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000001}
    spec:
      nodeName: h100-a
      resourceClaims: [{name: gpus, resourceClaimName: finetune-gpus}]
      containers:
        - {name: main, image: "ml/train:1", resources: {requests: {cpu: 32, memory: 256Gi}, claims: [{name: gpus}]}}
  - metadata: {name: evaluate, namespace: ml, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000002}
    spec:
      nodeName: h100-b
      resourceClaims: [{name: gpus, resourceClaimName: evaluate-gpus}]
      containers:
        - {name: main, image: "ml/evaluate:1", resources: {requests: {cpu: 8, memory: 64Gi}, claims: [{name: gpus}]}}
  - metadata: {name: ranker-0, namespace: shop, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000003}
    spec:
      nodeName: l4-a
      resourceClaims: [{name: gpus, resourceClaimName: ranker-gpus}]
      containers:
        - {name: main, image: "shop/ranker:4", resources: {requests: {cpu: 4, memory: 8Gi}, claims: [{name: gpus}]}}
  - metadata: {name: ranker-1, namespace: shop, uid: 3f6c1d2e-8a47-4b90-a5d3-000000000004}
    spec:
      nodeName: l4-a
      resourceClaims: [{name: gpus, resourceClaimName: ranker-gpus}]
      containers:
        - {name: main, image: "shop/ranker:4", resources: {requests: {cpu: 4, memory: 8Gi}, claims: [{name: gpus}]}}
  - metadata: {name: pretrain, namespace: ml}
    spec:
      resourceClaims: [{name: gpus, resourceClaimName: pretrain-gpus}]
      containers:
        - {name: main, image: "ml/train:1", resources: {requests: {cpu: 32, memory: 256Gi}, claims: [{name: gpus}]}}
