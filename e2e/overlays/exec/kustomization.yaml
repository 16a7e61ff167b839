# The exec example at the default timings. Its commands record their runs in a file on the node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: e2e-exec
resources:
- namespace.yaml
- ../../../manifests/examples/exec
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: scheduler
    spec:
      template:
        spec:
          containers:
          - name: scheduler
            args:
            - sh
            - -c
            # It takes a moment to stop, so a successor that is early shows.
            - |
              note() { echo "$1 `hostname` $LEASE_FENCING_TOKEN `date +%s.%N`" >>/records/runs; }
              trap 'sleep 0.5; note end; exit' TERM
              note start
              if [ "$CRASH" ]; then note end; exit 1; fi
              sleep infinity & wait
            volumeMounts:
            - {name: records, mountPath: /records}
          volumes:
          - name: records
            hostPath: {path: /run/e2e-exec, type: Directory}
