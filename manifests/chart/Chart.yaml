apiVersion: v2
name: lease-identity
description: Count the live copies of any server with Kubernetes identity Leases (KEP-1965)
type: application
version: 0.3.0
appVersion: "0.3.0"
# "-0" admits the versions of managed clusters, such as 1.30.2-eks-1.
kubeVersion: ">=1.25.0-0"
keywords: [lease, membership, monitoring, prometheus]
