# Runs `lease-identity inject` as a post-renderer of Helm 4. See docs/injection.md.
apiVersion: v1
type: postrenderer/v1
name: lease-identity-inject
version: 1.0.0
runtime: subprocess
runtimeConfig:
  platformCommand:
  - command: lease-identity
    args: [inject]
