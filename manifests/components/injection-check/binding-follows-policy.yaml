# With a namePrefix, an older kustomize would leave the binding pointing to no policy.
nameReference:
- kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - kind: ValidatingAdmissionPolicyBinding
    path: spec/policyName
