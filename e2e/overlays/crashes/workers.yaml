apiVersion: apps/v1
kind: Deployment
metadata:
  name: workers
  labels:
    lease-identity/group: checkout
spec:
  replicas: 5
  selector:
    matchLabels:
      app.kubernetes.io/name: workers
  template:
    metadata:
      labels:
        app.kubernetes.io/name: workers
        lease-identity/group: checkout
    spec:
      serviceAccountName: checkout
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: worker
        image: lease-identity
        imagePullPolicy: IfNotPresent
        command: [python, /app/worker.py]
        env:
        - {name: LEASE_IDENTITY_GROUP, value: checkout}
        - {name: LEASE_IDENTITY_CONTAINER, value: worker}
        - {name: LEASE_IDENTITY_STATS, value: "true"}
        - {name: LEASE_IDENTITY_DATA, value: version=1.2.3+abc}
        - name: LEASE_IDENTITY_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: LEASE_IDENTITY_POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        resources:
          limits: {memory: 96Mi}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: app
          mountPath: /app
      volumes:
      - name: app
        configMap:
          name: workers
