{{- include "lease-identity.prepare" . }}
{{- $name := include "lease-identity.fullname" . }}
{{- $account := include "lease-identity.serviceAccountName" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $account }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- include "lease-identity.textMap" . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create, update, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list, watch]
{{- if .Values.events.enabled }}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}
---
{{ include "lease-identity.binding" (list . "Role" $name .Release.Namespace $account) }}
{{- end }}
