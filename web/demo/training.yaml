apiVersion: v1
kind: Namespace
metadata: {name: ml}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: training}
value: 500
description: May take GPUs from notebooks.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: serving}
value: 100
description: Models that answer requests.
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: notebook, namespace: ml, uid: 6d0c1f0e-5b1a-4c57-9d0e-0a4f3c1b7e21}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: notebook
  selector: {matchLabels: {app: notebook}}
  template:
    metadata: {labels: {app: notebook}}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: ml/notebook:1.2
          resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}
---
# Running already, on every GPU node, so the training job has to choose whom to preempt.
apiVersion: v1
kind: PodList
items:
  - metadata:
      name: notebook-0
      <<: &of-notebook
        namespace: ml
        labels: {app: notebook}
        ownerReferences:
          - {apiVersion: apps/v1, kind: StatefulSet, name: notebook, uid: 6d0c1f0e-5b1a-4c57-9d0e-0a4f3c1b7e21, controller: true}
    spec:
      nodeName: gpu-a1
      <<: &notebook
        terminationGracePeriodSeconds: 0
        tolerations: [{key: nvidia.com/gpu, operator: Exists}]
        containers:
          - name: main
            image: ml/notebook:1.2
            resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}
  - metadata: {name: notebook-1, <<: *of-notebook}
    spec: {nodeName: gpu-b1, <<: *notebook}
  - metadata: {name: notebook-2, <<: *of-notebook}
    spec: {nodeName: gpu-b1, <<: *notebook}
  - metadata: {name: ranker, namespace: ml, labels: {app: ranker}}
    spec:
      nodeName: gpu-c1
      priorityClassName: serving
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: main
          image: ml/ranker:4.0
          resources: {requests: {cpu: 8, memory: 32Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train, namespace: ml}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata: {labels: {app: train}}
    spec:
      priorityClassName: training
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: worker
          image: ml/train:0.9
          resources: {requests: {cpu: 24, memory: 96Gi}, limits: {nvidia.com/gpu: 4}}
