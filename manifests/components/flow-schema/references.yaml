# kustomize does not know that a FlowSchema's subject has a namespace, or that the schema names its
# priority level.
namespace:
- kind: FlowSchema
  path: spec/rules/subjects/serviceAccount/namespace
nameReference:
- kind: PriorityLevelConfiguration
  fieldSpecs:
  - kind: FlowSchema
    path: spec/priorityLevelConfiguration/name
