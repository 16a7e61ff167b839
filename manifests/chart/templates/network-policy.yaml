{{- include "lease-identity.prepare" . }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lease-identity.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lease-identity.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress: {{- .Values.networkPolicy.ingress | default list | toYaml | nindent 4 }}
  egress: {{- .Values.networkPolicy.egress | default list | toYaml | nindent 4 }}
---
# For `helm test` in a namespace that denies all other traffic.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lease-identity.fullname" . }}.test
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lease-identity.testSelector" . | nindent 6 }}
  policyTypes: [Egress]
  egress: {{- .Values.networkPolicy.egress | default list | toYaml | nindent 4 }}
{{- end }}
