# This also finds pods that are not ready. During an API outage no pod is ready, and their metrics
# say why.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  # The job name is this pod label's value. LeaseIdentityDown looks for job="lease-identity".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
