# A server that is counted without changing its code, and the collectors that count it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lease-identity-example
resources:
- ../../base
- server-rbac.yaml
- server.yaml
patches:
- path: collectors.yaml
configMapGenerator:
- name: checkout
  files: [server.py]
images:
- name: lease-identity
  newName: lease-identity
  newTag: dev
replicas:
- name: checkout
  count: 2
- name: lease-identity
  count: 2
# With --watch-group, the expected count is the number of servers, not the number of collectors.
replacements:
- source: {kind: Deployment, name: checkout, fieldPath: spec.replicas}
  targets:
  - select: {kind: Deployment, name: lease-identity}
    fieldPaths: [spec.template.metadata.annotations.lease-identity/expected]
