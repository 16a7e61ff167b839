# Pods that cannot renew are not Ready. With this, they do not block a node drain.
# It needs Kubernetes 1.27 or later, so it is not in the base.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: PodDisruptionBudget, name: lease-identity}
  patch: |
    - {op: add, path: /spec/unhealthyPodEvictionPolicy, value: AlwaysAllow}
