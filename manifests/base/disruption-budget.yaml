apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  maxUnavailable: 1
  # Pods that cannot renew are not Ready, and must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
      app.kubernetes.io/component: operator
