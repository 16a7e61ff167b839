apiVersion: builtin
kind: PatchTransformer
metadata:
  name: move-the-role-back
target:
  kind: Role|RoleBinding
  name: lease-identity-apiservers
patch: |
  - {op: replace, path: /metadata/namespace, value: kube-system}
---
# kustomize updates the subject of a binding only if both are in the same namespace.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: follow-the-service-account
replacements:
- source: {kind: ServiceAccount, name: lease-identity-apiservers, fieldPath: metadata.namespace}
  targets:
  - select: {kind: RoleBinding, name: lease-identity-apiservers}
    fieldPaths: [subjects.0.namespace]
