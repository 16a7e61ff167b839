{{- include "lease-identity.prepare" . }}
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

{{- if and .Chart.IsRoot (hasKey .Values "enabled") }}
  {{- fail "the value enabled is only for the condition of a parent chart" }}
{{- end }}

{{- /* The API would refuse the pods only when the other objects are installed. */}}
{{- range $prefix, $values := dict "" .Values "apiservers." .Values.apiservers "injection." .Values.injection }}
  {{- range $name, $limit := ($values.resources).limits }}
    {{- $request := get ($values.resources.requests | default dict) $name | default 0 }}
    {{- if gt (include "lease-identity.amount" $request | float64) (include "lease-identity.amount" $limit | float64) }}
      {{- fail (printf "%sresources.requests.%s is %v, which is over the limit of %v; raise %sresources.limits.%s, or set it to null" $prefix $name $request $limit $prefix $name) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* A quantity, such as 500m or 1Gi, as a number. */}}
{{- define "lease-identity.amount" }}
  {{- $unit := regexFind "[a-zA-Z]*$" (toString .) }}
  {{- $units := dict "" 1 "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18
    "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
  {{- mulf (toString . | trimSuffix $unit) (get $units $unit) }}
{{- end }}
