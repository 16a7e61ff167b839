apiVersion: apps/v1
kind: Deployment
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
    app.kubernetes.io/component: operator
    # --expected auto follows the workloads that have this label.
    lease-identity/group: kube-apiserver
spec:
  # A pod is Ready only after it holds a Lease, so a rollout never lowers the live count.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lease-identity
        app.kubernetes.io/component: operator
        # --pods watches the pods that have this label.
        lease-identity/group: kube-apiserver
      annotations:
        # The value of --expected. An overlay may replace it with a number or a range.
        lease-identity/expected: "auto"
    spec:
      serviceAccountName: lease-identity
      # A Service named lease-identity-… would add LEASE_IDENTITY_… variables, which set flags.
      enableServiceLinks: false
      securityContext:
        # No runAsUser: OpenShift refuses a fixed one, and the image has a numeric user.
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        # A cluster with fewer nodes than replicas must still run all replicas.
        whenUnsatisfiable: ScheduleAnyway
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: lease-identity
            app.kubernetes.io/component: operator
      containers:
      - name: lease-identity
        image: lease-identity
        imagePullPolicy: IfNotPresent
        args: [run]
        env:
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: LEASE_IDENTITY_LABEL
          value: pod=$(POD_NAME)
        - name: LEASE_IDENTITY_HOSTNAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
        - name: LEASE_IDENTITY_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: LEASE_IDENTITY_EXPECTED
          valueFrom:
            fieldRef: {fieldPath: "metadata.annotations['lease-identity/expected']"}
        - name: LEASE_IDENTITY_LISTEN
          value: ":8080"
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: LEASE_IDENTITY_POD
          value: $(POD_NAMESPACE)/$(POD_NAME)
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        - name: LEASE_IDENTITY_CONTAINER
          value: lease-identity
        - name: LEASE_IDENTITY_PODS
          value: "true"
        ports:
        - name: metrics
          containerPort: 8080
        startupProbe:
          httpGet: {path: /livez, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /livez, port: metrics}
          periodSeconds: 10
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        # No CPU limit, because throttling would delay renewals.
        # The memory limit is enough for 50,000 Leases, or for 10,000 with 4 KiB of data each.
        resources:
          requests: {cpu: 10m, memory: 96Mi}
          limits: {memory: 256Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
