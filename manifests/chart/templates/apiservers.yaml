{{- include "lease-identity.prepare" . }}
{{- if .Values.apiservers.enabled }}
{{- $name := printf "%s-apiservers" (include "lease-identity.fullname" .) }}
{{- $role := printf "%s.%s" $name .Release.Namespace }}
{{- $ours := dict "app.kubernetes.io/component" "apiservers" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  namespace: kube-system
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, watch]
---
{{ include "lease-identity.binding" (list . "Role" $role "kube-system" $name) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list . $ours) | nindent 4 }}
spec:
  replicas: {{ int .Values.apiservers.replicaCount }}
  selector:
    matchLabels:
      {{- include "lease-identity.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: apiservers
  template:
    metadata:
      labels: {{- include "lease-identity.labels" (list . .Values.podLabels $ours) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "lease-identity.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "lease-identity.podSettings" . | nindent 6 }}
      {{- include "lease-identity.placement" (list . "apiservers") | nindent 6 }}
      containers:
      - {{ include "lease-identity.container" . | indent 8 | trim }}
        args: {{ concat (list "observe" "--apiservers") .Values.apiservers.extraArgs | toJson }}
        env:
        - name: LEASE_IDENTITY_EXPECTED
          value: {{ include "lease-identity.text" .Values.apiservers.expected | quote }}
        - name: LEASE_IDENTITY_LISTEN
          value: ":8080"
        {{- with .Values.apiservers.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- include "lease-identity.serving" . | nindent 8 }}
        {{- with .Values.apiservers.resources }}
        resources: {{- toYaml . | nindent 10 }}
        {{- end }}
{{- end }}
