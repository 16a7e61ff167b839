apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lease-identity-injection-check
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-injection-check
  validationActions: [Deny]
