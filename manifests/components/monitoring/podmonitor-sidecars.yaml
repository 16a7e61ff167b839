# The members' own metrics. Prometheus also finds the ports of init containers, and so those of
# native sidecars. The cluster-wide component extends this to every namespace.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: lease-identity-sidecars
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  selector:
    matchExpressions:
      - key: lease-identity/group
        operator: Exists
  podMetricsEndpoints:
    - port: lease-metrics
      interval: 30s
      relabelings:
        # In the job lease-identity, a sidecar that is up would hide LeaseIdentityDown.
        - action: replace
          targetLabel: job
          replacement: lease-identity-sidecars
