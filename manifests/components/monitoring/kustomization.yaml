# Alerts and scraping for the Prometheus Operator. Its CRDs must be installed.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - podmonitor.yaml
  - podmonitor-sidecars.yaml
  - prometheusrule.yaml
