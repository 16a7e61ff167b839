# Counts the cluster's real kube-apiservers, read-only.
# An overlay that sets `namespace:` must also list keep-in-kube-system/ under `transformers:`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
- deployment.yaml
