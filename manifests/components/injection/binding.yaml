apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: lease-identity-injection
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-injection
