{{- include "lease-identity.prepare" . }}

{{- /* (list . NAME COMPONENT ACCOUNT ARGS): a pod that succeeds if `wait` does. */}}
{{- define "lease-identity.test" }}
{{- $root := first . }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "lease-identity.fullname" $root }}-{{ index . 1 }}
  namespace: {{ quote $root.Release.Namespace }}
  labels: {{- include "lease-identity.testLabels" $root | nindent 4 }}
  # It has no delete policy, because `helm test --logs` reads the pod after it has ended.
  annotations:
    {{- merge (dict "helm.sh/hook" "test") ($root.Values.podAnnotations | default dict) | include "lease-identity.textMap" | nindent 4 }}
spec:
  {{- $args := concat (list "wait" "--timeout=1m") (last .) }}
  {{- include "lease-identity.testSpec" (list $root (index . 2) (index . 3) $args) | nindent 2 }}
{{- end }}

{{- /* A fixed count may be meant for other groups. Then it is enough if our own pods are live. */}}
{{- $expected := printf "%d-100000" (int .Values.replicaCount) }}
{{- if eq (toString .Values.expected) "auto" }}{{ $expected = "auto" }}{{ end }}
{{- $args := list "--namespace" .Release.Namespace "--group" .Values.group "--expected" $expected }}
{{- include "lease-identity.test" (list . "test" "operator" (include "lease-identity.serviceAccountName" .) $args) }}

{{- if .Values.apiservers.enabled }}
{{- $expected = include "lease-identity.text" .Values.apiservers.expected | default "1-100000" }}
{{- $account := printf "%s-apiservers" (include "lease-identity.fullname" .) }}
{{- include "lease-identity.test" (list . "test-apiservers" "apiservers" $account (list "--apiservers" "--expected" $expected)) }}
{{- end }}
