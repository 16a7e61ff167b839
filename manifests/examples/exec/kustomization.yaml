apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- scheduler.yaml
images:
- name: lease-identity
  newName: lease-identity
  newTag: dev
