{{- include "lease-identity.prepare" . }}
# Helm never deletes test pods. This Job adopts them, so that they go when Helm deletes the Job.
# It starts no pod, so an uninstall does not wait for an image or a node.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "lease-identity.fullname" . }}-cleanup
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  completions: 0
  parallelism: 0
  # For tools that apply hooks as plain objects, and could not change this one later.
  ttlSecondsAfterFinished: 60
  manualSelector: true
  selector:
    matchLabels: {{- include "lease-identity.testSelector" . | nindent 6 }}
  # Admission judges the template all the same.
  template:
    metadata:
      labels: {{- include "lease-identity.testLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- include "lease-identity.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      {{- $account := include "lease-identity.serviceAccountName" . }}
      {{- include "lease-identity.testSpec" (list . "operator" $account (list "--version")) | nindent 6 }}
