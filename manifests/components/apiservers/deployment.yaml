apiVersion: apps/v1
kind: Deployment
metadata:
  name: lease-identity-apiservers
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
    app.kubernetes.io/component: apiservers
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: lease-identity
      app.kubernetes.io/component: apiservers
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lease-identity
        app.kubernetes.io/component: apiservers
    spec:
      serviceAccountName: lease-identity-apiservers
      # A Service named lease-identity-… would add LEASE_IDENTITY_… variables, which set flags.
      enableServiceLinks: false
      securityContext:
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
            app.kubernetes.io/component: apiservers
      containers:
      - name: lease-identity
        image: lease-identity
        imagePullPolicy: IfNotPresent
        args: [observe, --apiservers]
        env:
        # How many apiservers the cluster should have. Empty means unknown.
        - name: LEASE_IDENTITY_EXPECTED
          value: ""
        - name: LEASE_IDENTITY_LISTEN
          value: ":8080"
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
        resources:
          requests: {cpu: 10m, memory: 80Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
