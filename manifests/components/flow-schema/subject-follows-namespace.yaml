# kustomize does not know that a FlowSchema's subject has a namespace.
namespace:
- kind: FlowSchema
  path: spec/rules/subjects/serviceAccount/namespace
