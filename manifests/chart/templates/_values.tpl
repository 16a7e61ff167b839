{{/*
Every template starts with this, because Helm promises no order among them. It changes .Values in
place: afterwards no value is null, and each of the chart's own settings is there.
*/}}
{{- define "lease-identity.prepare" -}}
{{- include "lease-identity.dropNulls" .Values -}}
{{- include "lease-identity.fill" (list .Values (include "lease-identity.settings" . | fromYaml)) -}}
{{- $wanted := or .Values.clusterWide.enabled .Values.injection.enabled -}}
{{- include "lease-identity.fill" (list .Values.holderRole (dict "enabled" $wanted)) -}}
{{- end }}

{{/* The defaults that come back after a null. A template cannot read values.yaml. */}}
{{- define "lease-identity.settings" -}}
clusterWide: {enabled: false}
injection:
  enabled: false
  image: {repository: "", tag: "", digest: "", pullPolicy: ""}
  extraArgs: []
holderRole: {}
{{- end }}

{{- define "lease-identity.dropNulls" -}}
{{- range $key, $value := . -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $ $key -}}
  {{- else if kindIs "map" $value -}}
    {{- include "lease-identity.dropNulls" $value -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* (list MAP DEFAULTS). Helm's `merge` would also replace false and 0. */}}
{{- define "lease-identity.fill" -}}
{{- $map := first . -}}
{{- range $key, $default := last . -}}
  {{- if not (hasKey $map $key) -}}
    {{- $_ := set $map $key $default -}}
  {{- else if kindIs "map" $default -}}
    {{- include "lease-identity.fill" (list (get $map $key) $default) -}}
  {{- end -}}
{{- end -}}
{{- end }}
