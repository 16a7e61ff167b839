apiVersion: v1
kind: ServiceAccount
metadata:
  name: checkout
---
# The role is in ../../components/holder-role. Install that first.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: checkout-holder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lease-identity-holder}
subjects:
- {kind: ServiceAccount, name: checkout}
