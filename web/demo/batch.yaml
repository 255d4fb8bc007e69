# Work for the batch pool: shared GPUs, two Volcano queues with a gang each, and two Kueue queues in a cohort.
apiVersion: v1
kind: Namespace
metadata: {name: lab}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: speech, namespace: lab}
spec:
  replicas: 2
  selector: {matchLabels: {app: speech}}
  template:
    metadata: {labels: {app: speech}, annotations: {gpu-fraction: "0.7"}}
    spec:
      nodeSelector: {example.com/pool: batch}
      tolerations: [{key: example.com/pool, operator: Exists}]
      containers: [{name: main, image: "lab/speech:2", resources: {requests: {cpu: 1, memory: 4Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embeddings, namespace: lab}
spec:
  replicas: 3
  selector: {matchLabels: {app: embeddings}}
  template:
    metadata: {labels: {app: embeddings}, annotations: {gpu-fraction: "0.25"}}
    spec:
      nodeSelector: {example.com/pool: batch}
      tolerations: [{key: example.com/pool, operator: Exists}]
      containers: [{name: main, image: "lab/embeddings:2", resources: {requests: {cpu: 1, memory: 4Gi}}}]
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: product}
spec: {weight: 1}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: research}
spec: {weight: 2}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: finetune, namespace: lab}
spec:
  queue: product
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {example.com/pool: batch}
          tolerations: [{key: example.com/pool, operator: Exists}]
          containers:
            - name: main
              image: lab/train:4
              resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 1}}
---
# It needs all eight of the pool's GPUs at once, so it waits and holds none.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: pretrain, namespace: lab}
spec:
  queue: research
  minAvailable: 4
  tasks:
    - name: worker
      replicas: 4
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {example.com/pool: batch}
          tolerations: [{key: example.com/pool, operator: Exists}]
          containers:
            - name: main
              image: lab/train:4
              resources: {requests: {cpu: 4, memory: 16Gi}, limits: {nvidia.com/gpu: 2}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: batch-pool}
spec:
  nodeLabels: {example.com/pool: batch}
  tolerations: [{key: example.com/pool, operator: Exists}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: analytics}
spec:
  cohortName: data
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: batch-pool
          resources: [{name: cpu, nominalQuota: 8}, {name: memory, nominalQuota: 32Gi}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: analytics, namespace: lab}
spec: {clusterQueue: analytics}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: reports}
spec:
  cohortName: data
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: batch-pool
          resources: [{name: cpu, nominalQuota: 8}, {name: memory, nominalQuota: 32Gi}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: reports, namespace: lab}
spec: {clusterQueue: reports}
---
apiVersion: batch/v1
kind: Job
metadata: {name: invoices, namespace: lab, labels: {kueue.x-k8s.io/queue-name: reports}}
spec:
  suspend: true
  parallelism: 1
  completions: 1
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "lab/invoices:1", resources: {requests: {cpu: 2, memory: 8Gi}}}]
---
# It borrows from the cohort, and the next job finds too little left.
apiVersion: batch/v1
kind: Job
metadata: {name: etl, namespace: lab, labels: {kueue.x-k8s.io/queue-name: analytics}}
spec:
  suspend: true
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "lab/etl:1", resources: {requests: {cpu: 4, memory: 8Gi}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: reindex, namespace: lab, labels: {kueue.x-k8s.io/queue-name: analytics}}
spec:
  suspend: true
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "lab/reindex:1", resources: {requests: {cpu: 3, memory: 8Gi}}}]
---
apiVersion: stowage.dev/v1alpha1
kind: TopologyLink
metadata: {name: batch-a1-uplink}
spec: {ends: [{node: batch-a1}, {switch: rack-a1}], latency: 5us, bandwidth: 100G}
---
apiVersion: stowage.dev/v1alpha1
kind: TopologyLink
metadata: {name: batch-b1-uplink}
spec: {ends: [{node: batch-b1}, {switch: rack-b1}], latency: 5us, bandwidth: 100G}
