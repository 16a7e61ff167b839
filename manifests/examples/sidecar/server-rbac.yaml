apiVersion: v1
kind: ServiceAccount
metadata:
  name: checkout
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: checkout-identity
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: checkout-identity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: checkout-identity
subjects:
- kind: ServiceAccount
  name: checkout
