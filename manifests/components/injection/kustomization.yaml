# Adds the sidecar to the pods that have the label lease-identity/inject. It needs Kubernetes 1.36,
# the component holder-role before it, and a patch that sets the image. See docs/injection.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- policy.yaml
configurations:
- binding-follows-policy.yaml
patches:
# This changes nothing. It fails without holder-role, whose check explains each refusal.
- patch: |
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata:
      name: lease-identity-injection-check
