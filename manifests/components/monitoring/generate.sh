#!/bin/sh
# Writes prometheusrule.yaml from the plain rule file, because kustomize cannot embed that file.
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
spec:
HEAD
  sed -e '/^#/d' -e 's/^./  &/' ../../monitoring/rules.yaml
} > prometheusrule.yaml
