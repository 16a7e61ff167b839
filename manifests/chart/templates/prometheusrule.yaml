{{- include "lease-identity.prepare" . }}
{{- with .Values.prometheus.rules }}
{{- if .enabled }}
{{- $rules := $.Files.Get "files/rules.yaml" | replace `"kube-apiserver-lease"` (quote $.Release.Namespace) }}
{{- with .runbookUrl }}
  {{- $rules = replace "runbook_url: docs/alerts.md" (printf "runbook_url: %s" .) $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "lease-identity.fullname" $ | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list $ .labels) | nindent 4 }}
spec: {{- $rules | nindent 2 }}
{{- end }}
{{- end }}
