# The sidecar example at the default timings, with five more members that hold their own Leases.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: e2e-crashes
resources:
- ../../../manifests/examples/sidecar
- workers.yaml
configMapGenerator:
- name: workers
  files: [worker.py]
images:
- name: lease-identity
  newTag: dev
