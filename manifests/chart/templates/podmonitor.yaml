{{- include "lease-identity.prepare" . }}
{{- with .Values.prometheus.podmonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lease-identity.fullname" $ | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list $ .labels) | nindent 4 }}
spec:
  # LeaseIdentityDown looks for job="lease-identity", whatever the release's name is.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "lease-identity.selectorLabels" $ | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
    interval: {{ .interval }}
{{- if .sidecars }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "lease-identity.fullname" $ }}-sidecars
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list $ .labels) | nindent 4 }}
spec:
  {{- if $.Values.clusterWide.enabled }}
  namespaceSelector:
    any: true
  {{- end }}
  selector:
    matchExpressions:
    - {key: lease-identity/group, operator: Exists}
  podMetricsEndpoints:
  - port: lease-metrics
    interval: {{ .interval }}
    # In the job lease-identity, sidecars would hide LeaseIdentityDown.
    relabelings:
    - {action: replace, targetLabel: job, replacement: lease-identity-sidecars}
{{- end }}
{{- end }}
{{- end }}
