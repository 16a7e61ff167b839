apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
      app.kubernetes.io/component: operator
