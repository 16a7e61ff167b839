# Counts and collects every group in the cluster, and posts Events. It needs Kubernetes 1.30 or
# later, for the admission policy.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- admission-policy.yaml
- rbac.yaml
configurations:
- binding-follows-policy.yaml
patches:
- target: {kind: Deployment, name: lease-identity}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_ALL_NAMESPACES, value: "true"}
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_EVENTS, value: "true"}
    # Enough for the limits on Leases and pods.
    - {op: add, path: /spec/template/spec/containers/0/resources/limits/memory, value: 512Mi}
# This has an effect only if the monitoring component is listed before this one.
- target: {kind: PodMonitor, name: lease-identity-sidecars}
  patch: |
    - {op: add, path: /spec/namespaceSelector, value: {any: true}}
