{{- include "lease-identity.prepare" . }}
{{- if .Values.clusterWide.enabled }}
{{- $name := include "lease-identity.clusterName" . }}
# Leader elections and nodes use Leases too. This keeps our ServiceAccount away from theirs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      apiVersions: ["*"]
      resources: [leases]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  - name: our-account
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "lease-identity.serviceAccountName" . }}'
  variables:
  - name: atHome
    expression: request.userInfo.username.split(':')[2] == request.namespace
  # The stored Lease decides. Otherwise an update could add our marks to any Lease.
  - name: lease
    expression: "request.operation == 'CREATE' ? object : oldObject"
  - name: labelled
    expression: |
      has(variables.lease.metadata.labels) && 'k8s.io/component' in variables.lease.metadata.labels
  - name: annotated
    expression: |
      has(variables.lease.metadata.annotations) &&
      'lease-identity/renew-interval' in variables.lease.metadata.annotations
  - name: roster
    expression: |
      has(variables.lease.metadata.labels) &&
      'lease-identity/owners-of' in variables.lease.metadata.labels
  validations:
  - expression: "!(request.namespace in ['kube-system', 'kube-node-lease'])"
    message: lease-identity may not change the Leases of Kubernetes itself
    reason: Forbidden
  # At home, a holder repairs its own Lease, and a group that the flags name is collected whole.
  - expression: |
      variables.atHome
        ? variables.labelled || variables.annotated || variables.roster
        : variables.labelled && variables.annotated
    message: lease-identity may change only its own Leases
    reason: Forbidden
  - expression: |
      variables.atHome || request.operation == 'DELETE' ||
      (request.operation == 'UPDATE' && (request.dryRun || object.spec == oldObject.spec))
    message: in other namespaces, lease-identity may not create, renew or take over a Lease
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
