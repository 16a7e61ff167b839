apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lease-identity
  labels:
    app.kubernetes.io/name: lease-identity
rules:
# RBAC cannot select by annotation, so admission-policy.yaml confines these writes.
# get and update are for down notes, and patch is for dry-run renewals.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, update, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lease-identity
  labels:
    app.kubernetes.io/name: lease-identity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lease-identity
subjects:
- kind: ServiceAccount
  name: lease-identity
  namespace: kube-apiserver-lease
