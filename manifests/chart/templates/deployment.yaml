{{- include "lease-identity.prepare" . }}
{{- $ours := dict "app.kubernetes.io/component" "operator" "lease-identity/group" .Values.group }}
{{- $args := prepend .Values.extraArgs "run" }}
{{- /* The flag overrides the variable that sets the label pod. */}}
{{- if regexMatch " --label[= ]" (join " " $args) }}{{ $args = append $args "--label=pod=$(POD_NAME)" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "lease-identity.fullname" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list . $ours) | nindent 4 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  # A pod is Ready only after it holds a Lease, so a rollout never lowers the live count.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "lease-identity.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels: {{- include "lease-identity.labels" (list . .Values.podLabels $ours) | nindent 8 }}
      annotations:
        lease-identity/expected: {{ include "lease-identity.text" .Values.expected | quote }}
        {{- with .Values.podAnnotations }}
        {{- include "lease-identity.textMap" . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "lease-identity.serviceAccountName" . | quote }}
      {{- include "lease-identity.podSettings" . | nindent 6 }}
      {{- include "lease-identity.placement" (list . "operator") | nindent 6 }}
      containers:
      - {{ include "lease-identity.container" . | indent 8 | trim }}
        args: {{ toJson $args }}
        env:
        {{- /* Server-side apply refuses two variables of one name, and $(NAME) needs their order. */}}
        {{- $extra := .Values.extraEnv }}
        {{- range $variable := include "lease-identity.env" . | fromYamlArray }}
          {{- range $extra }}
            {{- if eq .name $variable.name }}{{ $variable = . }}{{ $extra = without $extra . }}{{ end }}
          {{- end }}
          {{- list $variable | toYaml | nindent 8 }}
        {{- end }}
        {{- with $extra }}{{ toYaml . | nindent 8 }}{{ end }}
        {{- include "lease-identity.serving" . | nindent 8 }}
        {{- with .Values.resources }}
        resources: {{- toYaml . | nindent 10 }}
        {{- end }}

{{- define "lease-identity.env" -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
- name: LEASE_IDENTITY_LABEL
  value: pod=$(POD_NAME)
- name: LEASE_IDENTITY_HOSTNAME
  valueFrom:
    fieldRef: {fieldPath: spec.nodeName}
- name: LEASE_IDENTITY_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
- name: LEASE_IDENTITY_EXPECTED
  valueFrom:
    fieldRef: {fieldPath: "metadata.annotations['lease-identity/expected']"}
- name: LEASE_IDENTITY_LISTEN
  value: ":8080"
- name: POD_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
- name: LEASE_IDENTITY_POD
  value: $(POD_NAMESPACE)/$(POD_NAME)
- name: LEASE_IDENTITY_POD_UID
  valueFrom:
    fieldRef: {fieldPath: metadata.uid}
- name: LEASE_IDENTITY_CONTAINER
  value: lease-identity
- name: LEASE_IDENTITY_PODS
  value: "true"
{{- if ne .Values.group "kube-apiserver" }}
- name: LEASE_IDENTITY_GROUP
  value: {{ quote .Values.group }}
{{- end }}
{{- if .Values.clusterWide.enabled }}
- name: LEASE_IDENTITY_ALL_NAMESPACES
  value: "true"
{{- end }}
{{- if or .Values.clusterWide.enabled .Values.events.enabled }}
- name: LEASE_IDENTITY_EVENTS
  value: "true"
{{- end }}
{{- end }}
