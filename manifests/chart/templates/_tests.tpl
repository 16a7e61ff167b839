{{/* With the name of the other pods, the Service would list a test pod too. */}}
{{- define "lease-identity.testSelector" -}}
app.kubernetes.io/name: lease-identity-test
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* (list . COMPONENT ACCOUNT ARGS): the spec of a pod that runs once, set up as that component's are. */}}
{{- define "lease-identity.testSpec" -}}
{{- $root := first . -}}
{{- $component := index . 1 -}}
{{- $values := ternary $root.Values $root.Values.apiservers (eq $component "operator") -}}
restartPolicy: Never
serviceAccountName: {{ index . 2 | quote }}
{{ include "lease-identity.podSettings" $root }}
{{- /* With one pod on each node, a rule that keeps pods apart would leave no node for this one. */}}
{{- include "lease-identity.affinity" (list $root $component (omit ($root.Values.affinity | default dict) "podAntiAffinity")) }}
containers:
- {{ include "lease-identity.container" $root | indent 2 | trim }}
  args: {{ last . | toJson }}
  {{- with $values.extraEnv }}
  env: {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with $values.resources }}
  resources: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "lease-identity.testLabels" -}}
{{ include "lease-identity.labels" (list . .Values.podLabels (include "lease-identity.testSelector" . | fromYaml)) }}
{{- end }}
