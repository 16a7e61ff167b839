apiVersion: v1
kind: Namespace
metadata:
  name: e2e-exec
