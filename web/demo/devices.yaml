# The inference pool gives out its GPUs through claims, as NVIDIA's DRA driver publishes them.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSliceList
items:
  - metadata: {name: infer-a1-gpu.nvidia.com}
    spec:
      driver: gpu.nvidia.com
      nodeName: infer-a1
      pool: {name: infer-a1, generation: 1, resourceSliceCount: 1}
      devices:
        - name: gpu-0
          attributes: &h100
            type: {string: gpu}
            productName: {string: NVIDIA H100 80GB HBM3}
            architecture: {string: Hopper}
            cudaComputeCapability: {version: 9.0.0}
            driverVersion: {version: 580.82.7}
            resource.kubernetes.io/pcieRoot: {string: "pci0000:00"}
          capacity: &80Gi {memory: {value: 80Gi}}
        - {name: gpu-1, attributes: *h100, capacity: *80Gi}
        - name: gpu-2
          attributes: &second-root {<<: *h100, resource.kubernetes.io/pcieRoot: {string: "pci0000:80"}}
          capacity: *80Gi
        - {name: gpu-3, attributes: *second-root, capacity: *80Gi}
  - metadata: {name: infer-b1-gpu.nvidia.com}
    spec:
      driver: gpu.nvidia.com
      nodeName: infer-b1
      pool: {name: infer-b1, generation: 1, resourceSliceCount: 1}
      devices:
        - name: gpu-0
          attributes: &l4
            <<: *h100
            productName: {string: NVIDIA L4}
            architecture: {string: Ada Lovelace}
            cudaComputeCapability: {version: 8.9.0}
          capacity: &24Gi {memory: {value: 23034Mi}}
        - {name: gpu-1, attributes: *l4, capacity: *24Gi}
        - {name: gpu-2, attributes: *l4, capacity: *24Gi}
        - {name: gpu-3, attributes: *l4, capacity: *24Gi}
---
# Each replica needs two large GPUs on one PCIe root. There are two such pairs, so the third replica waits.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-pair, namespace: ml}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            count: 2
            selectors:
              - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('40Gi')) >= 0"}
      constraints: [{matchAttribute: resource.kubernetes.io/pcieRoot}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: assistant, namespace: ml}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: assistant
  selector: {matchLabels: {app: assistant}}
  template:
    metadata: {labels: {app: assistant}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpus, resourceClaimTemplateName: large-pair}]
      containers:
        - name: main
          image: ml/assistant:2.1
          resources: {requests: {cpu: 8, memory: 32Gi}, claims: [{name: gpus}]}
---
# Both replicas name this claim, so they share its one GPU.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: embedder-gpu, namespace: ml}
spec:
  devices:
    requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          selectors:
            - cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'NVIDIA L4'"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embedder, namespace: ml}
spec:
  replicas: 2
  selector: {matchLabels: {app: embedder}}
  template:
    metadata: {labels: {app: embedder}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      resourceClaims: [{name: gpu, resourceClaimName: embedder-gpu}]
      containers:
        - name: main
          image: ml/embedder:1.4
          resources: {requests: {cpu: 2, memory: 8Gi}, claims: [{name: gpu}]}
