{{- include "lease-identity.prepare" . }}
{{- /* The two files are copies of the policies in components/injection-check and injection. */}}
{{- $policies := dict }}

{{- if or .Values.injection.enabled .Values.holderRole.enabled }}
  {{- $_ := set $policies "injection-check" (.Files.Get "files/injection-check.yaml" | fromYaml) }}
{{- end }}

{{- if .Values.injection.enabled }}
  {{- $policy := .Files.Get "files/injection.yaml" | fromYaml }}
  {{- $_ := set $policies "injection" $policy }}

  {{- $group := "admissionregistration.k8s.io" }}
  {{- $served := .Capabilities.APIVersions }}
  {{- if $served.Has (printf "%s/v1/MutatingAdmissionPolicy" $group) }}
  {{- else if $served.Has (printf "%s/v1beta1/MutatingAdmissionPolicy" $group) }}
    {{- $_ := set $policy "apiVersion" (printf "%s/v1beta1" $group) }}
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
  {{- $resources := include "lease-identity.sidecarResources" . | fromYaml }}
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

{{- range $suffix, $policy := $policies }}
{{- $name := printf "%s-%s.%s" (include "lease-identity.fullname" $) $suffix $.Release.Namespace }}
---
apiVersion: {{ $policy.apiVersion }}
kind: {{ $policy.kind }}
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list $) | nindent 4 }}
spec: {{- toYaml $policy.spec | nindent 2 }}
---
apiVersion: {{ $policy.apiVersion }}
kind: {{ $policy.kind }}Binding
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list $) | nindent 4 }}
spec:
  policyName: {{ $name }}
  {{- if eq $policy.kind "ValidatingAdmissionPolicy" }}
  validationActions: [Deny]
  {{- end }}
{{- end }}
