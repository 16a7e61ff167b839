# Leases expire in seconds instead of an hour. e2e/timings.py repeats the two durations.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: lease-identity}
  patch: |
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_RENEW_INTERVAL, value: 2s}
    - op: add
      path: /spec/template/spec/containers/0/env/-
      value: {name: LEASE_IDENTITY_LEASE_DURATION, value: 20s}
    # Probe often, so that a liveness probe that depended on the API would fail during an outage.
    - {op: replace, path: /spec/template/spec/containers/0/livenessProbe/periodSeconds, value: 2}
    - {op: replace, path: /spec/template/spec/containers/0/readinessProbe/periodSeconds, value: 1}
