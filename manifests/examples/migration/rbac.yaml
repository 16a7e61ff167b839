apiVersion: v1
kind: ServiceAccount
metadata:
  name: migration
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: migration-gate
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list]
# Only for `require`, which writes the Lease GROUP.requirements. RBAC sees no name in a POST, so
# keep the empty one. A rule with no names would free this account from the policy for holders.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: ["", checkout.requirements]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [checkout.requirements]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: migration-gate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: migration-gate
subjects:
- kind: ServiceAccount
  name: migration
