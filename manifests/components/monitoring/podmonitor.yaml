# It finds pods whether or not they are ready: in an API outage none is, and their metrics say why.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  # The job takes this pod label's value. LeaseIdentityDown looks for job="lease-identity".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
