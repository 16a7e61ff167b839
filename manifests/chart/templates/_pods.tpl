{{/* What the operator, the apiserver observer and the tests have in common. */}}

{{- define "lease-identity.podSettings" -}}
# A Service named lease-identity-… would add LEASE_IDENTITY_… variables, which set flags.
enableServiceLinks: false
{{- $secrets := list }}
{{- range concat (.Values.imagePullSecrets | default list) (.Values.global.imagePullSecrets | default list) }}
  {{- if kindIs "string" . }}{{ $secrets = append $secrets . }}{{ else }}{{ $secrets = append $secrets .name }}{{ end }}
{{- end }}
{{- /* Server-side apply refuses a name that is there twice. */}}
{{- with $secrets | compact | uniq }}
imagePullSecrets:
  {{- range . }}
- name: {{ quote . }}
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
{{- $spread := (first .).Values.topologySpreadConstraints | default (list (dict
  "topologyKey" "kubernetes.io/hostname"
  "maxSkew" 1
  "whenUnsatisfiable" "ScheduleAnyway"
  "matchLabelKeys" (list "pod-template-hash"))) | deepCopy -}}
{{- range $spread }}{{ $_ := set . "maxSkew" (int .maxSkew) }}{{ end -}}
{{- include "lease-identity.selectOwnPods" (append . $spread) -}}
topologySpreadConstraints: {{- toYaml $spread | nindent 0 }}
{{- include "lease-identity.affinity" (append . (first .).Values.affinity) }}
{{- end }}

{{/* (list . COMPONENT AFFINITY) */}}
{{- define "lease-identity.affinity" -}}
{{- with last . | default dict | deepCopy }}
  {{- range pick . "podAffinity" "podAntiAffinity" }}
    {{- $terms := .requiredDuringSchedulingIgnoredDuringExecution | default list }}
    {{- range .preferredDuringSchedulingIgnoredDuringExecution }}
      {{- $terms = append $terms (.podAffinityTerm | default dict) }}
    {{- end }}
    {{- include "lease-identity.selectOwnPods" (append (initial $) $terms) }}
  {{- end }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* (list . COMPONENT TERMS): fills in each labelSelector that is left out. It would select no pod. */}}
{{- define "lease-identity.selectOwnPods" -}}
{{- $labels := include "lease-identity.selectorLabels" (first .) | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/component" (index . 1) -}}
{{- range last . -}}
  {{- if not (hasKey . "labelSelector") }}{{ $_ = set . "labelSelector" (dict "matchLabels" $labels) }}{{ end -}}
{{- end -}}
{{- end }}

{{- define "lease-identity.container" -}}
name: lease-identity
image: {{ include "lease-identity.image" (list . .Values.image) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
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
