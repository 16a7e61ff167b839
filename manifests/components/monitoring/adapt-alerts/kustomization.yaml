# List this under `transformers:` in an overlay. That is the only step that runs after `namespace:`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- transformers.yaml
