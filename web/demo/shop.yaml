apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: production}
value: 1000
description: Serves customers.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 6
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      priorityClassName: production
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: web}}
      containers:
        - {name: web, image: "shop/web:2.4", resources: {requests: {cpu: 2, memory: 4Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: web}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      priorityClassName: production
      containers:
        - {name: db, image: "postgres:17", resources: {requests: {cpu: 3, memory: 16Gi}}}
---
# One to a zone, so the fourth stays pending.
apiVersion: apps/v1
kind: Deployment
metadata: {name: cache, namespace: shop}
spec:
  replicas: 4
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      priorityClassName: production
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector: {matchLabels: {app: cache}}
      containers:
        - {name: cache, image: "redis:7", resources: {requests: {cpu: 500m, memory: 6Gi}}}
---
# Each replica reserves 1G to every database pod, along the path between them.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: shop}
spec:
  replicas: 4
  selector: {matchLabels: {app: checkout}}
  template:
    metadata:
      labels: {app: checkout}
      annotations:
        stowage.dev/network-affinity: |
          [{"labelSelector": {"matchLabels": {"app": "db"}}, "maxLatency": "1ms", "minBandwidth": "1G", "weight": 20}]
    spec:
      priorityClassName: production
      containers:
        - {name: main, image: "shop/checkout:1.8", resources: {requests: {cpu: 750m, memory: 2Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer, namespace: shop}
spec:
  replicas: 8
  selector: {matchLabels: {app: mailer}}
  template:
    metadata: {labels: {app: mailer}}
    spec:
      containers:
        - {name: main, image: "shop/mailer:0.6", resources: {requests: {cpu: 600m, memory: 1536Mi}}}
---
# Pending: there is no Arm node.
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnailer, namespace: shop}
spec:
  selector: {matchLabels: {app: thumbnailer}}
  template:
    metadata: {labels: {app: thumbnailer}}
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      containers:
        - {name: main, image: "shop/thumbnailer:1.0", resources: {requests: {cpu: 1, memory: 1Gi}}}
---
# Pending: too big for the general nodes, and it does not tolerate the GPU nodes' taint.
apiVersion: v1
kind: Pod
metadata: {name: sales-report, namespace: shop}
spec:
  containers:
    - {name: main, image: "shop/reports:3.1", resources: {requests: {cpu: 1, memory: 48Gi}}}
---
# Gated until someone removes the gate.
apiVersion: v1
kind: Pod
metadata: {name: schema-migration, namespace: shop}
spec:
  schedulingGates: [{name: example.com/approval}]
  containers:
    - {name: main, image: "shop/web:2.4", resources: {requests: {cpu: 500m, memory: 512Mi}}}
