{{- /* (list . NAME ACCOUNT ARGS): a pod that succeeds if `wait` does. */}}
{{- define "lease-identity.test" }}
{{- $root := first . }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "lease-identity.fullname" $root }}-{{ index . 1 }}
  namespace: {{ quote $root.Release.Namespace }}
  {{- /* With the name of the other pods, the Service would list this one too. */}}
  {{- $ours := dict "app.kubernetes.io/name" "lease-identity-test" }}
  labels: {{- include "lease-identity.labels" (list $root $root.Values.podLabels $ours) | nindent 4 }}
  annotations:
    # The pod stays until the next test, because `helm test --logs` reads it after it has ended.
    helm.sh/hook: test
spec:
  restartPolicy: Never
  serviceAccountName: {{ index . 2 | quote }}
  {{- include "lease-identity.podSettings" $root | nindent 2 }}
  containers:
  - {{ include "lease-identity.container" $root | indent 4 | trim }}
    args: {{ concat (list "wait" "--timeout=1m") (index . 3) | toJson }}
    resources:
      requests: {cpu: 10m, memory: 96Mi}
      limits: {memory: 192Mi}
{{- end }}

{{- /* A fixed count may be meant for other groups. Then it is enough if our own pods are live. */}}
{{- $expected := printf "%d-100000" (int .Values.replicaCount) }}
{{- if eq (toString .Values.expected) "auto" }}{{ $expected = "auto" }}{{ end }}
{{- $args := list "--namespace" .Release.Namespace "--group" .Values.group "--expected" $expected }}
{{- include "lease-identity.test" (list . "test" (include "lease-identity.serviceAccountName" .) $args) }}

{{- if .Values.apiservers.enabled }}
{{- $expected = include "lease-identity.text" .Values.apiservers.expected | default "1-100000" }}
{{- $account := printf "%s-apiservers" (include "lease-identity.fullname" .) }}
{{- include "lease-identity.test" (list . "test-apiservers" $account (list "--apiservers" "--expected" $expected)) }}
{{- end }}
