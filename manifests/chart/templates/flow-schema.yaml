{{- include "lease-identity.prepare" . }}
{{- if .Values.flowSchema.enabled }}
{{- $name := printf "%s-heartbeats.%s" (include "lease-identity.fullname" .) .Release.Namespace }}
# A separate priority level, so that renewals do not wait behind other workloads, and cannot delay
# the control plane's leader election.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 5
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 16, handSize: 4, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  # Before the built-in `service-accounts` (9000), after the control plane's schemas (up to 900).
  matchingPrecedence: 1000
  priorityLevelConfiguration:
    name: {{ $name }}
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    # Every account in the namespace, so that `hold` sidecars are covered too.
    - kind: ServiceAccount
      serviceAccount:
        name: "*"
        namespace: {{ quote .Release.Namespace }}
    resourceRules:
    # Not list, watch or delete: a renewal must not wait while many Leases are collected.
    - verbs: [get, create, update]
      apiGroups: [coordination.k8s.io]
      resources: [leases]
      namespaces: ["*"]
{{- end }}
