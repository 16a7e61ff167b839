{{/* (list . IMAGE): the full reference. */}}
{{- define "lease-identity.image" -}}
{{- $root := first . -}}
{{- $image := last . -}}
{{- with ($root.Values.global).imageRegistry }}{{ . }}/{{ end -}}
{{ $image.repository }}
{{- with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default $root.Chart.AppVersion }}{{ end -}}
{{- end }}

{{- define "lease-identity.sidecarImage" -}}
{{- include "lease-identity.prepare" . -}}
{{- $image := deepCopy .Values.image -}}
{{- with .Values.injection.image -}}
  {{- /* The chart's digest names the chart's image, and no other. */ -}}
  {{- if or .repository .tag }}{{ $_ := unset $image "digest" }}{{ end -}}
  {{- range $key, $value := . }}{{ if $value }}{{ $_ := set $image $key $value }}{{ end }}{{ end -}}
{{- end -}}
{{ include "lease-identity.image" (list . $image) }}
{{- end }}

{{- define "lease-identity.sidecarPullPolicy" -}}
{{- include "lease-identity.prepare" . -}}
{{ .Values.injection.image.pullPolicy | default .Values.image.pullPolicy }}
{{- end }}

{{- define "lease-identity.sidecarResources" -}}
{{- include "lease-identity.prepare" . -}}
{{ .Values.injection.resources | default dict | toYaml }}
{{- end }}
