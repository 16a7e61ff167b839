apiVersion: v1
kind: ServiceAccount
metadata:
  name: lease-identity-apiservers
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lease-identity-apiservers
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lease-identity
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lease-identity-apiservers
  namespace: kube-system
  labels:
    app.kubernetes.io/name: lease-identity
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lease-identity-apiservers
subjects:
- kind: ServiceAccount
  name: lease-identity-apiservers
  namespace: kube-apiserver-lease
