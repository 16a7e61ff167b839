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
{{- range $flag, $instead := dict
  "group" "the value group"
  "expected" "the value expected"
  "events" "events.enabled"
  "all-namespaces" "clusterWide.enabled"
  "namespace" "helm's --namespace"
  "listen" "the chart's port, 8080" }}
  {{- $short := get (dict "all-namespaces" "|^-A" "namespace" "|^-n") $flag }}
  {{- range $.Values.extraArgs }}
    {{- if regexMatch (printf "^--%s(=|$)%s" $flag $short) . }}
      {{- fail (printf "extraArgs cannot have %s; use %s" . $instead) }}
    {{- end }}
  {{- end }}
  {{- range $.Values.extraEnv }}
    {{- if eq .name (printf "LEASE_IDENTITY_%s" ($flag | upper | replace "-" "_")) }}
      {{- fail (printf "extraEnv cannot have %s; use %s" .name $instead) }}
    {{- end }}
  {{- end }}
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
  {{- range keys (omit (.Values.global | default dict) "imagePullSecrets") }}
    {{- fail (printf "the chart does not read global.%s; see values.yaml for the names" .) }}
  {{- end }}
{{- end }}
