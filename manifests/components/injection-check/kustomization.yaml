# Refuses a pod that asks for the sidecar and would run without it. holder-role includes this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- policy.yaml
configurations:
- binding-follows-policy.yaml
