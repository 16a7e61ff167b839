{{- /* Refuses the settings that values.schema.json cannot judge. This file makes no object. */ -}}

{{- if has .Release.Namespace (list "kube-system" "kube-node-lease") }}
  {{- fail (printf "cannot install in %s, because Kubernetes acts on the Leases there; use another namespace" .Release.Namespace) }}
{{- end }}

{{- $version := .Capabilities.KubeVersion.Version }}
{{- range $value, $oldest := dict "clusterWide" "1.30" "flowSchema" "1.29" }}
  {{- if and (get $.Values $value).enabled (semverCompare (printf "<%s.0-0" $oldest) $version) }}
    {{- fail (printf "%s.enabled needs Kubernetes %s or later, but the version is %s; without a cluster, give it with --kube-version" $value $oldest $version) }}
  {{- end }}
{{- end }}

{{- if not (or .Values.serviceAccount.create .Values.serviceAccount.name) }}
  {{- fail "serviceAccount.create is false, so set serviceAccount.name" }}
{{- end }}

{{- /* Labels, permissions, probes and tests depend on these settings, so the chart must know them. */}}
{{- $port := "the chart's port, 8080" }}
{{- $owned := dict
  "" (dict
    "group" "the value group"
    "expected" "the value expected"
    "events" "events.enabled"
    "all-namespaces" "clusterWide.enabled"
    "namespace" "helm's --namespace"
    "listen" $port)
  "apiservers." (dict "expected" "apiservers.expected" "listen" $port) }}
{{- range $prefix, $values := dict "" .Values "apiservers." .Values.apiservers }}
  {{- range $flag, $instead := get $owned $prefix }}
    {{- $short := get (dict "all-namespaces" "|^-A" "namespace" "|^-n") $flag }}
    {{- range $values.extraArgs }}
      {{- if regexMatch (printf "^--%s(=|$)%s" $flag $short) . }}
        {{- fail (printf "%sextraArgs cannot have %s; use %s" $prefix . $instead) }}
      {{- end }}
    {{- end }}
    {{- range $values.extraEnv }}
      {{- if eq .name (printf "LEASE_IDENTITY_%s" ($flag | upper | replace "-" "_")) }}
        {{- fail (printf "%sextraEnv cannot have %s; use %s" $prefix .name $instead) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $range := toString $values.expected | nospace | splitList "-" }}
  {{- if gt (first $range | atoi) (last $range | atoi) }}
    {{- fail (printf "in %sexpected, the minimum is over the maximum" $prefix) }}
  {{- end }}
{{- end }}

{{- if and .Values.clusterWide.enabled (ne (toString .Values.expected) "auto") }}
  {{- fail "with clusterWide.enabled, a fixed count would apply to every team's group; use expected=auto" }}
{{- end }}

{{- if regexMatch "^[0-9]" (include "lease-identity.fullname" .) }}
  {{- fail "the name of a Service must start with a letter; change the release's name, or set fullnameOverride" }}
{{- end }}

{{- range $value, $labels := dict
  "customLabels" .Values.customLabels
  "podLabels" .Values.podLabels
  "dashboard.labels" .Values.dashboard.labels
  "prometheus.podmonitor.labels" .Values.prometheus.podmonitor.labels
  "prometheus.rules.labels" .Values.prometheus.rules.labels }}
  {{- range list "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" "lease-identity/group" }}
    {{- if hasKey ($labels | default dict) . }}
      {{- fail (printf "%s cannot have %s, because the chart selects by that label" $value .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if hasKey (.Values.podAnnotations | default dict) "lease-identity/expected" }}
  {{- fail "podAnnotations cannot have lease-identity/expected; use the value expected" }}
{{- end }}

{{- /* A parent chart passes all its global values down, so the schema must allow any. */}}
{{- if .Chart.IsRoot }}
  {{- if hasKey .Values "enabled" }}
    {{- fail "the value enabled is only for the condition of a parent chart" }}
  {{- end }}
  {{- range keys (omit (.Values.global | default dict) "imagePullSecrets") }}
    {{- fail (printf "the chart does not read global.%s; see values.yaml for the names" .) }}
  {{- end }}
{{- end }}
