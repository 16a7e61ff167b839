# Three replicas of the program in docs/ownership.md. Their account needs the holder role:
#   kubectl -n shop create rolebinding poller-holder --clusterrole=lease-identity-holder \
#     --serviceaccount=shop:poller
#   kubectl -n shop apply -f examples/poller.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: poller
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: poller
  labels:
    lease-identity/group: poller
spec:
  replicas: 3
  # More than the program needs to start. Otherwise a rollout can stop the last old pod before any
  # new one has joined. A readiness probe that passes inside the `Group` block does the same.
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: poller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poller
        lease-identity/group: poller
    spec:
      serviceAccountName: poller
      containers:
      - name: poller
        image: registry.example.com/poller:1  # Your image, with lease-identity installed in it.
        command: [python, poller.py]
        terminationMessagePolicy: FallbackToLogsOnError
        env:  # `Identity.from_env()` reads these.
        - name: LEASE_IDENTITY_POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        - name: LEASE_IDENTITY_CONTAINER
          value: poller
