{{- include "lease-identity.prepare" . }}
{{- /* The two files are copies of the policies in components/injection-check and injection. */}}
{{- $objects := list }}

{{- if or .Values.injection.enabled .Values.holderRole.enabled }}
  {{- range regexSplit "(?m)^---" (.Files.Get "files/injection-check.yaml") -1 }}
    {{- $objects = append $objects (fromYaml .) }}
  {{- end }}
{{- end }}

{{- if .Values.injection.enabled }}
  {{- $documents := regexSplit "(?m)^---" (.Files.Get "files/injection.yaml") -1 }}
  {{- $policy := first $documents | fromYaml }}
  {{- $binding := last $documents | fromYaml }}
  {{- $objects = concat $objects (list $policy $binding) }}

  {{- $group := "admissionregistration.k8s.io" }}
  {{- $served := .Capabilities.APIVersions }}
  {{- if $served.Has (printf "%s/v1/MutatingAdmissionPolicy" $group) }}
  {{- else if $served.Has (printf "%s/v1beta1/MutatingAdmissionPolicy" $group) }}
    {{- range list $policy $binding }}{{ $_ := set . "apiVersion" (printf "%s/v1beta1" $group) }}{{ end }}
  {{- else if semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}
    {{- fail (printf "injection.enabled needs the API MutatingAdmissionPolicy, and this cluster (%s) does not serve it. It is on from Kubernetes 1.36, and can be turned on in 1.34. Leave injection.enabled off, and run `lease-identity inject` on your manifests. Without a cluster, give --kube-version=1.36.0, or --api-versions=%s/v1beta1/MutatingAdmissionPolicy" .Capabilities.KubeVersion.Version $group) }}
  {{- end }}

  {{- $args := list }}
  {{- range .Values.injection.extraArgs }}
    {{- $args = append $args (include "lease-identity.text" .) }}
  {{- end }}
  {{- with regexFind `(^|\s)(-n|--(namespace|group|listen|pod|pod-uid|container|server-container|probe)(=|\s|$)|--data(=|\s+)version=)` (join " " $args) }}
    {{- fail (printf "injection.extraArgs cannot have %s, because the injection sets it for each pod" (trim . | trimSuffix "=")) }}
  {{- end }}

  {{- /* JSON is also CEL. Each map must have values of one type. */}}
  {{- $resources := .Values.injection.resources | default dict }}
  {{- $settings := dict
    "image" (include "lease-identity.sidecarImage" .)
    "pullPolicy" (include "lease-identity.sidecarPullPolicy" .)
    "requests" (include "lease-identity.textMap" $resources.requests | fromYaml)
    "limits" (include "lease-identity.textMap" $resources.limits | fromYaml)
    "extraArgs" $args }}
  {{- range $policy.spec.variables }}
    {{- if hasKey $settings .name }}
      {{- $_ := set . "expression" (get $settings .name | toJson) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $prefix := include "lease-identity.fullname" . }}
{{- range $objects }}
  {{- $name := printf "%s%s.%s" $prefix (trimPrefix "lease-identity" .metadata.name) $.Release.Namespace }}
  {{- $_ := set . "metadata" (dict "name" $name "labels" (include "lease-identity.labels" (list $) | fromYaml)) }}
  {{- with .spec }}{{ if .policyName }}
    {{- $_ = set . "policyName" (printf "%s%s.%s" $prefix (trimPrefix "lease-identity" .policyName) $.Release.Namespace) }}
  {{- end }}{{ end }}
---
{{ toYaml . }}
{{- end }}
