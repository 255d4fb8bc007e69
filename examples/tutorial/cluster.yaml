# The cluster of docs/tutorial.md: four nodes in three zones, a web tier, a database and one Pending pod.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}
    status: &size
      allocatable: {cpu: 4, memory: 16Gi, pods: 110}
  - apiVersion: v1
    kind: Node
    metadata: {name: a2, labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a}}
    status: *size
  - apiVersion: v1
    kind: Node
    metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}
    status: *size
  - apiVersion: v1
    kind: Node
    metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c}}
    status: *size

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      replicas: 3
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: &web
          affinity:
            podAntiAffinity:  # At most one replica in each zone.
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: topology.kubernetes.io/zone
                  labelSelector: {matchLabels: {app: web}}
          containers:
            - {name: web, image: "shop/web:1", resources: {requests: {cpu: 1, memory: 2Gi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-a, namespace: shop, labels: {app: web}}
    spec: {<<: *web, nodeName: a1}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-b, namespace: shop, labels: {app: web}}
    spec: {<<: *web, nodeName: b1}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web-c, namespace: shop, labels: {app: web}}
    spec: {<<: *web, nodeName: c1}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec:
      maxUnavailable: 1
      selector: {matchLabels: {app: web}}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop}
    spec:
      replicas: 1
      serviceName: db
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}}
        spec: &db
          containers:
            - {name: db, image: "postgres:17", resources: {requests: {cpu: 2, memory: 8Gi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: db-0, namespace: shop, labels: {app: db}}
    spec: {<<: *db, nodeName: a2}

  - apiVersion: v1
    kind: Pod
    metadata: {name: report, namespace: shop}
    spec:
      containers:
        - {name: main, image: "shop/report:1", resources: {requests: {cpu: 1, memory: 15Gi}}}
