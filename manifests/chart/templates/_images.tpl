{{/*
(list . IMAGE): the full reference. global.imageRegistry replaces the repository's registry.
Rancher adds its own without being asked, so that one is only for a repository that names none.
*/}}
{{- define "lease-identity.image" -}}
{{- $root := first . -}}
{{- $image := last . -}}
{{- $global := $root.Values.global -}}
{{- $repository := $image.repository -}}
{{- $path := regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $repository "" -}}
{{- $registry := $global.imageRegistry -}}
{{- if eq $path $repository -}}
  {{- $registry = coalesce $registry ($global.cattle).systemDefaultRegistry $global.systemDefaultRegistry -}}
{{- end -}}
{{- with $registry -}}
  {{- $prefix := printf "%s/" (trimSuffix "/" .) -}}
  {{- if not (hasPrefix $prefix $repository) }}{{ $repository = print $prefix $path }}{{ end -}}
{{- end -}}
{{ $repository }}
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
