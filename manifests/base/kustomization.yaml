# Each resource sets its own namespace. A `namespace:` field here would also move the Role that
# components/apiservers needs in kube-system.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- rbac.yaml
- deployment.yaml
- disruption-budget.yaml
- service.yaml
