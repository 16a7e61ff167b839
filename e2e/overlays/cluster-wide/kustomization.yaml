# One install for the whole cluster, and two teams that have a group of the same name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- operator
- shop
- mail
