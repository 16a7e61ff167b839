#!/bin/sh
# Writes prometheusrule.yaml from the plain rule file, because kustomize cannot embed that file.
# Also copies the rules and the dashboard into the chart, because Helm reads only files inside it.
set -eu
cd "$(dirname "$0")"

{
  cat <<'HEAD'
# Written by generate.sh from manifests/monitoring/rules.yaml. Edit that file instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: lease-identity
  namespace: kube-apiserver-lease
  labels:
    app.kubernetes.io/name: lease-identity
  annotations:
    # An overlay may change this. adapt-alerts/ copies it into every alert.
    lease-identity/runbook-url: docs/alerts.md
spec:
HEAD
  sed -e '/^#/d' -e 's/^./  &/' ../../monitoring/rules.yaml
} > prometheusrule.yaml

mkdir -p ../../chart/files
cp ../../monitoring/rules.yaml ../../monitoring/dashboard.json ../../chart/files/
