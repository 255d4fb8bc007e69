# The Pending pod, with 14Gi of memory in place of 15Gi.
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: shop}
spec:
  containers:
    - {name: main, image: "shop/report:1", resources: {requests: {cpu: 1, memory: 14Gi}}}
