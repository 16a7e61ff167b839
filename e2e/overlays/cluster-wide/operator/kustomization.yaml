apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: e2e-cluster-wide
resources:
- ../../../../manifests
components:
- ../../../../manifests/components/cluster-wide
