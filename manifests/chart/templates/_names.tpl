{{/* Names and labels. They keep two releases apart. */}}

{{/* At most 55 characters, so that the Service's name fits in 63. */}}
{{- define "lease-identity.fullname" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- $chart := .Values.nameOverride | default "lease-identity" -}}
{{- if not (contains $chart $name) -}}
  {{- $name = printf "%s-%s" $name $chart -}}
{{- end -}}
{{- if gt (len $name) 55 -}}
  {{- $name = printf "%s-%s" (trunc 46 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- .Values.fullnameOverride | default $name -}}
{{- end }}

{{/* For an object outside the release's namespace. A namespace has no dot, so this is unique. */}}
{{- define "lease-identity.clusterName" -}}
{{ include "lease-identity.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "lease-identity.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "lease-identity.fullname" .) }}
{{- end }}

{{- define "lease-identity.selectorLabels" -}}
app.kubernetes.io/name: lease-identity
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* (list . MAP...): the labels of every object, and those in the maps. */}}
{{- define "lease-identity.labels" -}}
{{- $root := first . -}}
{{- $labels := dict
  "app.kubernetes.io/name" "lease-identity"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "lease-identity-%s" $root.Chart.Version | replace "+" "_") -}}
{{- range prepend (rest .) $root.Values.customLabels -}}
  {{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- end -}}
{{ include "lease-identity.textMap" $labels }}
{{- end }}

{{/* YAML and --set turn 1 and true into other types. toString would write a large number as 1e+06. */}}
{{- define "lease-identity.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{- define "lease-identity.textMap" -}}
{{- $texts := dict -}}
{{- range $key, $value := . }}{{ $_ := set $texts $key (include "lease-identity.text" $value) }}{{ end -}}
{{ toYaml $texts }}
{{- end }}
