{{/*
Every template starts with this, because Helm promises no order among them. It changes .Values in
place: afterwards no value is null, and each of the chart's own settings is there.
*/}}
{{- define "lease-identity.prepare" -}}
{{- if not .Values.prepared -}}
  {{- $_ := set .Values "prepared" true -}}
  {{- /* Before the nulls go, so that a null can remove these. */ -}}
  {{- include "lease-identity.fill" (list .Values (include "lease-identity.resources" . | fromYaml)) -}}
  {{- /* The globals are shared with other charts. */ -}}
  {{- $_ = set .Values "global" (deepCopy (.Values.global | default dict)) -}}
  {{- include "lease-identity.dropNulls" .Values -}}
  {{- include "lease-identity.fill" (list .Values (include "lease-identity.settings" . | fromYaml)) -}}
  {{- $wanted := or .Values.clusterWide.enabled .Values.injection.enabled -}}
  {{- include "lease-identity.fill" (list .Values.holderRole (dict "enabled" $wanted)) -}}
{{- end -}}
{{- end }}

{{/* Helm has already removed `resources` if it was null. */}}
{{- define "lease-identity.resources" -}}
{{- if hasKey .Values "resources" }}
resources:
  limits: {memory: {{ if (.Values.clusterWide).enabled }}512Mi{{ else }}256Mi{{ end }}}
{{- end }}
injection:
  resources:
    requests: {cpu: 5m, memory: 48Mi}
    limits: {memory: 128Mi}
{{- end }}

{{/* What comes back after a null. It repeats values.yaml, which a template cannot read. */}}
{{- define "lease-identity.settings" -}}
image: {repository: lease-identity, pullPolicy: IfNotPresent}
replicaCount: 3
group: kube-apiserver
expected: auto
extraArgs: []
extraEnv: []
clusterWide: {enabled: false}
injection:
  enabled: false
  image: {}
  extraArgs: []
holderRole: {}
events: {enabled: false}
apiservers: {enabled: false, replicaCount: 2, expected: "", extraArgs: [], extraEnv: []}
prometheus:
  podmonitor: {enabled: false, interval: 30s, sidecars: true}
  rules: {enabled: false}
dashboard: {enabled: false}
networkPolicy: {enabled: false}
flowSchema: {enabled: false}
podDisruptionBudget: {enabled: true}
rbac: {create: true}
serviceAccount: {create: true}
{{- end }}

{{- define "lease-identity.dropNulls" -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- if kindIs "invalid" $value -}}
      {{- $_ := unset $ $key -}}
    {{- else if kindIs "slice" $value -}}
      {{- $kept := list -}}
      {{- range $value -}}
        {{- if not (kindIs "invalid" .) -}}
          {{- include "lease-identity.dropNulls" . }}{{ $kept = append $kept . -}}
        {{- end -}}
      {{- end -}}
      {{- $_ := set $ $key $kept -}}
    {{- else -}}
      {{- include "lease-identity.dropNulls" $value -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* (list MAP DEFAULTS). Helm's `merge` would also replace false and 0. */}}
{{- define "lease-identity.fill" -}}
{{- $map := first . -}}
{{- range $key, $default := last . -}}
  {{- if not (hasKey $map $key) -}}
    {{- $_ := set $map $key $default -}}
  {{- else if and (kindIs "map" $default) (kindIs "map" (get $map $key)) -}}
    {{- include "lease-identity.fill" (list (get $map $key) $default) -}}
  {{- end -}}
{{- end -}}
{{- end }}
