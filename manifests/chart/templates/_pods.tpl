{{/* What the operator, the apiserver observer and the tests have in common. */}}

{{- define "lease-identity.podSettings" -}}
# A Service named lease-identity-… would add LEASE_IDENTITY_… variables, which set flags.
enableServiceLinks: false
{{- with concat (.Values.imagePullSecrets | default list) ((.Values.global).imagePullSecrets | default list) }}
imagePullSecrets:
  {{- range . }}
- name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
  {{- end }}
{{- end }}
{{- with .Values.securityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- include "lease-identity.textMap" . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 0 }}
{{- end }}
{{- end }}

{{/* (list . COMPONENT) */}}
{{- define "lease-identity.placement" -}}
{{- $root := first . -}}
topologySpreadConstraints:
{{- with $root.Values.topologySpreadConstraints }}
{{ toYaml . }}
{{- else }}
- topologyKey: kubernetes.io/hostname
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  matchLabelKeys: [pod-template-hash]
  labelSelector:
    matchLabels:
      {{- include "lease-identity.selectorLabels" $root | nindent 6 }}
      app.kubernetes.io/component: {{ last . }}
{{- end }}
{{- with $root.Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "lease-identity.container" -}}
name: lease-identity
{{- with .Values.image }}
  {{- if .digest }}
image: {{ printf "%s@%s" .repository .digest | quote }}
  {{- else }}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
  {{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- with .Values.containerSecurityContext }}
securityContext: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "lease-identity.serving" -}}
ports:
- name: metrics
  containerPort: 8080
startupProbe:
  httpGet: {path: /livez, port: metrics}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /livez, port: metrics}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: metrics}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
