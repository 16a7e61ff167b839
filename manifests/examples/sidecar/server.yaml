apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  labels:
    # The group's expected count follows the replicas of this Deployment.
    lease-identity/group: checkout
spec:
  # A pod can be Ready before it has its Lease. Without this, the live count dips in a rollout.
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: checkout
  template:
    metadata:
      labels:
        app.kubernetes.io/name: checkout
        # The collectors watch the pods that have this label, and report a crash at once.
        lease-identity/group: checkout
    spec:
      serviceAccountName: checkout
      # Only the sidecar gets the token. The server does not need access to Leases.
      automountServiceAccountToken: false
      # A Service named lease-identity-… would add LEASE_IDENTITY_… variables, which set flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
      - name: identity
        # A native sidecar starts before the server and stops after it.
        restartPolicy: Always
        image: lease-identity
        imagePullPolicy: IfNotPresent
        args: [hold, --group=checkout, "--probe=http://127.0.0.1:8000/healthz", "--listen=:11965"]
        # The containers of a pod share their ports, so the sidecar takes an unusual one.
        # The PodMonitor finds it by this name.
        ports:
        - name: lease-metrics
          containerPort: 11965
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
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - name: LEASE_IDENTITY_POD
          value: $(POD_NAMESPACE)/$(POD_NAME)
        - name: LEASE_IDENTITY_POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        - name: LEASE_IDENTITY_CONTAINER
          value: identity
        - name: LEASE_IDENTITY_SERVER_CONTAINER
          value: server
        - name: POD_IP
          valueFrom:
            fieldRef: {fieldPath: status.podIP}
        - name: LEASE_IDENTITY_ADDRESS
          value: "[$(POD_IP)]:8000"  # The brackets are accepted for IPv4 too.
        - name: LEASE_IDENTITY_DATA
          value: version=1  # Change it together with the server's image.
        # The server starts only after this, so a version that the group refuses never runs.
        startupProbe:
          httpGet: {path: /startupz, port: lease-metrics}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 86400  # A day. It needs the API, so it must outlast an outage.
        # No readiness probe: an API outage would remove the server from its Service. Even so, the
        # pod is not Ready, and leaves its Service, while this container restarts.
        livenessProbe:
          httpGet: {path: /livez, port: lease-metrics}
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          requests: {cpu: 5m, memory: 64Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: api-access
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
          readOnly: true
      containers:
      - name: server
        # Put your own image here. The example uses this image only because it has Python.
        # If the tag is a version number, a gate compares it with the version above.
        image: lease-identity
        imagePullPolicy: IfNotPresent
        command: [python, /app/server.py]
        readinessProbe:
          httpGet: {path: /healthz, port: 8000}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests: {cpu: 5m, memory: 16Mi}
          limits: {memory: 64Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: app
          mountPath: /app
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: app
        configMap:
          name: checkout
      - name: tmp
        emptyDir: {}
      - name: api-access
        projected:
          sources:
          - serviceAccountToken:
              path: token
              # With exactly this value, the token lasts a year, like the one that Kubernetes mounts
              # by default. Otherwise it would expire during a long outage of the API.
              expirationSeconds: 3607
          - configMap:
              name: kube-root-ca.crt
