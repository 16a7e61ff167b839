apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: adapt-alerts
replacements:
# The part of each runbook_url before the anchor.
- source:
    kind: PrometheusRule
    name: lease-identity
    fieldPath: metadata.annotations.lease-identity/runbook-url
  targets:
  - select: {kind: PrometheusRule, name: lease-identity}
    fieldPaths: ["spec.groups.0.rules.[alert=^LeaseIdentity].annotations.runbook_url"]
    options: {delimiter: "#", index: 0}
# The namespace of the install. Each index is the number of quotes before it in that expression.
- source: {kind: PrometheusRule, name: lease-identity, fieldPath: metadata.namespace}
  targets:
  - select: {kind: PrometheusRule, name: lease-identity}
    fieldPaths: ["spec.groups.0.rules.[alert=^LeaseIdentityDown$].expr"]
    options: {delimiter: '"', index: 23}
  - select: {kind: PrometheusRule, name: lease-identity}
    fieldPaths: ["spec.groups.0.rules.[alert=^LeaseIdentityIncomplete$].expr"]
    options: {delimiter: '"', index: 3}
  - select: {kind: PrometheusRule, name: lease-identity}
    fieldPaths: ["spec.groups.0.rules.[alert=^LeaseIdentityClockSkew$].expr"]
    options: {delimiter: '"', index: 7}
