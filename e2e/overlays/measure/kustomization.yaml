# Each command at its default timings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../../manifests
- ../../../manifests/examples/sidecar
components:
- ../../../manifests/components/apiservers
images:
- name: lease-identity
  newTag: dev
