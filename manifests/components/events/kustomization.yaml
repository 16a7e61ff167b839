# Posts Kubernetes Events about the members in our own namespace. cluster-wide/ includes Events.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Role, name: lease-identity}
  patch: |
    - op: add
      path: /rules/-
      value: {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
- target: {kind: Deployment, name: lease-identity}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_EVENTS, value: "true"}
