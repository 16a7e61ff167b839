# Uses every overlay option in docs/deploy.md at the same time.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: e2e-components
resources:
- ../../../manifests
components:
- ../../../manifests/components/apiservers
- ../../../manifests/components/evict-unready
- ../../../manifests/components/flow-schema
- ../../../manifests/components/network-policy
- ../fast
transformers:
- ../../../manifests/components/apiservers/keep-in-kube-system
images:
- name: lease-identity
  newTag: dev
replicas:
- name: lease-identity
  count: 2
- name: lease-identity-apiservers
  count: 1
patches:
- target: {kind: Deployment, name: lease-identity}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_GROUP, value: gateway}
