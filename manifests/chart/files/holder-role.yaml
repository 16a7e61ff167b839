# One file, because without its policy the role would let a pod change any Lease in its namespace.
# manifests/components/holder-role and manifests/chart/files have the same copy.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lease-identity-holder
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  failurePolicy: Fail
  matchConstraints:
    # It never sees the Leases of nodes or of the control plane.
    namespaceSelector:
      matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      apiVersions: ["*"]
      resources: [leases]
      operations: [CREATE, UPDATE, DELETE]
  # Renewals end here, which costs less: a pod's renewal of its own Lease, and any write by an
  # account that has `create` from another role.
  matchConditions:
  - name: not-a-renewal
    expression: |
      !(
        request.operation == 'UPDATE' &&
        !request.name.endsWith('.owners') && !request.name.endsWith('.requirements') &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        oldObject.metadata.?annotations[?'lease-identity/writer'].orValue('').split(':') == [
          request.userInfo.username.replace('system:serviceaccount:' + request.namespace + ':', ''),
          request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].orValue([':'])[0]
        ] &&
        ['lease-identity/writer', 'lease-identity/pod', 'lease-identity/pod-uid'].all(key,
          object.metadata.?annotations[?key] == oldObject.metadata.?annotations[?key])
      ) &&
      !authorizer.group('coordination.k8s.io').resource('leases').namespace(request.namespace)
        .name((object == null ? oldObject : object).metadata.name).check('create').allowed()
  variables:
  - name: name
    expression: "string((object == null ? oldObject : object).metadata.name)"

  # Of the other callers, those with our role are confined, unless they may patch this Lease.
  - name: mayPatch
    expression: |
      authorizer.group('coordination.k8s.io').resource('leases').namespace(request.namespace)
        .name(variables.name).check('patch').allowed()
  - name: hasRole
    expression: |
      authorizer.group('coordination.k8s.io').resource('leases').namespace(request.namespace)
        .check('hold-own').allowed()
  - name: exempt
    expression: "!variables.hasRole || variables.mayPatch"

  # The caller. A name has its namespace in front if that is not the Lease's.
  - name: user
    expression: request.userInfo.username.split(':')
  - name: isPod
    expression: |
      request.userInfo.username.startsWith('system:serviceaccount:') &&
      request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].hasValue()
  - name: home
    expression: "variables.user[2] == request.namespace ? '' : variables.user[2] + '/'"
  - name: pod
    expression: variables.home + request.userInfo.extra['authentication.kubernetes.io/pod-name'][0]
  - name: account
    expression: variables.home + variables.user[3]
  - name: writer
    expression: variables.account + ':' + variables.pod

  # The Lease. Its kind and its group follow from its name, which nobody can change.
  - name: isMember
    expression: variables.name.matches('-([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z2-7]{26})$')
  - name: isRoster
    expression: variables.name.endsWith('.owners')
  - name: isRecord
    expression: variables.name.endsWith('.requirements')
  - name: group
    expression: |
      variables.name.substring(0, size(variables.name) - size(
        variables.name.find('(-[-0-9a-f]{36}|-[a-z2-7]{26}|[.]owners|[.]requirements)$')))
  - name: groupLabel
    expression: |
      variables.isRoster ? 'lease-identity/owners-of' :
      variables.isRecord ? 'lease-identity/requirements-of' : 'k8s.io/component'
  - name: labels
    expression: "dyn(object.metadata.?labels.orValue({}))"
  - name: oldLabels
    expression: "dyn(oldObject == null ? {} : oldObject.metadata.?labels.orValue({}))"
  - name: annotations
    expression: "dyn(object.metadata.?annotations.orValue({}))"
  - name: oldAnnotations
    expression: "dyn(oldObject == null ? {} : oldObject.metadata.?annotations.orValue({}))"
  - name: newWriter
    expression: string(variables.annotations[?'lease-identity/writer'].orValue(''))
  - name: oldWriter
    expression: string(variables.oldAnnotations[?'lease-identity/writer'].orValue(''))

  # Whose the stored Lease is. By default, a pod's hostname is its name.
  - name: owners
    expression: |
      [
        variables.oldWriter.find('[^:]*$'),
        string(variables.oldAnnotations[?'lease-identity/pod']
          .or(variables.oldAnnotations[?'lease-identity/hostname']).orValue(''))
      ].filter(name, name != '')
  # A holder wrote it, but it names nobody. So its holder can repair it after an edit.
  - name: isUnclaimed
    expression: |
      size(variables.owners) == 0 && oldObject.metadata.?managedFields.orValue([])
        .exists(entry, entry.?manager.orValue('') == 'lease-identity')
  # The token has no labels. So a group is the pods of one workload, whose names differ only in what
  # their controller adds, and the pods of one ServiceAccount other than `default`.
  - name: workloads
    expression: |
      ([variables.pod] + variables.owners).map(name, name.substring(0, size(name) - size(name.find(
        '-[0-9]+$|(-[4-9bcdf]{6,10}-|-[0-9]{8,}-|-[4-9bcdf]{0,10})?[bcdfghj-np-tv-xz24-9]{5}$'))))
  - name: isOfGroup
    expression: |
      variables.workloads.lastIndexOf(variables.workloads[0]) > 0 ||
      (variables.user[3] != 'default' && variables.oldWriter.startsWith(variables.account + ':'))

  - name: advice
    expression: |
      '; if this account needs more, run `kubectl -n ' + request.namespace + ' create rolebinding ' +
      (request.userInfo.username.startsWith('system:serviceaccount:')
        ? variables.user[3] + '-leases --serviceaccount=' + variables.user[2] + ':' + variables.user[3]
        : 'user-leases --user=' + request.userInfo.username) +
      ' --clusterrole=lease-identity-unconfined`'
  validations:
  - expression: variables.isMember || variables.isRoster || variables.isRecord || variables.exempt
    messageExpression: "'a holder may write only its own Lease' + variables.advice"
    reason: Forbidden
  - expression: variables.isPod || variables.exempt
    messageExpression: "'the token is not bound to a pod' + variables.advice"
    reason: Forbidden

  # A member's Lease. Only one with a stable id can pass to another pod.
  - expression: |
      !variables.isMember || oldObject == null || variables.pod in variables.owners ||
      (object != null && (
        variables.isUnclaimed || (variables.name.matches('-[a-z2-7]{26}$') && variables.isOfGroup)
      )) || variables.exempt
    messageExpression: "'the Lease belongs to another pod' + variables.advice"
    reason: Forbidden
  # After a takeover, release 0.2 keeps the `writer` of its predecessor.
  - expression: |
      !variables.isMember || object == null || (
        variables.newWriter in [variables.writer, variables.oldWriter] &&
        variables.annotations[?'lease-identity/pod'].orValue(
          variables.newWriter == variables.writer
            ? variables.pod : variables.annotations[?'lease-identity/hostname'].orValue('')
        ) == variables.pod &&
        (!('lease-identity/pod-uid' in variables.annotations) || variables.annotations['lease-identity/pod-uid']
          in request.userInfo.extra['authentication.kubernetes.io/pod-uid'])
      ) || variables.exempt
    message: the Lease must name the pod that writes it; set --pod and --pod-uid to that pod
    reason: Forbidden

  # The roster belongs to the group of the pod that it names first. Nobody needs to delete it.
  - expression: |
      !variables.isRoster || (object != null && (
        oldObject == null || variables.isUnclaimed
          ? variables.newWriter == variables.writer
          : variables.newWriter == variables.oldWriter && variables.isOfGroup
      )) || variables.exempt
    messageExpression: |
      'only the workload or ServiceAccount that made a roster may update it' + variables.advice
    reason: Forbidden

  # A holder clears what a `require` left when it died. At worst, a `require` must try again.
  - expression: |
      !variables.isRecord || (
        request.operation == 'UPDATE' && object.?spec == oldObject.?spec &&
        variables.oldLabels.all(key, key in variables.labels) &&
        variables.labels.all(key,
          key == variables.groupLabel || variables.labels[?key] == variables.oldLabels[?key]) &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        size(variables.annotations) == size(variables.oldAnnotations) - 1 &&
        variables.oldAnnotations.all(key, key == 'lease-identity/pending-requirements'
          ? !(key in variables.annotations) : variables.annotations[?key] == variables.oldAnnotations[?key]) &&
        'lease-identity/pending-requirements' in variables.oldAnnotations
      ) || variables.exempt
    messageExpression: "'a holder may not change requirements' + variables.advice"
    reason: Forbidden

  # Readers find Leases by these labels.
  - expression: |
      object == null ||
      ['k8s.io/component', 'lease-identity/owners-of', 'lease-identity/requirements-of'].all(key,
        key == variables.groupLabel
          ? variables.labels[?key].orValue('') == variables.group
          : !(key in variables.labels) || variables.labels[?key] == variables.oldLabels[?key]
      ) || variables.exempt
    message: the labels of the Lease must agree with its name
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lease-identity-holder
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-holder
  validationActions: [Deny]
---
# Keeps the role out of the two namespaces that the policy above leaves alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lease-identity-holder-bindings
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [rolebindings, clusterrolebindings]
      operations: [CREATE]  # The role of a binding never changes.
  matchConditions:
  - name: our-role  # With any prefix or suffix from kustomize.
    expression: |
      object.roleRef.kind == 'ClusterRole' && object.roleRef.name.contains('lease-identity-holder')
  validations:
  - expression: "!(request.?namespace.orValue('') in ['', 'kube-system', 'kube-node-lease'])"
    message: >-
      this would let pods change the Leases of Kubernetes itself;
      bind lease-identity-holder with a RoleBinding, outside kube-system and kube-node-lease
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lease-identity-holder-bindings
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  policyName: lease-identity-holder-bindings
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lease-identity-holder
  labels:
    app.kubernetes.io/name: lease-identity
    # To bind a role, a namespace's admin must have all its verbs. It lacks only `hold-own`.
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
# `hold-own` allows no request. It tells the policy who has this role.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, update, delete, hold-own]
# Keep the empty name. RBAC sees no name in a POST, so this allows every POST. But the policy asks
# about `create` with the Lease's name, and so it learns whether another role allows that.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [""]
  verbs: [create]
---
# For an account that the policy confines, and that must write other Leases too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lease-identity-unconfined
  labels:
    app.kubernetes.io/name: lease-identity
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, patch, delete]
---
# `view` already has the pods and workloads that `status` reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lease-identity-view
  labels:
    app.kubernetes.io/name: lease-identity
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch]
