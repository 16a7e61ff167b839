{{- include "lease-identity.prepare" . }}
{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "lease-identity.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  {{- with pick .Values.podDisruptionBudget "minAvailable" "maxUnavailable" | default (dict "maxUnavailable" 1) }}
    {{- if eq (len .) 2 }}{{ fail "podDisruptionBudget takes minAvailable or maxUnavailable, not both" }}{{ end }}
  {{ keys . | first }}: {{ values . | first | include "lease-identity.text" }}
  {{- end }}
  {{- if semverCompare ">=1.27.0-0" .Capabilities.KubeVersion.Version }}
  # Pods that cannot renew are not Ready, and must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "lease-identity.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: operator
{{- end }}
