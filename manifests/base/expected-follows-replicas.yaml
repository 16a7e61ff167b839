# Makes kustomize's `replicas` set the expected count as well. Unlike a replacement,
# this also works for the `replicas` of every overlay.
replicas:
- kind: Deployment
  path: spec/template/metadata/annotations/lease-identity\/expected
