{{- include "lease-identity.prepare" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "lease-identity.fullname" . }}-metrics
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lease-identity.labels" (list .) | nindent 4 }}
spec:
  # Each pod is scraped separately, and the metrics of a pod that is not Ready matter most.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "lease-identity.selectorLabels" . | nindent 4 }}
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
