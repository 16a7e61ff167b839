# With a namePrefix, kustomize would leave the binding pointing to no policy.
nameReference:
- kind: MutatingAdmissionPolicy
  fieldSpecs:
  - kind: MutatingAdmissionPolicyBinding
    path: spec/policyName
