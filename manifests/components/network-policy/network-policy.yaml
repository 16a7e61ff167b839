apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
  policyTypes: [Ingress, Egress]
  ingress:
  - from:
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: monitoring
    ports:
    - port: metrics
  # A policy has no portable way to name the API server, so this rule uses its usual ports.
  egress:
  - ports:
    - port: 443
    - port: 6443
  # On some clusters, the API's address is a name. A policy sees the port of the DNS pods, which is
  # 5353 on OpenShift and 8053 on Gardener.
  - ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
    - {port: 5353, protocol: UDP}
    - {port: 5353, protocol: TCP}
    - {port: 8053, protocol: UDP}
    - {port: 8053, protocol: TCP}
