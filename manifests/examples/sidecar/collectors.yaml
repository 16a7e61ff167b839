# Turns the base's Deployment into the collectors of the group `checkout`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    lease-identity/group: checkout-collectors
spec:
  template:
    metadata:
      labels:
        lease-identity/group: checkout-collectors
    spec:
      containers:
      - name: lease-identity
        args: [run, --group=checkout-collectors, --watch-group=checkout, "--grpc-listen=:8081"]
        # The HTTP probes of the base would also work. This example shows the gRPC probes.
        startupProbe:
          httpGet: null
          grpc: {port: 8081, service: liveness}
        livenessProbe:
          httpGet: null
          grpc: {port: 8081, service: liveness}
        readinessProbe:
          httpGet: null
          grpc: {port: 8081, service: readiness}
