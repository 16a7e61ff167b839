apiVersion: v1
kind: Namespace
metadata:
  name: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
