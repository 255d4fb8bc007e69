apiVersion: v1
kind: Namespace
metadata: {name: monitoring}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: log-agent, namespace: monitoring}
spec:
  selector: {matchLabels: {app: log-agent}}
  template:
    metadata: {labels: {app: log-agent}}
    spec:
      priorityClassName: system-node-critical
      tolerations: [{operator: Exists}]
      containers:
        - {name: main, image: "monitoring/log-agent:3.2", resources: {requests: {cpu: 100m, memory: 512Mi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics, namespace: monitoring}
spec:
  replicas: 2
  selector: {matchLabels: {app: metrics}}
  template:
    metadata: {labels: {app: metrics}}
    spec:
      containers:
        - {name: main, image: "monitoring/metrics:2.1", resources: {requests: {cpu: 1500m, memory: 8Gi}}}
