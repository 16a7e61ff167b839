{{- include "lease-identity.prepare" . }}
{{- if and .Values.clusterWide.enabled .Values.rbac.create }}
{{- $name := include "lease-identity.clusterName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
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
{{ include "lease-identity.binding" (list . "ClusterRole" $name "" (include "lease-identity.serviceAccountName" .)) }}
{{- end }}
