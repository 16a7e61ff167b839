apiVersion: v1
kind: Namespace
metadata:
  name: team
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: web
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lease-identity-holder}
subjects:
- {kind: ServiceAccount, name: web}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    lease-identity/group: web
spec:
  replicas: 1
  selector:
    matchLabels:
      lease-identity/group: web
  template:
    metadata:
      labels:
        lease-identity/group: web
    spec:
      serviceAccountName: web
      containers:
      - name: web
        image: lease-identity:dev
        args: [hold, --group=web, --data=version=1]
        env:
        - name: LEASE_IDENTITY_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: LEASE_IDENTITY_POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
