{{- include "lease-identity.prepare" . }}
{{- with .Values.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lease-identity.fullname" $ }}-dashboard.{{ $.Release.Namespace }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "lease-identity.labels" (list $ .labels) | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- include "lease-identity.textMap" . | nindent 4 }}
  {{- end }}
data:
  lease-identity.json: | {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
