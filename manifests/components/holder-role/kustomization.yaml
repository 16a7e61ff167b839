# The role that lets a pod hold only its own Lease, and the policy that enforces it. It needs
# Kubernetes 1.30 or later. Install it once in a cluster, in an overlay or by itself:
#   kubectl apply -k manifests/components/holder-role
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- holder-role.yaml
components:
- ../injection-check
configurations:
- binding-follows-policy.yaml
