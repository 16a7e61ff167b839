# Only pods log in with a service account here, so this is every request of the product.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: Metadata
  userGroups: [system:serviceaccounts]
