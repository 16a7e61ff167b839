apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../../manifests/examples/sidecar
components:
- ../fast
patches:
- target: {kind: Deployment, name: checkout}
  patch: |
    - op: add
      path: /spec/template/spec/initContainers/0/env/-
      value: {name: LEASE_IDENTITY_RENEW_INTERVAL, value: 2s}
    # An old server goes on running after its Deployment has stopped counting it.
    - op: add
      path: /spec/template/spec/containers/0/lifecycle
      value: {preStop: {exec: {command: [sleep, "4"]}}}
