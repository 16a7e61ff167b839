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
