# One node, because the suite signals the apiserver and the pods through the same shell.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
- role: control-plane
