{{/* (list . KIND NAME NAMESPACE ACCOUNT): binds a Role or a ClusterRole to one of our accounts. */}}
{{- define "lease-identity.binding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 2 | quote }}
  {{- with index . 3 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "lease-identity.labels" (list $root) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 | quote }}
subjects:
- kind: ServiceAccount
  name: {{ index . 4 | quote }}
  namespace: {{ quote $root.Release.Namespace }}
{{- end }}
