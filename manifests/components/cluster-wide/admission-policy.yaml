# Leader elections and nodes use Leases too. This keeps our ServiceAccount away from theirs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lease-identity
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      apiVersions: ["*"]
      resources: [leases]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  # kustomize cannot change an expression. So this finds the account in any namespace, and with any
  # prefix or suffix. It leaves out a team's account of that name, which has no cluster-wide rights.
  - name: our-account
    expression: |
      request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*lease-identity') && (
        authorizer.group('coordination.k8s.io').resource('leases').check('update').allowed() ||
        authorizer.group('coordination.k8s.io').resource('leases').check('delete').allowed()
      )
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
  name: lease-identity
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity
  validationActions: [Deny]
