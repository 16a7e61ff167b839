# For an overlay's `transformers:`, the only step that runs after its `namespace:`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- transformers.yaml
