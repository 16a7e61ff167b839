# Use this in place of `injection` on Kubernetes 1.34 and 1.35, where the API is in beta.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
- ../injection
patches:
- target: {kind: "MutatingAdmissionPolicy(Binding)?", name: lease-identity-injection}
  patch: |
    - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}
