# kubectl apply -k manifests/     (docs/deploy.md has the options)
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- base
images:
- name: lease-identity
  newName: lease-identity
  newTag: dev
replicas:
- name: lease-identity
  count: 3
