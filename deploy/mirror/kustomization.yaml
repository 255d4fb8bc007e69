# The whole service, following the cluster that it runs in. It needs the Secret that docs/guides/live.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stowage
resources:
  - namespace.yaml
  - rbac.yaml
  - topology-links.yaml
  - service.yaml
  - connect.yaml
labels:
  - pairs: {app.kubernetes.io/name: stowage}
    includeSelectors: true
patches:
  - path: hardening.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: stowage
    literals:
      - STOWAGE_DEMO=false
      - STOWAGE_LOG_FORMAT=json
images:
  # Build the Dockerfile, push it, and name it here with newName and newTag.
  - {name: stowage, newTag: 0.1.0}
