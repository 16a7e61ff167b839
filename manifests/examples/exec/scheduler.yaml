# Three pods, of which one runs the command. The other two wait, and are Ready.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: scheduler
    spec:
      serviceAccountName: scheduler
      containers:
      - name: scheduler
        image: lease-identity  # Put your own image here, with lease-identity installed in it.
        command: [lease-identity, exec, --group=scheduler, --key=leader, "--listen=:11965", --]
        args: [sh, -c, 'echo "I lead, with the token $LEASE_FENCING_TOKEN"; exec sleep infinity']
        env:
        - name: LEASE_IDENTITY_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        # A rollout stops an old pod only when a new one has its Lease, and so can take over.
        startupProbe:
          httpGet: {path: /startupz, port: 11965}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 86400  # A day. It needs the API, so it must outlast an outage.
        resources:
          requests: {cpu: 100m, memory: 64Mi}  # Add what your command needs.
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scheduler
---
# The role is in ../../components/holder-role. Install that first.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scheduler-holder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lease-identity-holder}
subjects:
- {kind: ServiceAccount, name: scheduler}
