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
