# One node, because the suite sends signals to the apiserver and the pods through the same shell.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
- role: control-plane
