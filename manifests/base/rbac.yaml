apiVersion: v1
kind: ServiceAccount
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
# For --pods. Without this rule, no missing pod is named, and a crash shows later.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
# For --expected auto. Without this rule, there is no expected count.
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lease-identity
subjects:
- kind: ServiceAccount
  name: lease-identity
  namespace: kube-apiserver-lease
