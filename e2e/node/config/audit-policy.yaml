# Only pods log in with a service account here, so this logs every request of lease-identity.
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: Metadata
  userGroups: [system:serviceaccounts]
