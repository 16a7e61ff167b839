{{- include "lease-identity.prepare" . }}
{{- if .Values.holderRole.enabled }}
{{- $version := .Capabilities.KubeVersion.Version }}
{{- if semverCompare "<1.30.0-0" $version }}
  {{- $value := ternary "clusterWide.enabled" "holderRole.enabled" .Values.clusterWide.enabled }}
  {{- fail (printf "%s needs Kubernetes 1.30 or later, but the version is %s; without a cluster, give it with --kube-version" $value $version) }}
{{- end }}

{{- /* Teams bind the role by its name, so a cluster has only one. Its first installer keeps it. */}}
{{- $found := lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "" "lease-identity-holder" }}
{{- $marks := dig "metadata" "annotations" dict $found }}
{{- $owner := list (get $marks "meta.helm.sh/release-namespace") (get $marks "meta.helm.sh/release-name") }}
{{- if or (not $found) (deepEqual $owner (list .Release.Namespace .Release.Name)) }}
{{- range regexSplit "(?m)^---" (.Files.Get "files/holder-role.yaml") -1 }}
{{- $object := fromYaml . }}
{{- if or $.Values.rbac.create (ne $object.kind "ClusterRole") }}
{{- $labels := include "lease-identity.labels" (list $ $object.metadata.labels) | fromYaml }}
{{- $_ := set $object.metadata "labels" $labels }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
