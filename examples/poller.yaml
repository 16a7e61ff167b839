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
        # The program creates this file when it has joined. Only then may a rollout stop an old pod.
        readinessProbe:
          exec:
            command: [test, -f, /tmp/poller-ready]
          periodSeconds: 2
        env:  # `Identity.from_env()` reads these.
        - name: LEASE_IDENTITY_POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        - name: LEASE_IDENTITY_CONTAINER
          value: poller
